"""Builds the objects of a job: a Secret, a headless Service, and Indexed Jobs."""

import re
from typing import Any

from ..output import BAD_INPUT
from .plan import Plan

Object = dict[str, Any]

CONTAINER = "worker"
USER = 10001  # the user that the Dockerfile creates
GPU = "nvidia.com/gpu"
INDEX = "batch.kubernetes.io/job-completion-index"
# The Job controller takes an index's limit and delay from these annotations of its last pod.
FAILURES = "batch.kubernetes.io/job-index-failure-count"
EVICTIONS = "batch.kubernetes.io/job-index-ignored-failure-count"
SECONDS_KEPT = 24 * 3600  # an ended job is deleted after this, if dmlc-submit has not done so


def _escape_references(text: str) -> str:
    """Escapes $(NAME) and $$, which Kubernetes would expand in commands and variables."""
    return re.sub(r"\$(?=[$(])", "$$", text)


def _labels(plan: Plan) -> Object:
    return {"app.kubernetes.io/name": "treering", "app.kubernetes.io/instance": plan.name}


def _head(plan: Plan, version: str, kind: str, name: str) -> Object:
    place = {"namespace": plan.namespace} if plan.namespace else {}
    metadata = {"name": name, **place, "labels": _labels(plan)}
    return {"apiVersion": version, "kind": kind, "metadata": metadata}


def _private_variables(plan: Plan) -> dict[str, str]:
    """The variables that go in the Secret, because they may hold the user's credentials."""
    return {name: text for name, text in plan.variables.items() if not name.startswith("TREERING_")}


def _secret(plan: Plan) -> Object:
    private = {f"env.{name}": value for name, value in _private_variables(plan).items()}
    content = {"immutable": True, "stringData": {"token": plan.token, **private}}
    return _head(plan, "v1", "Secret", plan.name) | content


def _service(plan: Plan) -> Object:
    spec = {
        "clusterIP": "None",
        "publishNotReadyAddresses": True,
        "selector": _labels(plan),
        "ports": [{"name": "tracker", "port": plan.port}],
    }
    return _head(plan, "v1", "Service", plan.name) | {"spec": spec}


def _environment(plan: Plan, tasks: range) -> list[Object]:
    values = {
        "DMLC_TRACKER_URI": f"{next(iter(plan.jobs))}-0.{plan.name}",
        "DMLC_TRACKER_PORT": str(plan.port),
        "DMLC_NUM_WORKER": str(plan.workers),
        "DMLC_ROLE": "worker",
        "TREERING_LOG_MILESTONES": "1",
    }
    annotations = {"DMLC_NUM_ATTEMPT": FAILURES}
    if tasks.start > 0:  # the Job controller does not override a variable that is set
        values |= dict.fromkeys(["DMLC_TASK_ID", "JOB_COMPLETION_INDEX"], str(tasks.start))
    else:
        annotations["DMLC_TASK_ID"] = INDEX
    if plan.gpus:
        values |= {"TREERING_GPUS": str(plan.gpus[tasks.start]), "NCCL_ALGO": "Ring"}
    values |= {"PYTHONUNBUFFERED": "1", **plan.variables}
    paths = {name: f"metadata.annotations['{key}']" for name, key in annotations.items()}
    keys = {name: f"env.{name}" for name in _private_variables(plan)} | {"TREERING_TOKEN": "token"}
    secrets = {name: {"name": plan.name, "key": key} for name, key in keys.items()}
    return [
        *(
            {"name": name, "value": _escape_references(values[name])}
            for name in values
            if name not in keys
        ),
        *({"name": name, "valueFrom": {"fieldRef": {"fieldPath": paths[name]}}} for name in paths),
        *({"name": name, "valueFrom": {"secretKeyRef": secrets[name]}} for name in secrets),
    ]


def _storage(plan: Plan, gpus: int) -> tuple[list[Object], list[Object]]:
    """Returns the pod's volumes and the container's mounts. A pod may list a claim only once."""
    claims = list(dict.fromkeys(volume.claim for volume in plan.volumes))
    # Unless the claim is read-only, the kubelet changes the group of all its files to fsGroup.
    written = {volume.claim for volume in plan.volumes if not volume.read_only}
    volumes: list[Object] = [
        {
            "name": f"claim-{number}",
            "persistentVolumeClaim": {"claimName": claim, "readOnly": claim not in written},
        }
        for number, claim in enumerate(claims)
    ]
    mounts: list[Object] = [
        {"name": f"claim-{claims.index(v.claim)}", "mountPath": v.path, "readOnly": v.read_only}
        for v in plan.volumes
    ]
    if gpus:  # NCCL needs more than a container's 64 MB
        volumes.append({"name": "shm", "emptyDir": {"medium": "Memory"}})
        mounts.append({"name": "shm", "mountPath": "/dev/shm"})
    return volumes, mounts


def _without_empty_fields(fields: Object) -> Object:
    return {name: value for name, value in fields.items() if value not in (None, [], {})}


def _pod(plan: Plan, tasks: range) -> Object:
    gpus = plan.gpus[tasks.start] if plan.gpus else 0
    # Requests default to limits, and a worker's threads follow its limit.
    limits = plan.resources | ({GPU: str(gpus)} if gpus else {})
    volumes, mounts = _storage(plan, gpus)
    container = {
        "name": CONTAINER,
        "image": plan.image,
        "command": [_escape_references(word) for word in plan.command],
        "workingDir": next((v.path for v in plan.volumes if not v.read_only), None),
        "env": _environment(plan, tasks),
        "resources": {"limits": limits} if limits else None,
        "volumeMounts": mounts,
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    spec = {
        "subdomain": plan.name,
        "restartPolicy": "Never",
        # Without this, the command would be process 1, which ignores SIGTERM unless it handles it.
        "shareProcessNamespace": True,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": USER,
            "runAsGroup": USER,
            "fsGroup": USER,
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "tolerations": [{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}] if gpus else [],
        "containers": [_without_empty_fields(container)],
        "volumes": volumes,
    }
    # Istio's sidecar would keep a failed pod from being replaced.
    metadata = {"labels": _labels(plan), "annotations": {"sidecar.istio.io/inject": "false"}}
    return {"metadata": metadata, "spec": _without_empty_fields(spec)}


def _job(plan: Plan, name: str, tasks: range) -> Object:
    evicted = [{"type": "DisruptionTarget", "status": "True"}]
    refused = {"containerName": CONTAINER, "operator": "In", "values": [BAD_INPUT]}
    spec = {
        "completionMode": "Indexed",
        "completions": len(tasks),
        "parallelism": len(tasks),
        "backoffLimitPerIndex": plan.max_restarts,
        "maxFailedIndexes": min(plan.workers - plan.min_workers, len(tasks)),
        "podFailurePolicy": {
            "rules": [
                {"action": "Ignore", "onPodConditions": evicted},
                {"action": "FailJob", "onExitCodes": refused},
            ]
        },
        "ttlSecondsAfterFinished": SECONDS_KEPT,
        "template": _pod(plan, tasks),
    }
    return _head(plan, "batch/v1", "Job", name) | {"spec": spec}


def render(plan: Plan) -> list[Object]:
    """Returns the job's objects, in the order in which they must be created."""
    jobs = [_job(plan, name, tasks) for name, tasks in plan.jobs.items()]
    return [_secret(plan), _service(plan), *jobs]
