"""Builds the commands that start a job on this machine, over ssh, under MPI or under Slurm."""

import math
import os
import re
import shlex
import shutil
import subprocess
import sys
from argparse import Namespace
from dataclasses import dataclass, field
from pathlib import Path

from .options import flag, job_variables, megabytes
from .output import SubmitError, notice

_JOB_OPTIONS = "max_restarts min_workers timeout rejoin_timeout gpus_per_worker interface ports"
_SSH_OPTIONS = {"host_file": "--hostfile", "ssh": "--ssh"}
# mpirun must forward the variables that `treering run` would, and the tracker's address.
_FORWARDED = re.compile(
    r"(?!TREERING_ADVERTISE$)(TREERING|NCCL|OMP|DMLC_TRACKER)_\w+"
    r"|LD_LIBRARY_PATH|PYTHONPATH|PYTHONUNBUFFERED|VIRTUAL_ENV|CONDA_PREFIX"
)
# These are set for the workers only. They would also affect the launcher, ssh, salloc and mpirun.
_WORKERS_ONLY = re.compile(r"PATH|HOME|LD_\w+")


@dataclass
class Plan:
    command: list[str]
    variables: dict[str, str]
    before: list[list[str]] = field(default_factory=list)

    def describe(self) -> str:
        """Formats the commands as shell lines. No shell is used to run them."""
        settings = [f"{name}={value}" for name, value in self.variables.items()]
        last = ["env", *settings, *self.command] if settings else self.command
        return "\n".join(map(shlex.join, [*self.before, last]))


def plan(args: Namespace, treering: str, variables: dict[str, str]) -> Plan:
    # The stock script also finds a program in the working folder.
    program = args.command[0]
    if "/" not in program and not shutil.which(program) and shutil.which(f"./{program}"):
        args.command[0] = f"./{program}"
    if re.match(r"\w+=|[^/\s]*\s", program) and not shutil.which(args.command[0]):
        raise SubmitError(
            f"there is no program {program!r}, and no shell runs the command; give its words "
            "apart and its variables to --env, or put `sh -c` in front"
        )
    workers_only = [
        f"{name}={value}" for name, value in variables.items() if _WORKERS_ONLY.fullmatch(name)
    ]
    variables = {
        name: value for name, value in variables.items() if not _WORKERS_ONLY.fullmatch(name)
    }
    if args.cluster == "mpi":
        return _mpi(args, variables, workers_only)

    run = [treering, "run", f"--workers={args.num_workers}"]
    run += _given(args, {name: flag(name) for name in _JOB_OPTIONS.split()})
    run += [f"--env={name}" for name in [*variables, *workers_only]]
    before = []
    if args.cluster == "local":
        run.append("--hosts=localhost")  # even inside a Slurm allocation
    elif args.host_ip not in (None, "auto", "ip", "dns"):  # the stock script's words for "guess"
        run.append(f"--tracker-host={args.host_ip}")
    if args.cluster == "ssh":
        if not args.host_file:
            raise SubmitError("--cluster=ssh needs --host-file, with a host on each line")
        run += _given(args, _SSH_OPTIONS)
        if args.sync_dst_dir not in (None, "None"):
            before = _copies(args, treering)
            run.append(f"--workdir={args.sync_dst_dir}")
    if args.cluster == "slurm":
        run = [*_allocation(args), *run]
    return Plan([*run, "--", *args.command], variables, before)


def _given(args: Namespace, flags: dict[str, str]) -> list[str]:
    values = {option: getattr(args, name) for name, option in flags.items()}
    return [f"{option}={value}" for option, value in values.items() if value is not None]


def _copies(args: Namespace, treering: str) -> list[list[str]]:
    """Returns an rsync command for each host. `treering hosts` reads the host file for it."""
    if not Path(args.sync_dst_dir).is_absolute():
        raise SubmitError(f"--sync-dst-dir must start with /, unlike {args.sync_dst_dir!r}")
    query = [treering, "hosts", *_given(args, _SSH_OPTIONS)]
    hosts = subprocess.run(query, stdout=subprocess.PIPE)
    if hosts.returncode != 0:
        sys.exit(hosts.returncode)  # it has printed the error
    copies = []
    for record in os.fsdecode(hosts.stdout).split("\0")[:-1]:
        host, _, ssh = record.partition("\t")
        user, at, name = host.rpartition("@")
        remote = f"{user}{at}[{name}]:" if ":" in name else f"{host}:"
        options, place = ([f"--rsh={ssh}"], remote) if ssh else ([], "")
        copy = ["rsync", "-azs", *options, "--", "./", f"{place}{args.sync_dst_dir}/"]
        if copy not in copies:  # this machine may be listed under several names
            copies.append(copy)
    return copies


def _allocation(args: Namespace) -> list[str]:
    """Returns the salloc command to put in front, or nothing inside an allocation."""
    requests = {
        "slurm_worker_nodes": "--nodes",
        "worker_cores": "--cpus-per-task",
        "jobname": "--job-name",
    }
    if os.environ.get("SLURM_JOB_ID"):
        for name in [*requests, "worker_memory", "queue"]:
            if getattr(args, name) is not None:
                notice(f"{flag(name)} has no effect inside an allocation")
        return []
    # Without --no-kill, Slurm ends the job when it loses a node.
    words = ["salloc", "--no-kill", f"--ntasks={args.num_workers}", *_given(args, requests)]
    if args.queue not in (None, "default"):
        words.append(f"--partition={args.queue}")
    cores = args.worker_cores or "1"
    if not re.fullmatch("[1-9][0-9]{0,5}", cores):
        raise SubmitError(f"--worker-cores must be a whole number above 0, not {cores!r}")
    if args.worker_memory is not None:
        words.append(f"--mem-per-cpu={math.ceil(megabytes(args.worker_memory) / int(cores))}M")
    if args.gpus_per_worker not in (None, "0"):
        words.append(f"--gpus-per-task={_one_count_of_gpus(args)}")
    return words


def _one_count_of_gpus(args: Namespace) -> int:
    if not re.fullmatch("[0-9]{1,4}", args.gpus_per_worker):
        raise SubmitError(f"--cluster={args.cluster} takes one count in --gpus-per-worker, for all")
    return int(args.gpus_per_worker)


def _mpi(args: Namespace, variables: dict[str, str], workers_only: list[str]) -> Plan:
    if ":" in args.command or args.command[0].startswith("-"):
        raise SubmitError(
            "mpirun would take a lone ':' or a leading '-' as its own; put the command in a script"
        )
    if args.gpus_per_worker is not None:
        _one_count_of_gpus(args)
    variables = variables | job_variables(args, TREERING_GPUS=args.gpus_per_worker)
    # By default mpirun binds each worker, which may leave one core for all its threads.
    words = ["mpirun", "-n", str(args.num_workers), "--bind-to", "none"]
    if args.host_file:
        words += ["--hostfile", args.host_file]
    if _mpirun_needs_x():
        for name in sorted({"PATH", *variables, *filter(_FORWARDED.fullmatch, os.environ)}):
            words += ["-x", name]
    if workers_only:
        words += ["env", *workers_only]
    return Plan([*words, *args.command], variables)


def _mpirun_needs_x() -> bool:
    """Open MPI forwards only the variables named with -x. MPICH and Intel MPI forward all."""
    try:
        about = subprocess.run(["mpirun", "--version"], capture_output=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return True
    return not re.search(b"HYDRA|Intel", about)
