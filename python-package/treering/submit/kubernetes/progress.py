"""Decides from a job's records and the time whether it has ended, and how. It does no I/O."""

from dataclasses import dataclass

from ..output import BAD_INPUT, JOB_FAILED
from .manifests import Object
from .plan import Plan
from .pods import Pod

FATAL_REASONS = {"InvalidImageName", "ErrImageNeverPull"}
# These can be transient, as when a registry is busy, but more often they are the user's mistakes.
SUSPECT_REASONS = {
    "ErrImagePull",
    "ImagePullBackOff",
    "CreateContainerConfigError",
    "CreateContainerError",
}
SUSPECT_SECONDS = 60
NORMAL_REASONS = {"", "ContainerCreating", "PodInitializing"}


@dataclass(frozen=True)
class Outcome:
    status: int
    message: str = ""


def _indexes(text: str) -> list[int]:
    """Expands a Job's list of indexes, such as "1,3-5"."""
    runs = [part.split("-") for part in text.split(",") if part]
    return [index for run in runs for index in range(int(run[0]), int(run[-1]) + 1)]


class Progress:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._notices: list[str] = []
        self._notified: set[tuple[str, str]] = set()
        self._started: set[int] = set()
        self._done: set[int] = set()
        self._absent_since: dict[int, float] = {}
        self._suspect_since: dict[int, float] = {}
        self._milestone: tuple[int, ...] = ()
        self._killed_for_memory: dict[int, set[str]] = {}  # each task's pods since the milestone

    @property
    def is_waiting(self) -> bool:
        """True if some task has no running pod."""
        return bool(self._absent_since)

    def take_notices(self) -> list[str]:
        notices, self._notices = self._notices, []
        return notices

    def reach(self, milestone: tuple[int, ...], pods: list[Pod]) -> list[Pod]:
        """Returns the pods whose tasks' losses no longer count, since the job has made progress."""
        if milestone <= self._milestone:
            return []
        self._milestone = milestone
        running = [pod for pod in pods if pod.running]
        for pod in running:
            self._killed_for_memory.pop(pod.task, None)
        return [pod for pod in running if pod.follows_losses]

    def update(
        self, jobs: list[Object], pods: list[Pod], warnings: dict[str, str], now: float
    ) -> Outcome | None:
        """`warnings` has the latest warning event for each object's uid."""
        if gone := set(self._plan.jobs) - {job["metadata"]["name"] for job in jobs}:
            return Outcome(JOB_FAILED, f"the Job {min(gone)} was deleted")
        self._started |= {pod.task for pod in pods if pod.started}
        self._done |= self._tasks(jobs, "completedIndexes")
        self._done |= {pod.task for pod in pods if pod.status == 0}
        self._report_losses(pods)
        running = {pod.task for pod in pods if pod.running}
        return (
            self._refusal(pods)
            or self._lack_of_memory(self._tasks(jobs, "failedIndexes"))
            or self._job_failure(jobs)
            or self._finish(running)
            or self._losses(jobs, self._overdue(jobs, pods, running, warnings, now))
        )

    def _tasks(self, jobs: list[Object], field: str) -> set[int]:
        return {
            self._plan.jobs[job["metadata"]["name"]][index]
            for job in jobs
            for index in _indexes(job.get("status", {}).get(field, ""))
        }

    def _notify_once(self, about: str, what: str, text: str) -> None:
        if (about, what) not in self._notified:
            self._notified.add((about, what))
            self._notices.append(text)

    def _report_losses(self, pods: list[Pod]) -> None:
        for pod in pods:
            who = f"pod {pod.name} (rank {pod.task})"
            if pod.deleted:
                self._notify_once(pod.uid, "lost", f"{who} was deleted")
            elif pod.phase == "Failed":
                status = "" if pod.status is None else f" with status {pod.status}"
                cause = "" if pod.problem in ("", "Error") else f" ({pod.problem})"
                advice = "; raise --worker-memory" if pod.reason == "OOMKilled" else ""
                if advice and (pod.uid, "lost") not in self._notified:
                    self._killed_for_memory.setdefault(pod.task, set()).add(pod.uid)
                self._notify_once(pod.uid, "lost", f"{who} failed{status}{cause}{advice}")

    def _refusal(self, pods: list[Pod]) -> Outcome | None:
        for pod in pods:
            if pod.reason in FATAL_REASONS or (
                pod.reason == "StartError" and "exec: " in pod.message
            ):
                advice = "check the command and --kube-worker-image"
                return Outcome(
                    BAD_INPUT, f"rank {pod.task} cannot start: {pod.problem}\n  {advice}"
                )
            if pod.status == BAD_INPUT and not pod.deleted:
                return Outcome(BAD_INPUT, f"rank {pod.task} refused the command or its input")
        return None

    def _lack_of_memory(self, failed: set[int]) -> Outcome | None:
        """Allows one more try, but no shrinking, which would give the other pods more rows."""
        for task, kills in self._killed_for_memory.items():
            if len(kills) > 1 or task in failed:
                advice = "next: raise --worker-memory, or use more workers"
                return Outcome(JOB_FAILED, f"rank {task} ran out of memory\n  {advice}")
        return None

    def _job_failure(self, jobs: list[Object]) -> Outcome | None:
        """Finds a failed Job. Failed indexes are left to `_losses`, since the job may shrink."""
        for job in jobs:
            for condition in job.get("status", {}).get("conditions", []):
                failed = condition["type"] in ("Failed", "FailureTarget")
                reason = condition.get("reason", "")
                if failed and condition["status"] == "True" and "FailedIndexes" not in reason:
                    status = BAD_INPUT if reason == "PodFailurePolicy" else JOB_FAILED
                    return Outcome(status, f"the job failed: {condition.get('message', reason)}")
        return None

    def _finish(self, running: set[int]) -> Outcome | None:
        """Ends the job once rank 0 is done. It hosts the tracker, so no worker can rejoin later."""
        if 0 not in self._done or running:
            return None
        if len(self._done) >= self._plan.min_workers:
            return Outcome(0)
        lost = self._started - self._done
        if self._plan.workers - len(lost) < self._plan.min_workers:
            return Outcome(JOB_FAILED, f"rank 0 has finished, but rank {min(lost)} failed")
        return None

    def _overdue(
        self,
        jobs: list[Object],
        pods: list[Pod],
        running: set[int],
        warnings: dict[str, str],
        now: float,
    ) -> dict[int, Outcome]:
        """Returns the tasks that have waited too long for a pod to start, each with the cause."""
        waiting = {pod.task: pod for pod in pods if not pod.ended and not pod.deleted}
        absent, suspect_since, overdue = {}, {}, {}
        present = running | self._done
        for job in jobs:
            if job["spec"].get("suspend"):  # a queueing system has not admitted it yet
                self._notify_once(job["metadata"]["uid"], "suspended", "the job is suspended")
                continue
            for task in set(self._plan.jobs[job["metadata"]["name"]]) - present:
                cause, is_suspect = self._blocker(job, waiting.get(task), warnings)
                absent[task] = self._absent_since.get(task, now)
                if is_suspect:
                    suspect_since[task] = self._suspect_since.get(task, now)
                mistaken = now - suspect_since.get(task, now) > SUSPECT_SECONDS
                if mistaken or now - absent[task] > self._plan.rejoin_seconds:
                    status = BAD_INPUT if is_suspect and task not in self._started else JOB_FAILED
                    text = f"rank {task} has had no running pod for {now - absent[task]:.0f} s"
                    advice = "mend that" if is_suspect else "mend that, or raise --rejoin-timeout"
                    cause = cause or "no cause is on record; see `kubectl get events`"
                    overdue[task] = Outcome(status, f"{text}: {cause}\n  {advice}")
        self._absent_since, self._suspect_since = absent, suspect_since
        return overdue

    def _blocker(self, job: Object, pod: Pod | None, warnings: dict[str, str]) -> tuple[str, bool]:
        """Returns what keeps a task from starting, and whether it looks like a user's mistake."""
        if pod is None:
            uid = job["metadata"]["uid"]
            if cause := warnings.get(uid, ""):
                self._notify_once(uid, "no pods", f"the Job cannot make its pods: {cause}")
            return cause, "is forbidden" in cause and "exceeded quota" not in cause
        if pod.status is not None:  # briefly true of any pod, so only a lasting state counts
            return (
                f"its command ended with status {pod.status}, but another container keeps the pod "
                "alive, and should be an init container with restartPolicy: Always"
            ), True
        cause = warnings.get(pod.uid, "") if pod.reason in NORMAL_REASONS else pod.problem
        if cause:
            self._notify_once(pod.uid, pod.reason, f"rank {pod.task} is waiting: {cause}")
        return cause, pod.reason in SUSPECT_REASONS

    def _losses(self, jobs: list[Object], overdue: dict[int, Outcome]) -> Outcome | None:
        lost = dict(overdue)
        for task in self._tasks(jobs, "failedIndexes"):
            limit = f"--max-restarts is {self._plan.max_restarts}"
            lost[task] = Outcome(JOB_FAILED, f"rank {task} failed once too often; {limit}")
        if 0 in lost or self._plan.workers - len(lost) < self._plan.min_workers:
            return lost[min(lost)]
        return None
