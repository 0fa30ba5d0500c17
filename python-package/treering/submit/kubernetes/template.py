"""Reads the partial Job of --kube-worker-template, and merges it into the generated one."""

import contextlib
import json
import re
from pathlib import Path
from typing import Any

from ..output import SubmitError
from .kubectl import Kubectl, KubectlError
from .manifests import CONTAINER, Object

MAX_CHARACTERS = 1 << 20
# A template may be a whole Job, but it cannot override these fields.
FIXED_JOB_FIELDS = ["completionMode", "completions", "parallelism", "selector", "manualSelector"]
FIXED_POD_FIELDS = ["hostname", "subdomain", "restartPolicy"]
FIXED_CONTAINER_FIELDS = ["name", "image", "command", "args"]


def _parse(path: str, kubectl: Kubectl) -> Any:
    try:
        with Path(path).open(encoding="utf-8") as file:
            text = file.read(MAX_CHARACTERS + 1)
        if len(text) > MAX_CHARACTERS:
            raise SubmitError(f"the template {path} is over a megabyte; is it a manifest?")
        with contextlib.suppress(ValueError):
            return json.loads(text)
        # kubectl parses the YAML by Kubernetes's rules, without a server. It needs these two
        # fields.
        for name, value in {"apiVersion": "batch/v1", "kind": "Job"}.items():
            if not re.search(f"^{name}:", text, re.MULTILINE):
                text += f"\n{name}: {value}"
        words = ["patch", "--local", "--filename=-", "--type=merge", "--patch={}", "--output=json"]
        return json.loads(kubectl.run(*words, text=text))
    except json.JSONDecodeError:
        raise SubmitError(f"the template {path} must hold just one document") from None
    except (OSError, UnicodeError, KubectlError) as error:
        raise SubmitError(f"cannot read the template {path}: {error}") from None


def _drop(fields: Object, names: list[str]) -> None:
    for name in names:
        fields.pop(name, None)


def read_template(path: str, kubectl: Kubectl) -> Object:
    job: Object = _parse(path, kubectl)
    try:
        if job.get("kind", "Job") != "Job" or set(job) - {"apiVersion", "kind", "metadata", "spec"}:
            raise TypeError
        _drop(job.get("metadata", {}), ["name", "generateName", "namespace"])
        spec = job.get("spec", {})
        _drop(spec, FIXED_JOB_FIELDS)
        pod = spec.get("template", {}).get("spec", {})
        _drop(pod, FIXED_POD_FIELDS)
        for worker in pod.get("containers", [])[:1]:
            _drop(worker, FIXED_CONTAINER_FIELDS)
            worker["name"] = CONTAINER
    except (AttributeError, KeyError, TypeError):
        raise SubmitError(
            f"the template {path} is not shaped like a Job; a pod's fields go in spec.template.spec"
        ) from None
    return job


def _key(item: Any) -> Any:
    return item.get("mountPath", item.get("name")) if isinstance(item, dict) else None


def merge(ours: Any, theirs: Any) -> Any:
    """A value in `theirs` wins. Lists are concatenated, but items of the same name are merged."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours | {name: merge(ours.get(name), value) for name, value in theirs.items()}
    if isinstance(ours, list) and isinstance(theirs, list):
        named = {_key(item): item for item in theirs if _key(item)}
        merged = [merge(item, named.get(_key(item), {})) if _key(item) else item for item in ours]
        taken = [_key(item) for item in ours if _key(item)]
        return merged + [item for item in theirs if item not in ours and _key(item) not in taken]
    return theirs
