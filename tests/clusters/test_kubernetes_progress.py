"""How dmlc-submit judges a job, at times and in states that a test's cluster cannot be led to."""

import dataclasses

import pytest
from treering.submit.kubernetes.plan import make_plan
from treering.submit.kubernetes.pods import Pod
from treering.submit.kubernetes.progress import Progress
from treering.submit.options import flag, make_parser


def progress(**options):
    words = ["--num-workers=3", "--jobname=fit", "--kube-worker-image=i"]
    words += [f"{flag(name)}={value}" for name, value in options.items()]
    return Progress(make_plan(make_parser().parse_args(words), ["true"], {}))


def job(suspend=False, **status):
    return [
        {"metadata": {"name": "fit", "uid": "j"}, "spec": {"suspend": suspend}, "status": status}
    ]


def pod(task, **changes):
    running = Pod(f"fit-{task}", f"p{task}", task, "Running", False, True, None, "", "")
    return dataclasses.replace(running, **changes)


def waiting(task, reason, message=""):
    return pod(task, phase="Pending", started=False, reason=reason, message=message)


def ended(task, status, reason=""):
    return pod(task, phase="Failed" if status else "Succeeded", status=status, reason=reason)


@pytest.mark.parametrize(
    ("reason", "seconds", "status"),
    [
        ("ImagePullBackOff", 60, 2),
        ("CreateContainerConfigError", 60, 2),
        ("Unschedulable", 1200, 1),
    ],
)
def test_a_pod_that_does_not_start(reason, seconds, status):
    judge, pods = progress(), [pod(0), pod(1), waiting(2, reason, "the cause")]
    assert judge.update(job(), pods, {}, 0) is None
    assert judge.update(job(), pods, {}, seconds) is None
    assert judge.take_notices() == [f"rank 2 is waiting: {reason}: the cause"]
    ending = judge.update(job(), pods, {}, seconds + 1)
    assert ending.status == status
    assert "the cause" in ending.message


def test_a_long_wait_for_a_node_does_not_count_against_the_image():
    judge = progress()
    for now, reason in [(0, "Unschedulable"), (500, "ErrImagePull"), (530, "ImagePullBackOff")]:
        assert judge.update(job(), [pod(0), pod(1), waiting(2, reason)], {}, now) is None


def test_a_volume_that_does_not_mount_is_known_by_its_event():
    judge, pods = progress(), [pod(0), pod(1), waiting(2, "ContainerCreating")]
    judge.update(job(), pods, {}, 0)
    assert "Multi-Attach" in judge.update(job(), pods, {"p2": "Multi-Attach error"}, 1201).message


def test_a_queue_may_hold_a_job_for_any_time():
    judge = progress()
    assert [judge.update(job(suspend=True), [], {}, now) for now in (0, 1e6)] == [None, None]
    assert judge.update(job(), [], {}, 1e6 + 1) is None


def test_a_pod_on_a_dead_node_is_not_waited_for_without_end():
    judge, pods = progress(), [pod(0), pod(1), pod(2, deleted=True)]
    assert judge.update(job(), pods, {}, 0) is None
    assert judge.update(job(), pods, {}, 1201).status == 1


def test_a_job_that_may_shrink_succeeds_without_a_worker():
    judge = progress(min_workers="2")
    assert judge.update(job(failedIndexes="2"), [pod(0), pod(1)], {}, 0) is None
    assert judge.update(job(failedIndexes="2"), [ended(0, 0), pod(1)], {}, 1000) is None
    assert judge.update(job(completedIndexes="0-1", failedIndexes="2"), [], {}, 1001).status == 0


@pytest.mark.parametrize("failed", ["0", "1,2"])
def test_it_cannot_do_without_rank_0_or_two_workers(failed):
    ending = progress(min_workers="2").update(job(failedIndexes=failed), [], {}, 0)
    assert ending.status == 1
    assert "--max-restarts is 3" in ending.message


def test_nobody_rejoins_after_rank_0_has_finished():
    judge = progress()
    assert judge.update(job(), [ended(0, 0), ended(1, 0), waiting(2, "")], {}, 0) is None
    ending = judge.update(job(), [ended(0, 0), ended(1, 0), ended(2, 137, "OOMKilled")], {}, 1)
    assert (ending.status, ending.message) == (1, "rank 0 has finished, but rank 2 failed")
    assert "raise --worker-memory" in judge.take_notices()[-1]


def test_a_sidecar_that_lives_on_holds_up_nothing():
    assert progress().update(job(), [pod(task, status=0) for task in range(3)], {}, 0).status == 0
    judge, pods = progress(), [pod(0), pod(1), pod(2, status=137)]
    assert judge.update(job(), pods, {}, 0) is None
    assert judge.take_notices() == []
    ending = judge.update(job(), pods, {}, 61)
    assert ending.status == 1
    assert "status 137, but another container" in ending.message


def test_the_controllers_longest_delay_does_not_end_the_job():
    judge = progress()
    assert [judge.update(job(), [pod(0), pod(1)], {}, now) for now in (0, 900)] == [None, None]


def test_only_a_new_milestone_refills_the_restarts():
    judge, pods = progress(), [pod(0), pod(1, follows_losses=True), ended(2, 137)]
    assert judge.reach((0, 0, 7), pods) == [pods[1]]
    assert judge.reach((0, 0, 7), pods) == []


def test_a_pod_that_runs_out_of_memory_twice_ends_a_job_that_could_shrink():
    judge, killed = progress(min_workers=1), ended(2, 137, "OOMKilled")
    again = dataclasses.replace(killed, uid="again")
    assert judge.update(job(), [pod(0), pod(1), killed], {}, 0) is None
    ending = judge.update(job(), [pod(0), pod(1), killed, again], {}, 1)
    assert "rank 2 ran out of memory" in ending.message


def test_progress_excuses_an_earlier_kill_for_memory():
    judge, killed = progress(), ended(2, 137, "OOMKilled")
    judge.update(job(), [pod(0), pod(1), killed], {}, 0)
    judge.reach((0, 0, 1), [pod(0), pod(1), killed, pod(2, uid="next")])
    again = dataclasses.replace(killed, uid="next")
    assert judge.update(job(), [pod(0), pod(1), killed, again], {}, 1) is None
