"""Workers that the kernel kills for memory. Its counter is a file in a private mount namespace."""

from pathlib import Path

import pytest
from harness import TREERING, Process, make_table, save

# The launcher's worker stands in for the kernel: it counts a kill, and dies of SIGKILL.
WORKER = """
if [ "$DMLC_TASK_ID" = 1 ] && [ "$DMLC_NUM_ATTEMPT" -lt "$DEATHS" ]; then
  [ -z "$COUNTER" ] || printf 'oom 0\\noom_kill %s\\n' $((DMLC_NUM_ATTEMPT + 1)) >"$COUNTER"
  kill -9 $$
fi
exec "$@"
"""
COUNTERS = ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"]


def launch(deaths, *options, counter=COUNTERS[0], counts=True):
    set_up = "mount -t tmpfs none /sys/fs/cgroup; mkdir /sys/fs/cgroup/memory; "
    set_up += f'echo oom_kill 0 >{counter}; exec "$@"'
    training = [TREERING, "train", "--data", save(make_table(200)), "--rounds", 2]
    return Process(
        *("unshare", "-Urm", "sh", "-ec", set_up, "sh", TREERING, "run", "-np", 2, *options),
        *("--", "sh", "-c", WORKER, "sh", *training),
        DEATHS=deaths,
        COUNTER=counter if counts else "",
    )


@pytest.mark.parametrize("counter", COUNTERS, ids=["v2", "v1"])
def test_one_kill_is_named_and_survived(counter):
    assert "it ran out of memory; restarting it" in launch(1, counter=counter).finish().stderr


@pytest.mark.parametrize(
    "options", [(), ("--min-workers", 1), ("--min-workers", 1, "--max-restarts", 0)]
)
def test_the_job_neither_tries_for_ever_nor_gives_the_rows_to_the_others(options):
    errors = launch(99, *options).finish(status=1).stderr
    assert "next: give the job more memory" in errors
    assert errors.count("restarting it") <= 1
    assert not Path("model.json").exists()


def test_another_sigkill_is_not_blamed_on_memory():
    assert "memory" not in launch(2, counts=False).finish().stderr
