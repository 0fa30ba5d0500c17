"""The commands that start a job here, over ssh, under MPI or under Slurm."""

import codecs
import math
import os
import re
import shlex
import shutil
import socket
import subprocess
from argparse import Namespace
from dataclasses import dataclass, field
from pathlib import Path

from treering_kubernetes import SubmitError, megabytes, notice

from .options import flag

_JOB_OPTIONS = "max_restarts min_workers timeout rejoin_timeout gpus_per_worker interface ports"
_AS_VARIABLES = {
    "timeout": "TREERING_TIMEOUT",
    "rejoin_timeout": "TREERING_REJOIN_TIMEOUT",
    "gpus_per_worker": "TREERING_GPUS",
    "interface": "TREERING_INTERFACE",
    "ports": "TREERING_PORTS",
}
# What `treering run` passes on by itself, and where task 0 hosts the tracker.
_PASSED_ON = re.compile(
    r"(?!TREERING_ADVERTISE$)(TREERING|NCCL|OMP|DMLC_TRACKER)_\w+"
    r"|LD_LIBRARY_PATH|PYTHONPATH|PYTHONUNBUFFERED|VIRTUAL_ENV|CONDA_PREFIX"
)
# In our own environment, these would also change the launcher, ssh, salloc and mpirun.
_STEERING = re.compile(r"PATH|HOME|LD_\w+")


@dataclass
class Plan:
    command: list[str]
    variables: dict[str, str]
    before: list[list[str]] = field(default_factory=list)

    def describe(self) -> str:
        """As lines for a shell, though none is used."""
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
    steering = [f"{name}={value}" for name, value in variables.items() if _STEERING.fullmatch(name)]
    variables = {name: value for name, value in variables.items() if not _STEERING.fullmatch(name)}
    if args.cluster == "mpi":
        return _mpi(args, variables, steering)

    run = [treering, "run", f"--workers={args.num_workers}"]
    run += _given(args, {name: flag(name) for name in _JOB_OPTIONS.split()})
    run += [f"--env={name}" for name in [*variables, *steering]]
    before = []
    if args.cluster == "local":
        run.append("--hosts=localhost")  # even inside a Slurm allocation
    elif args.host_ip not in (None, "auto", "ip", "dns"):  # the stock script's ways to guess
        run.append(f"--tracker-host={args.host_ip}")
    if args.cluster == "ssh":
        if not args.host_file:
            raise SubmitError("--cluster=ssh needs --host-file, with a host on each line")
        run += _given(args, {"host_file": "--hostfile", "ssh": "--ssh"})
        if args.sync_dst_dir not in (None, "None"):
            before = _copies(args)
            run.append(f"--workdir={args.sync_dst_dir}")
    if args.cluster == "slurm":
        run = [*_allocation(args), *run]
    return Plan([*run, "--", *args.command], variables, before)


def _given(args: Namespace, flags: dict[str, str]) -> list[str]:
    values = {option: getattr(args, name) for name, option in flags.items()}
    return [f"{option}={value}" for option, value in values.items() if value is not None]


def _text_of(path: str) -> str:
    """As the launcher reads it: in a byte-order mark's encoding, or else in UTF-8."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise SubmitError(f"cannot read {path!r}: {error.strerror}") from error
    marks = {
        "UTF-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
        "UTF-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    }
    encoding = next((name for name in marks if data.startswith(marks[name])), "UTF-8")
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding).count("\n") + 1
        raise SubmitError(
            f"{path} line {line}: the text is not {encoding}; save the file as UTF-8"
        ) from None


def _copies(args: Namespace) -> list[list[str]]:
    if not Path(args.sync_dst_dir).is_absolute():
        raise SubmitError(f"--sync-dst-dir must start with /, unlike {args.sync_dst_dir!r}")
    lines = _text_of(args.host_file).splitlines()
    ssh = args.ssh or os.environ.get("TREERING_SSH") or "ssh"
    copies: list[list[str]] = []
    for words in filter(None, (line.partition("#")[0].split() for line in lines)):
        with_port = re.fullmatch(r"([^:]+|.*\]):(\d+)", words[0])
        host, port = with_port.groups() if with_port else (words[0], None)
        port = next((word[5:] for word in words if re.fullmatch(r"port=\d+", word)), port)
        user, at, name = re.sub(r"[][]", "", host).rpartition("@")
        place = f"{user}{at}[{name}]:" if ":" in name else f"{user}{at}{name}:"
        if not (user or port) and name in ("localhost", "127.0.0.1", "::1", socket.gethostname()):
            place = ""
        shell = f"{ssh} -o BatchMode=yes -o ConnectTimeout=10" + (f" -p {port}" if port else "")
        copy = ["rsync", "-azs", f"--rsh={shell}", "--", "./", f"{place}{args.sync_dst_dir}/"]
        if copy not in copies:
            copies.append(copy)
    return copies


def _allocation(args: Namespace) -> list[str]:
    """The words that get one, unless we are inside one."""
    wishes = {
        "slurm_worker_nodes": "--nodes",
        "worker_cores": "--cpus-per-task",
        "jobname": "--job-name",
    }
    if os.environ.get("SLURM_JOB_ID"):
        for name in [*wishes, "worker_memory", "queue"]:
            if getattr(args, name) is not None:
                notice(f"{flag(name)} has no effect inside an allocation")
        return []
    # Without --no-kill, Slurm ends the job when it loses a node.
    words = ["salloc", "--no-kill", f"--ntasks={args.num_workers}", *_given(args, wishes)]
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


def _mpi(args: Namespace, variables: dict[str, str], steering: list[str]) -> Plan:
    if ":" in args.command or args.command[0].startswith("-"):
        raise SubmitError(
            "mpirun would take a lone ':' or a leading '-' as its own; put the command in a script"
        )
    if args.gpus_per_worker is not None:
        _one_count_of_gpus(args)
    settings = {variable: getattr(args, name) for name, variable in _AS_VARIABLES.items()}
    variables = variables | {name: value for name, value in settings.items() if value is not None}
    # Bound, as it would be by default, a worker might have a single core for all its threads.
    words = ["mpirun", "-n", str(args.num_workers), "--bind-to", "none"]
    if args.host_file:
        words += ["--hostfile", args.host_file]
    if _needs_variables_named():
        for name in sorted({"PATH", *variables, *filter(_PASSED_ON.fullmatch, os.environ)}):
            words += ["-x", name]
    if steering:
        words += ["env", *steering]
    return Plan([*words, *args.command], variables)


def _needs_variables_named() -> bool:
    """Open MPI does. MPICH and its relatives pass on all of them."""
    try:
        about = subprocess.run(["mpirun", "--version"], capture_output=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return True
    return not re.search(b"HYDRA|Intel", about)
