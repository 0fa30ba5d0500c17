"""Parses the command line: the options of dmlc-core's script, and treering's own."""

import argparse
import os
import re

from .output import SubmitError, notice

CLUSTERS = ["local", "ssh", "mpi", "slurm", "kubernetes"]
_SYSTEMS_WITHOUT_SUPPORT = {"yarn": "YARN", "sge": "SGE", "mesos": "Mesos"}
_NO_SERVERS = "is for parameter servers, and treering has only workers; leave it out"
_REFUSED = {
    **dict.fromkeys(["--server-cores", "--server-memory", "--slurm-server-nodes"], _NO_SERVERS),
    **dict.fromkeys(["--kube-server-image", "--kube-server-template"], _NO_SERVERS),
    **dict.fromkeys(
        ["--files", "--archives", "--auto-file-cache", "--ship-libcxx"],
        "ships files through YARN, which is not supported; put them where the workers see them",
    ),
    **dict.fromkeys(
        ["--hdfs-tempdir", "--yarn-app-classpath", "--yarn-app-dir"],
        "is for YARN, which is not supported; leave it out",
    ),
    "--sge-log-dir": "is for SGE, which is not supported; leave it out",
    "--mesos-master": "is for Mesos, which is not supported; leave it out",
}
# Only these clusters use these options. As in the stock script, the others accept them.
_USED_BY = {
    "worker_cores": ["slurm", "kubernetes"],
    "worker_memory": ["slurm", "kubernetes"],
    "jobname": ["slurm", "kubernetes"],
    "queue": ["slurm"],
    "slurm_worker_nodes": ["slurm"],
    "host_file": ["ssh", "mpi"],
    "host_ip": ["ssh", "slurm"],
    "ssh": ["ssh"],
    "sync_dst_dir": ["ssh"],
    "max_restarts": ["local", "ssh", "slurm", "kubernetes"],
    "min_workers": ["local", "ssh", "slurm", "kubernetes"],
}
_PATHS = ["log_file", "host_file", "sync_dst_dir", "kube_worker_template"]


def _count(text: str) -> str:
    if not re.fullmatch("[0-9]{1,9}", text) or int(text) == 0:
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return text


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="dmlc-submit",
        usage="%(prog)s --cluster=NAME --num-workers=N [OPTIONS] COMMAND...",
        description="Runs a command as the workers of a job.",
        epilog="example: dmlc-submit --cluster=local -n 4 treering train --data train.csv",
    )
    add = parser.add_argument
    default = os.environ.get("DMLC_SUBMIT_CLUSTER")
    add("--cluster", default=default, metavar="NAME", help=", ".join(CLUSTERS))
    add("-n", "--num-workers", required=True, type=_count, metavar="N")
    add("-s", "--num-servers", type=int, default=0, metavar="0", help="there are never any")
    add("--env", action="append", default=[], metavar="NAME=VALUE", help="a variable for workers")
    add("--dry-run", action="store_true", help="print what would be run or applied")
    add("--log-level", choices=["INFO", "DEBUG"], help="DEBUG prints what is run")
    add("--log-file", metavar="FILE", help="add a copy of all output to this file")
    restarts = "of a worker without progress; on Kubernetes, in all (default 3)"
    add("--max-restarts", "--local-num-attempt", metavar="K", help=restarts)
    add("--min-workers", metavar="M", help="train on with as few as M")
    add("--timeout", metavar="SECONDS", help="silence that counts as death")
    add("--rejoin-timeout", metavar="SECONDS", help="wait for a missing worker")
    add("--gpus-per-worker", metavar="N,...", help="for all workers, or for each")
    add("--interface", metavar="NAME", help="the network interface to use")
    add("--ports", metavar="LOW-HIGH", help="the ports to listen on")
    add("command", nargs=argparse.REMAINDER, help="run as it is, with no shell")

    add = parser.add_argument_group("ssh and mpi").add_argument
    add("--host-file", metavar="FILE", help="a host on each line")
    add("--host-ip", metavar="ADDRESS", help="this machine's, for workers (ssh, slurm)")
    add("--ssh", metavar="COMMAND", help="ssh with options of your own")
    add("--sync-dst-dir", metavar="DIR", help="rsync this folder to DIR on each host (ssh)")

    add = parser.add_argument_group("slurm and kubernetes").add_argument
    add("--jobname", metavar="NAME")
    add("--worker-cores", metavar="N", help="for each worker")
    add("--worker-memory", metavar="SIZE", help="for each worker, as in 4g or 512m")
    add("--queue", metavar="NAME", help="Slurm's partition")
    add("--slurm-worker-nodes", type=_count, metavar="N", help="spread the workers over N nodes")

    add = parser.add_argument_group("with --cluster=kubernetes").add_argument
    add("--kube-worker-image", metavar="IMAGE", help="the pods' image")
    add("--kube-namespace", metavar="NAME", help="default: the context's")
    add("--kube-context", metavar="NAME", help="default: kubectl's current one")
    add(
        "--kube-volume",
        action="append",
        metavar="CLAIM[:PATH[:ro]]",
        help="mount a PersistentVolumeClaim, by default at /data",
    )
    add("--kube-worker-template", metavar="FILE", help="parts of a Job, to merge into ours")
    add("--kube-keep", action="store_true", help="leave a job that has ended, to look into")

    for name in _REFUSED:
        parser.add_argument(name, dest=name, help=argparse.SUPPRESS)
    return parser


def check(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    """Refuses wrong options. It also makes `num_workers` an int, and drops a leading `--`."""
    if args.cluster not in CLUSTERS:
        system = _SYSTEMS_WITHOUT_SUPPORT.get(args.cluster)
        start = f"--cluster={args.cluster}: {system} is not supported; " if system else ""
        raise SubmitError(f"{start}give --cluster={'|'.join(CLUSTERS)}")
    if args.num_servers != 0:
        raise SubmitError(f"--num-servers {_NO_SERVERS}")
    for name, reason in _REFUSED.items():
        if getattr(args, name, None) is not None:
            raise SubmitError(f"{name} {reason}")
    for name in _PATHS:
        if url := re.match(r"([A-Za-z][-+.:\w]*)://", getattr(args, name) or ""):
            raise SubmitError(
                f"{flag(name)} is a URL, and dmlc-submit cannot read or write {url[1]}://\n"
                "  next: give a local path"
            )
    args.num_workers = int(args.num_workers)
    args.command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not args.command:
        raise SubmitError("give the command that each worker runs")
    for name, value in vars(args).items():
        used_by = ["kubernetes"] if name.startswith("kube_") else _USED_BY.get(name, CLUSTERS)
        if args.cluster not in used_by and value != parser.get_default(name):
            notice(f"{flag(name)} has no effect with --cluster={args.cluster}")


def variables(args: argparse.Namespace) -> dict[str, str]:
    found = {}
    for setting in args.env:
        name, equals, value = setting.partition("=")
        if not (name and equals):
            raise SubmitError(f"--env takes NAME=VALUE, not {setting!r}")
        found[name] = value
    return found


def job_variables(args: argparse.Namespace, **more: str | None) -> dict[str, str]:
    """Returns the job's options as variables, for clusters where `treering run` is not used."""
    names = ("timeout", "rejoin_timeout", "interface", "ports")
    values = {f"TREERING_{name.upper()}": getattr(args, name) for name in names} | more
    return {name: value for name, value in values.items() if value is not None}


def megabytes(size: str) -> float:
    """Converts the value of --worker-memory."""
    match = re.fullmatch(r"([0-9]{0,9}\.?[0-9]{1,9})([mgt])i?b?", size.lower())
    if not match or float(match[1]) == 0:
        raise SubmitError(f"--worker-memory takes a size such as 512m or 4g, not {size!r}")
    return float(match[1]) * (1 << 10 * "mgt".index(match[2]))


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
