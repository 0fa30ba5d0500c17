"""Each fault is injected into a running job, and seen through until the job makes rounds again."""

import signal
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from random import Random

from .job import Job, JobError, Process
from .programs import MIN_WORKERS, Program

LEAST_KEEPALIVE = 3  # seconds


@dataclass(frozen=True)
class Outcome:
    """Times on the job's clock. None stands for a step of which the job gave no sign."""

    injected: float
    noticed: float | None
    mended: float  # when the supervisor had done its part
    recovered: float | None


# None if the fault missed its moment, and must not be counted.
Fault = Callable[[Job, Random], Outcome | None]


def _await_losses(job: Job, ranks: Iterable[int], since: float) -> float:
    return max(job.await_notice(rf"rank {rank}\b.* was lost", since) for rank in ranks)


def _recover(job: Job, injected: float, noticed: float, start: Iterable[int] = ()) -> Outcome:
    mended = job.now()
    job.start_workers(start)
    job.await_notice("recovered in", noticed)
    return Outcome(injected, noticed, mended, job.await_rounds())


def _doom(job: Job, ranks: Iterable[int]) -> list[Process]:
    doomed = [job.workers[rank] for rank in ranks]
    for process in doomed:
        process.may_fail = True
    return doomed


def _require_fenced(job: Job, processes: list[Process]) -> None:
    job.await_exits(processes)
    for process in processes:
        if process.status != 1:
            raise JobError(f"{process.name} was replaced, yet exited with {process.status}")


def _require_no_loss(job: Job, since: float) -> None:
    if job.said("was lost", since):
        raise JobError("a healthy worker was given up")


def _busy_link(job: Job, rng: Random) -> tuple[int, int]:
    """Two ranks that exchange data in every call."""
    if job.program.workers == 4:
        rank = rng.choice(job.ranks)
        return rank, rank ^ rng.choice([1, 2])
    return 0, 1


def _kill(job: Job, ranks: list[int], how: int = signal.SIGKILL) -> Outcome:
    injected = job.now()
    job.kill([job.workers[rank] for rank in ranks], how)
    return _recover(job, injected, _await_losses(job, ranks, injected), start=ranks)


def kill(job: Job, rng: Random) -> Outcome:
    return _kill(job, [rng.choice(job.ranks)])


def terminate(job: Job, rng: Random) -> Outcome:
    return _kill(job, [rng.choice(job.ranks)], signal.SIGTERM)


def kill_several(job: Job, rng: Random) -> Outcome:
    return _kill(job, rng.sample(job.ranks, rng.randint(2, job.program.most_lost)))


def kill_during_recovery(job: Job, rng: Random) -> Outcome | None:
    first, second = rng.choice(job.ranks), rng.choice(job.ranks)
    start = job.now()
    job.kill([job.workers[first]])
    _await_losses(job, [first], start)
    job.start_workers([first])
    job.sleep(rng.uniform(0, 0.15))
    injected = job.now()
    job.kill([job.workers[second]])
    # A replacement may die before the tracker has heard of it.
    noticed = _await_losses(job, [second], injected) if second != first else None
    outcome = _recover(job, injected, noticed or injected, start=[second])
    if job.said("recovered in", start)[0] < outcome.mended:
        return None
    return Outcome(injected, noticed, outcome.mended, outcome.recovered)


def freeze(job: Job, rng: Random) -> Outcome:
    rank, wakes_first = rng.choice(job.ranks), rng.random() < 0.5
    frozen = _doom(job, [rank])
    injected = job.now()
    job.signal(frozen, signal.SIGSTOP)
    noticed = _await_losses(job, [rank], injected)
    if wakes_first:
        job.signal(frozen, signal.SIGCONT)
    outcome = _recover(job, injected, noticed, start=[rank])
    job.signal(frozen, signal.SIGCONT)
    _require_fenced(job, frozen)
    return outcome


def _pause(job: Job, process: Process, seconds: float) -> Outcome:
    injected = job.now()
    job.signal([process], signal.SIGSTOP)
    job.sleep(seconds)
    job.signal([process], signal.SIGCONT)
    outcome = Outcome(injected, None, job.now(), job.await_rounds())
    _require_no_loss(job, injected)
    return outcome


def freeze_briefly(job: Job, rng: Random) -> Outcome:
    return _pause(job, job.workers[rng.choice(job.ranks)], rng.uniform(0.1, 0.4) * job.timeout)


def slow_down(job: Job, rng: Random) -> Outcome:
    """One worker runs a fifth of the time."""
    slow = [job.workers[rng.choice(job.ranks)]]
    injected = job.now()
    for _ in range(rng.randint(5, 20)):
        job.signal(slow, signal.SIGSTOP)
        job.sleep(0.08)
        job.signal(slow, signal.SIGCONT)
        job.sleep(0.02)
    outcome = Outcome(injected, None, job.now(), job.await_rounds())
    _require_no_loss(job, injected)
    return outcome


def duplicate_task(job: Job, rng: Random) -> Outcome:
    rank = rng.choice(job.ranks)
    displaced = _doom(job, [rank])
    injected = job.now()
    job.start_workers([rank])
    outcome = _recover(job, injected, _await_losses(job, [rank], injected))
    _require_fenced(job, displaced)
    return outcome


def freeze_tracker(job: Job, rng: Random) -> Outcome:
    return _pause(job, job.tracker, rng.uniform(1.1, 1.5) * job.timeout)


def restart_tracker(job: Job, rng: Random) -> Outcome:
    job.lines_may_be_lost = True
    injected = job.now()
    job.kill([job.tracker])
    job.sleep(rng.uniform(0, 1))
    mended = job.now()
    job.start_tracker()
    recovered = job.await_notice("taking over", mended)
    job.sleep(1.1 * job.timeout)  # nothing says that all are back, but a loss would show by now
    _require_no_loss(job, injected)
    job.await_rounds()
    return Outcome(injected, None, mended, recovered)


def kill_tracker_and_worker(job: Job, rng: Random) -> Outcome:
    job.lines_may_be_lost = True
    rank = rng.choice(job.ranks)
    injected = job.now()
    job.kill([job.tracker, job.workers[rank]])
    mended = job.now()
    job.start_tracker()
    job.sleep(rng.uniform(0, 0.8))  # so the replacement comes before the survivors, or after
    job.start_workers([rank])
    job.await_notice("recovered in", mended)
    return Outcome(injected, None, mended, job.await_rounds())


def reset_link(job: Job, rng: Random) -> Outcome:
    injected = job.now()
    job.network.reset(*_busy_link(job, rng))
    recovered = _recover(job, injected, injected).recovered
    job.network.mend()
    _require_no_loss(job, injected)
    noticed = min(job.said("linking up again", injected), default=None)
    return Outcome(injected, noticed, injected, recovered)


def flip_bit(job: Job, rng: Random) -> Outcome:
    injected = job.now()
    job.flip_bit(rng.choice(job.ranks))
    noticed = job.await_notice("damaged on the way", injected)
    recovered = _recover(job, injected, noticed).recovered
    _require_no_loss(job, injected)
    return Outcome(injected, noticed, noticed, recovered)


def reset_tracker_link(job: Job, rng: Random) -> Outcome:
    job.lines_may_be_lost = True
    injected = job.now()
    job.network.reset(rng.choice(job.ranks), job.tracker_host)
    job.wait("a packet to reset", job.network.packets_hit)
    job.sleep(job.timeout)  # the tracker need not notice: the worker may be back first
    job.network.mend()
    job.await_rounds()
    lost, back = job.said("was lost", injected), job.said("recovered in", injected)
    return Outcome(injected, min(lost, default=None), injected, max(back, default=None))


def _cut_workers(job: Job, side: Iterable[int], other: Iterable[int]) -> Outcome:
    injected = job.now()
    job.network.cut(side, other)
    noticed = job.await_notice("linking up again", injected)
    job.network.mend()
    outcome = _recover(job, injected, noticed)
    _require_no_loss(job, injected)
    return outcome


def black_link(job: Job, rng: Random) -> Outcome:
    rank, other = _busy_link(job, rng)
    return _cut_workers(job, [rank], [other])


def partition_workers(job: Job, rng: Random) -> Outcome:
    """Both sides still reach the tracker."""
    side = rng.sample(job.ranks, rng.randint(1, job.program.workers // 2))
    return _cut_workers(job, side, set(job.ranks) - set(side))


def partition(job: Job, rng: Random) -> Outcome:
    """One side reaches neither the other nor the tracker."""
    job.lines_may_be_lost = True
    side = rng.sample(job.ranks, rng.randint(1, job.program.most_lost))
    stranded = _doom(job, side)
    injected = job.now()
    job.network.cut(side, {*job.ranks, job.tracker_host} - set(side))
    noticed = _await_losses(job, side, injected)
    job.network.mend()
    outcome = _recover(job, injected, noticed, start=side)
    _require_fenced(job, stranded)
    return outcome


def cut_off_tracker(job: Job, rng: Random) -> Outcome:
    job.lines_may_be_lost = True
    injected = job.now()
    job.network.cut([job.tracker_host], job.ranks)
    job.sleep(max(job.timeout, LEAST_KEEPALIVE) * rng.uniform(1.1, 1.6))
    job.network.mend()
    mended = job.now()
    job.sleep(1 + job.timeout)  # a worker that was evicted would exit by now
    job.await_rounds()
    return Outcome(injected, None, mended, None)


def shrink_and_grow(job: Job, rng: Random) -> Outcome:
    ranks = rng.sample(job.ranks, rng.randint(1, job.program.workers - MIN_WORKERS))
    injected = job.now()
    job.kill([job.workers[rank] for rank in ranks])
    noticed = _await_losses(job, ranks, injected)
    job.await_notice(f"going on with {job.program.workers - len(ranks)} workers", injected)
    outcome = _recover(job, injected, noticed)
    shrunk = job.now()
    job.start_workers(ranks)
    back = max(job.await_notice(rf"rank {rank}\b.* returns", shrunk) for rank in ranks)
    _recover(job, shrunk, back)
    return outcome


def kill_everything(job: Job, rng: Random) -> Outcome:
    job.lines_may_be_lost = True
    job.wait("a checkpoint", lambda: any(job.folder.glob("checkpoints/[!.]*")))
    injected = job.now()
    everything = [*job.workers.values(), job.tracker]
    job.kill(everything, rng.choice([signal.SIGKILL, signal.SIGTERM]))
    mended = job.now()
    job.start_tracker()
    job.start_workers(job.ranks)
    job.await_notice("resuming from", mended)
    return Outcome(injected, None, mended, job.await_rounds())


def lose_tracker_for_good(job: Job, _: Random) -> Outcome:
    """Only as a job's last fault."""
    job.lines_may_be_lost = True
    injected = job.now()
    job.kill([job.tracker])
    job.await_rounds()
    return Outcome(injected, None, injected, None)


def faults_for(program: Program) -> list[Fault]:
    faults: list[Fault] = [kill, terminate, kill_several, freeze, freeze_briefly, duplicate_task]
    faults += 2 * [kill_during_recovery, flip_bit] + [slow_down]
    faults += [freeze_tracker, restart_tracker, kill_tracker_and_worker, cut_off_tracker]
    faults += [reset_link, reset_tracker_link, black_link, partition_workers, partition]
    if program.shrinks:
        faults += 3 * [shrink_and_grow]
    if program.resumes:
        faults += 3 * [kill_everything]
    return faults
