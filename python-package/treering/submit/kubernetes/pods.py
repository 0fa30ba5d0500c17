"""Reads the state of a worker from the API server's record of its pod."""

from dataclasses import dataclass

from .manifests import CONTAINER, EVICTIONS, FAILURES, INDEX, Object


@dataclass(frozen=True)
class Pod:
    name: str
    uid: str
    task: int
    phase: str
    deleted: bool
    started: bool  # the command has started, so the pod has a log
    status: int | None  # the command's exit status, once it has ended
    reason: str  # Kubernetes's reason for waiting or ending, such as OOMKilled
    message: str
    follows_losses: bool = False  # the Job controller holds earlier pods against its task

    @property
    def running(self) -> bool:
        return self.started and self.status is None and not self.ended and not self.deleted

    @property
    def ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def problem(self) -> str:
        return ": ".join(filter(None, [self.reason, self.message]))


def read_pod(record: Object, jobs: dict[str, range]) -> Pod | None:
    """Returns None if none of the `jobs` owns the pod."""
    metadata, status = record["metadata"], record.get("status", {})
    owner = next((o["name"] for o in metadata.get("ownerReferences", []) if o["name"] in jobs), "")
    if not owner:
        return None
    states = {item["name"]: item.get("state", {}) for item in status.get("containerStatuses", [])}
    state = states.get(CONTAINER, {})
    terminated = state.get("terminated", {})
    causes = [
        status,  # an eviction
        terminated,
        *(
            item.get("state", {}).get("waiting", {})
            for item in status.get("initContainerStatuses", [])
        ),
        state.get("waiting", {}),
        *(c for c in status.get("conditions", []) if c["type"] == "PodScheduled"),
    ]
    cause: Object = next((cause for cause in causes if cause.get("reason")), {})
    return Pod(
        name=metadata["name"],
        uid=metadata["uid"],
        task=jobs[owner][int(metadata["annotations"][INDEX])],
        phase=status.get("phase", "Pending"),
        deleted="deletionTimestamp" in metadata,
        started="running" in state or bool(terminated),
        status=terminated.get("exitCode"),
        reason=cause.get("reason", ""),
        message=cause.get("message", "").strip(),
        follows_losses=any(
            metadata["annotations"].get(count, "0") != "0" for count in (FAILURES, EVICTIONS)
        ),
    )
