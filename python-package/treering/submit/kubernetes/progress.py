"""Decides how a job stands. It does no I/O: records and the time go in, and news comes out."""

from dataclasses import dataclass

from .manifests import Object
from .options import Plan
from .output import BAD_INPUT, JOB_FAILED
from .pods import Pod

HOPELESS = {"InvalidImageName", "ErrImageNeverPull"}
# These can pass, as when a registry is busy, but are more often mistakes.
DOUBTFUL = {
    "ErrImagePull",
    "ImagePullBackOff",
    "CreateContainerConfigError",
    "CreateContainerError",
}
DOUBT_SECONDS = 60
USUAL = {"", "ContainerCreating", "PodInitializing"}


@dataclass(frozen=True)
class Ending:
    status: int
    message: str = ""


def _indexes(text: str) -> list[int]:
    """From a Job's "1,3-5"."""
    runs = [part.split("-") for part in text.split(",") if part]
    return [index for run in runs for index in range(int(run[0]), int(run[-1]) + 1)]


class Progress:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._news: list[str] = []
        self._told: set[tuple[str, str]] = set()
        self._started: set[int] = set()
        self._done: set[int] = set()
        self._absent_since: dict[int, float] = {}
        self._doubted_since: dict[int, float] = {}

    @property
    def is_waiting(self) -> bool:
        """For some task's pod to start."""
        return bool(self._absent_since)

    def take_news(self) -> list[str]:
        news, self._news = self._news, []
        return news

    def update(
        self, jobs: list[Object], pods: list[Pod], warnings: dict[str, str], now: float
    ) -> Ending | None:
        """`warnings` has the latest warning event for each object's uid."""
        if gone := set(self._plan.jobs) - {job["metadata"]["name"] for job in jobs}:
            return Ending(JOB_FAILED, f"the Job {min(gone)} was deleted")
        self._started |= {pod.task for pod in pods if pod.started}
        self._done |= self._tasks(jobs, "completedIndexes")
        self._done |= {pod.task for pod in pods if pod.status == 0}
        self._report_losses(pods)
        running = {pod.task for pod in pods if pod.running}
        return (
            self._refusal(pods)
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

    def _tell(self, about: str, what: str, text: str) -> None:
        if (about, what) not in self._told:
            self._told.add((about, what))
            self._news.append(text)

    def _report_losses(self, pods: list[Pod]) -> None:
        for pod in pods:
            who = f"pod {pod.name} (rank {pod.task})"
            if pod.deleted:
                self._tell(pod.uid, "lost", f"{who} was deleted")
            elif pod.phase == "Failed":
                status = "" if pod.status is None else f" with status {pod.status}"
                cause = "" if pod.trouble in ("", "Error") else f" ({pod.trouble})"
                advice = "; raise --worker-memory" if pod.reason == "OOMKilled" else ""
                self._tell(pod.uid, "lost", f"{who} failed{status}{cause}{advice}")

    def _refusal(self, pods: list[Pod]) -> Ending | None:
        for pod in pods:
            if pod.reason in HOPELESS or (pod.reason == "StartError" and "exec: " in pod.message):
                advice = "check the command and --kube-worker-image"
                return Ending(BAD_INPUT, f"rank {pod.task} cannot start: {pod.trouble}\n  {advice}")
            if pod.status == BAD_INPUT and not pod.deleted:
                return Ending(BAD_INPUT, f"rank {pod.task} refused the command or its input")
        return None

    def _job_failure(self, jobs: list[Object]) -> Ending | None:
        """Those that are not a matter of counting lost workers."""
        for job in jobs:
            for condition in job.get("status", {}).get("conditions", []):
                failed = condition["type"] in ("Failed", "FailureTarget")
                reason = condition.get("reason", "")
                if failed and condition["status"] == "True" and "FailedIndexes" not in reason:
                    status = BAD_INPUT if reason == "PodFailurePolicy" else JOB_FAILED
                    return Ending(status, f"the job failed: {condition.get('message', reason)}")
        return None

    def _finish(self, running: set[int]) -> Ending | None:
        """The tracker ends with rank 0, so nobody can rejoin after that."""
        if 0 not in self._done or running:
            return None
        if len(self._done) >= self._plan.min_workers:
            return Ending(0)
        lost = self._started - self._done
        if self._plan.workers - len(lost) < self._plan.min_workers:
            return Ending(JOB_FAILED, f"rank 0 has finished, but rank {min(lost)} failed")
        return None

    def _overdue(
        self,
        jobs: list[Object],
        pods: list[Pod],
        running: set[int],
        warnings: dict[str, str],
        now: float,
    ) -> dict[int, Ending]:
        """The tasks that have waited too long for a pod to start, each with the cause."""
        waiting = {pod.task: pod for pod in pods if not pod.ended and not pod.deleted}
        absent, doubted, overdue = {}, {}, {}
        present = running | self._done
        for job in jobs:
            if job["spec"].get("suspend"):  # a queue holds it
                self._tell(job["metadata"]["uid"], "suspended", "the job is suspended")
                continue
            for task in set(self._plan.jobs[job["metadata"]["name"]]) - present:
                cause, doubtful = self._obstacle(job, waiting.get(task), warnings)
                absent[task] = self._absent_since.get(task, now)
                if doubtful:
                    doubted[task] = self._doubted_since.get(task, now)
                mistaken = now - doubted.get(task, now) > DOUBT_SECONDS
                if mistaken or now - absent[task] > self._plan.rejoin_seconds:
                    status = BAD_INPUT if doubtful and task not in self._started else JOB_FAILED
                    text = f"rank {task} has had no running pod for {now - absent[task]:.0f} s"
                    advice = "mend that" if doubtful else "mend that, or raise --rejoin-timeout"
                    cause = cause or "no cause is on record; see `kubectl get events`"
                    overdue[task] = Ending(status, f"{text}: {cause}\n  {advice}")
        self._absent_since, self._doubted_since = absent, doubted
        return overdue

    def _obstacle(self, job: Object, pod: Pod | None, warnings: dict[str, str]) -> tuple[str, bool]:
        """What keeps a task from starting, and whether that looks like a mistake."""
        if pod is None:
            uid = job["metadata"]["uid"]
            if cause := warnings.get(uid, ""):
                self._tell(uid, "no pods", f"the Job cannot make its pods: {cause}")
            return cause, "is forbidden" in cause and "exceeded quota" not in cause
        if pod.status is not None:  # for a moment, that is so in any pod
            return (
                f"its command ended with status {pod.status}, but another container keeps the pod "
                "alive, and should be an init container with restartPolicy: Always"
            ), True
        cause = warnings.get(pod.uid, "") if pod.reason in USUAL else pod.trouble
        if cause:
            self._tell(pod.uid, pod.reason, f"rank {pod.task} is waiting: {cause}")
        return cause, pod.reason in DOUBTFUL

    def _losses(self, jobs: list[Object], overdue: dict[int, Ending]) -> Ending | None:
        lost = dict(overdue)
        for task in self._tasks(jobs, "failedIndexes"):
            limit = f"--max-restarts is {self._plan.max_restarts}"
            lost[task] = Ending(JOB_FAILED, f"rank {task} failed once too often; {limit}")
        if 0 in lost or self._plan.workers - len(lost) < self._plan.min_workers:
            return lost[min(lost)]
        return None
