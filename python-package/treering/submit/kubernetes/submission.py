"""Creates a job's objects, follows the job to its end, and deletes them."""

import argparse
import json
import secrets
import shlex
import signal
import sys
import time
from pathlib import PurePosixPath
from types import FrameType

from ..output import BAD_INPUT, JOB_FAILED, SubmitError, notice
from .kubectl import Kubectl, KubectlError
from .logs import Logs
from .manifests import EVICTIONS, FAILURES, Object, render
from .plan import Plan, make_plan
from .pods import Pod, read_pod
from .progress import Outcome, Progress
from .template import merge, read_template

RUN_LABEL = "treering/run"
POLL_SECONDS = 1
EVENT_SECONDS = 5
SILENCE_SECONDS = 600  # how long the API server may be out of reach
SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


class SignalError(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def _on_signal(number: int, _frame: FrameType | None) -> None:
    raise SignalError(number)


class Submission:
    """One job's objects. A random label keeps them apart from another job's of the same name."""

    def __init__(self, plan: Plan, kubectl: Kubectl) -> None:
        self._plan = plan
        self._kubectl = kubectl
        self._labels = {"metadata": {"labels": {RUN_LABEL: (run := secrets.token_hex(8))}}}
        self._selector = f"--selector={RUN_LABEL}={run}"
        self._deletion = ["delete", "jobs,services,secrets", self._selector]
        self._has_warned_of_counts = False
        self.needs_deleting = False

    @property
    def how_to_delete(self) -> str:
        return shlex.join(self._kubectl.command(*self._deletion))

    def create(self, objects: list[Object]) -> None:
        owners = []
        for item in objects:
            is_job = item["kind"] == "Job"
            labels = self._labels | ({"spec": {"template": self._labels}} if is_job else {})
            name, uid = item["metadata"]["name"], self._create(merge(item, labels))
            if is_job:
                owners.append({"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid})
        # The first Job owns these two, so they are deleted with it even if dmlc-submit is killed.
        patch = json.dumps({"metadata": {"ownerReferences": owners[:1]}})
        both = [f"{kind}/{self._plan.name}" for kind in ("secret", "service")]
        self._kubectl.run("patch", *both, "--type=merge", f"--patch={patch}")

    def _create(self, item: Object) -> str:
        """Creates one object, and returns its uid."""
        name, others_exist = item["metadata"]["name"], self.needs_deleting
        self.needs_deleting = True  # it may be created even if the call is interrupted
        try:
            words = ["create", "--filename=-", "--output=jsonpath={.metadata.uid}"]
            return self._kubectl.run(*words, text=json.dumps(item), warn=True)
        except SubmitError as error:
            self.needs_deleting = others_exist
            text = f"cannot create the {item['kind']} {name}: {error}"
            if "AlreadyExists" in text or "already exists" in text:
                raise SubmitError(f"{text}\n  delete that job, or give another --jobname") from None
            wrong = any(word in text for word in ("is invalid", "BadRequest", "NotFound"))
            raise SubmitError(text, BAD_INPUT if wrong else error.status) from None

    def _warnings(self) -> dict[str, str]:
        try:
            events = self._kubectl.get("events", "--field-selector=type=Warning")
        except KubectlError:
            return {}  # events only improve messages, and not every user may read them
        events.sort(key=lambda event: event.get("lastTimestamp") or "")
        return {event["involvedObject"].get("uid"): event.get("message", "") for event in events}

    def _records(self) -> list[Object]:
        deadline, told = time.monotonic() + SILENCE_SECONDS, False
        while True:
            try:
                return self._kubectl.get("jobs,pods", self._selector)
            except KubectlError as error:
                if time.monotonic() > deadline or "(Forbidden)" in str(error):
                    self.needs_deleting = False
                    raise SubmitError(
                        f"cannot follow the job: {error}\n"
                        f"  it may still be running; to end it: {self.how_to_delete}",
                        JOB_FAILED,
                    ) from None
                if not told:
                    notice(f"cannot reach the cluster, and will keep trying: {error}")
                told = True
                time.sleep(POLL_SECONDS)

    def _reset_losses(self, pods: list[Pod]) -> None:
        """Refills the pods' restarts, and takes the delay before a replacement back to 10 s."""
        patch = json.dumps({"metadata": {"annotations": {FAILURES: "0", EVICTIONS: "0"}}})
        names = [f"pod/{pod.name}" for pod in pods]
        try:
            self._kubectl.run("patch", *names, "--type=merge", f"--patch={patch}")
        except KubectlError as error:  # the next milestone brings another try
            if "(Forbidden)" in str(error) and not self._has_warned_of_counts:
                self._has_warned_of_counts = True
                notice(
                    f"--max-restarts will count losses whatever the progress: {error}\n"
                    "  next: have the right to patch pods"
                )

    def follow(self, logs: Logs) -> Outcome:
        progress = Progress(self._plan)
        warnings: dict[str, str] = {}
        asked = time.monotonic()
        while True:
            if progress.is_waiting and time.monotonic() - asked > EVENT_SECONDS:
                warnings, asked = self._warnings(), time.monotonic()
            records = self._records()
            jobs = [item for item in records if item["kind"] == "Job"]
            read = (read_pod(item, self._plan.jobs) for item in records if item["kind"] == "Pod")
            pods = [pod for pod in read if pod]
            logs.update(pods)
            if forgiven := progress.reach(logs.milestone, pods):
                self._reset_losses(forgiven)
            outcome = progress.update(jobs, pods, warnings, time.monotonic())
            if outcome:
                logs.drain(pods)
            for text in progress.take_notices():
                notice(text)
            if outcome:
                return outcome
            time.sleep(POLL_SECONDS)

    def delete(self) -> None:
        """Deletes the objects and waits for the pods, which may be saving a checkpoint."""
        try:
            self._kubectl.run(*self._deletion, "--cascade=foreground", "--ignore-not-found")
        except SubmitError as error:
            notice(f"the job may not be gone: {error}\n  to delete it: {self.how_to_delete}")


def _run(plan: Plan, kubectl: Kubectl, objects: list[Object], keep: bool) -> int:
    submission, logs = Submission(plan, kubectl), Logs(kubectl)
    for number in SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _on_signal)
    try:
        submission.create(objects)
        notice(f"created the job {plan.name}, with {plan.workers} pod{'s' * (plan.workers > 1)}")
        outcome = submission.follow(logs)
        if outcome.message:
            notice(outcome.message)
        if keep:
            submission.needs_deleting = False
            notice(f"the job is kept; to delete it: {submission.how_to_delete}")
        return outcome.status
    except SignalError as stop:
        notice(f"deleting the job {plan.name}; interrupt again to stop waiting for that")
        return 128 + stop.number
    finally:
        try:
            if submission.needs_deleting:
                submission.delete()
        except SignalError:
            notice(f"the job may not be gone; to delete it: {submission.how_to_delete}")
        finally:
            logs.stop()


def _print_as_yaml(objects: list[Object]) -> None:
    try:
        from .yaml_text import to_yaml  # only a dry run needs PyYAML
    except ModuleNotFoundError:
        raise SubmitError(
            f"--dry-run writes the manifests with PyYAML, which {sys.executable} does not have\n"
            "  next: run `pip install pyyaml`, or `apt-get install python3-yaml`",
            JOB_FAILED,
        ) from None
    sys.stdout.buffer.write(to_yaml(objects).encode())


def submit(args: argparse.Namespace, command: list[str], variables: dict[str, str]) -> int:
    """Runs the job on Kubernetes, and returns its exit status."""
    plan = make_plan(args, command, variables)
    kubectl = Kubectl(args.kube_context, plan.namespace)
    objects = render(plan)
    if args.kube_worker_template:
        template = read_template(args.kube_worker_template, kubectl)
        objects = [merge(item, template) if item["kind"] == "Job" else item for item in objects]
    if args.dry_run:
        _print_as_yaml(objects)
        return 0
    if not args.kube_worker_template and all(volume.read_only for volume in plan.volumes):
        if PurePosixPath(command[0]).name == "treering" and command[1:2] == ["train"]:
            raise SubmitError(
                "the model would be deleted with the pods, which have no volume to write to\n"
                "  give --kube-volume CLAIM, or mount one in --kube-worker-template"
            )
        notice("files that the job writes will go with its pods; --kube-volume keeps them")
    return _run(plan, kubectl, objects, args.kube_keep)
