"""Checks the options for Kubernetes, and turns them into a Plan that describes the job."""

import argparse
import math
import re
import secrets
from dataclasses import dataclass
from pathlib import PurePosixPath

from ..options import job_variables, megabytes
from ..output import SubmitError

MAX_WORKERS = 10_000
MAX_NAME = 50  # a pod's host name adds up to two numbers, and may have 63 characters
TRACKER_PORT = 9091
# The Job controller may hold a replacement back for ten minutes, and then the pod has to start.
REJOIN_SECONDS = 1200
RESERVED_VARIABLES = {
    "DMLC_NUM_ATTEMPT",
    "DMLC_NUM_WORKER",
    "DMLC_TASK_ID",
    "DMLC_TRACKER_PORT",
    "DMLC_TRACKER_URI",
    "JOB_COMPLETION_INDEX",
    "TREERING_LAUNCHED",
}


@dataclass(frozen=True)
class Volume:
    claim: str
    path: str
    read_only: bool


@dataclass(frozen=True)
class Plan:
    name: str
    namespace: str | None
    image: str
    command: list[str]
    variables: dict[str, str]
    token: str
    workers: int
    min_workers: int
    max_restarts: int
    rejoin_seconds: float
    port: int
    gpus: list[int] | None  # a count for each worker
    resources: dict[str, str]
    volumes: list[Volume]

    @property
    def jobs(self) -> dict[str, range]:
        """The tasks of each Job. A Job's pods are identical, so unequal workers get a Job each."""
        if len(set(self.gpus or [])) <= 1:
            return {self.name: range(self.workers)}
        return {f"{self.name}-{task}": range(task, task + 1) for task in range(self.workers)}


def _integer(option: str, text: str, least: int, most: int) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or not least <= int(text) <= most:
        raise SubmitError(f"{option} takes a whole number from {least} to {most}, not {text!r}")
    return int(text)


def _positive(option: str, text: str) -> float:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", text) or not 0 < float(text) <= 1e6:
        raise SubmitError(f"{option} takes a number above 0 and up to a million, not {text!r}")
    return float(text)


def _name(given: str | None) -> str:
    if given is None:
        return f"treering-{secrets.token_hex(3)}"
    if not re.fullmatch(r"[a-z]([-a-z0-9]*[a-z0-9])?", given) or len(given) > MAX_NAME:
        raise SubmitError(
            f"--jobname {given!r} cannot be a host name. Use up to {MAX_NAME} lower-case letters, "
            "digits and inner dashes, and begin with a letter"
        )
    return given


def _gpus(text: str | None, workers: int) -> list[int] | None:
    if text is None:
        return None
    counts = [_integer("--gpus-per-worker", count, 0, 64) for count in text.split(",")]
    if len(counts) not in (1, workers):
        raise SubmitError(
            f"--gpus-per-worker has {len(counts)} counts; give one, or one for each of {workers}"
        )
    return counts * (workers // len(counts))


def _resources(cores: str | None, memory: str | None) -> dict[str, str]:
    resources = {}
    if cores is not None:
        thousandths = math.ceil(round(_positive("--worker-cores", cores) * 1000, 6))
        whole, rest = divmod(thousandths, 1000)
        resources["cpu"] = f"{thousandths}m" if rest else str(whole)
    if memory is not None:
        # Kubernetes would read the stock script's "512m" as 512 thousandths of a byte.
        resources["memory"] = f"{math.ceil(megabytes(memory))}Mi"
    return resources


def _volumes(given: list[str]) -> list[Volume]:
    volumes: dict[str, Volume] = {}
    for text in given:
        match = re.fullmatch(r"([a-z0-9][-.a-z0-9]*)(?::(/[^:]+)(:ro)?)?", text)
        if not match:
            raise SubmitError(
                f"--kube-volume takes CLAIM, CLAIM:/PATH or CLAIM:/PATH:ro, not {text!r}"
            )
        path = str(PurePosixPath(match[2] or "/data"))
        if path in volumes:
            raise SubmitError(f"two volumes are at {path}; give each its own, as CLAIM:/PATH")
        volumes[path] = Volume(match[1], path, read_only=bool(match[3]))
    return list(volumes.values())


def _tracker_port(ports: str | None) -> int:
    if ports is None:
        return TRACKER_PORT
    match = re.fullmatch(r"([0-9]{1,5})-([0-9]{1,5})", ports)
    if not match or not 1024 <= int(match[1]) < int(match[2]) <= 65535:
        raise SubmitError(f"--ports takes LOW-HIGH, two or more ports from 1024 up, not {ports!r}")
    return int(match[1])


def _variables(args: argparse.Namespace, given: dict[str, str]) -> dict[str, str]:
    for name in given:
        if name in RESERVED_VARIABLES:
            raise SubmitError(f"--env cannot set {name}: the pods find each other by it")
        if not re.fullmatch(r"[-._a-zA-Z][-._a-zA-Z0-9]*", name):
            raise SubmitError(f"--env: {name!r} cannot be the name of a pod's variable")
    return given | job_variables(args, TREERING_MIN_WORKERS=args.min_workers)


def make_plan(args: argparse.Namespace, command: list[str], given: dict[str, str]) -> Plan:
    if not args.kube_worker_image:
        raise SubmitError("give --kube-worker-image; treering's Dockerfile builds one")
    for text in [*command, *given.values(), args.kube_worker_image, *(args.kube_volume or [])]:
        if re.search("[\ud800-\udfff]", text):
            raise SubmitError(f"{text!r} is not UTF-8, which is all that a manifest can hold")
    workers = _integer("--num-workers", str(args.num_workers), 1, MAX_WORKERS)
    variables = _variables(args, given)
    token = variables.pop("TREERING_TOKEN", "") or secrets.token_hex(32)
    if "TREERING_TIMEOUT" in variables:
        _positive("--timeout", variables["TREERING_TIMEOUT"])
    # This is always set, because it also limits how long the others wait for pod 0 to start.
    rejoin = variables.setdefault("TREERING_REJOIN_TIMEOUT", str(REJOIN_SECONDS))
    fewest = variables.get("TREERING_MIN_WORKERS", str(workers))
    return Plan(
        name=_name(args.jobname),
        namespace=args.kube_namespace,
        image=args.kube_worker_image,
        command=command,
        variables=variables,
        token=token,
        workers=workers,
        min_workers=_integer("--min-workers", fewest, 1, workers),
        max_restarts=_integer("--max-restarts", args.max_restarts or "3", 0, 1_000_000),
        rejoin_seconds=_positive("--rejoin-timeout", rejoin),
        port=_tracker_port(variables.get("TREERING_PORTS")),
        gpus=_gpus(args.gpus_per_worker, workers),
        resources=_resources(args.worker_cores, args.worker_memory),
        volumes=_volumes(args.kube_volume or []),
    )
