"""Threads follow the environment, and one that cannot start never aborts the process."""

import re
import sys
from pathlib import Path

import pytest
from harness import TREERING, Process, make_table, report, save, script, train, wait_until


@pytest.fixture
def job():
    args = ["--data", save(make_table(20_000)), "--rounds", 2, "nthread=8"]
    return args, train(*args).model


def test_omp_num_threads_caps_the_default_but_not_nthread(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)

    def threads(*args, **variables):
        train("--data", data, "--rounds", 1, "--report", "run.json", *args, **variables)
        return report()["threads"]

    data = save(make_table(50))
    cores = threads()
    for value, expected in {"1": 1, " 1 ,4": 1, "9999": cores, "0": cores, "all": cores}.items():
        assert threads(OMP_NUM_THREADS=value) == expected
    assert threads("nthread=3", OMP_NUM_THREADS=1) == 3


def test_any_limit_on_address_space_gives_the_model_or_a_clear_error(job):
    args, model = job
    least = Path(TREERING).stat().st_size // 2**20 + 2  # or the kernel cannot even map the program
    for megabytes in [*range(least, 60, 4), *range(60, 900, 40)]:
        Path("model.json").unlink(missing_ok=True)
        run = Process("prlimit", f"--as={megabytes << 20}", TREERING, "train", *args)
        wait_until(lambda run=run: run.process.poll() is not None)
        if run.process.returncode == 0:
            assert Path("model.json").read_bytes() == model
        else:
            assert re.search("out of memory|error while loading", run.stderr), megabytes
            assert run.process.returncode in (1, 127)
            assert megabytes < 200, "threads took the memory that the work needed"


def without_threads(*command):
    """The limit on processes does not bind root, so a filter refuses new threads as it would."""
    text = """
        import ctypes, errno, os, platform, struct, sys
        clone = {"x86_64": 56, "aarch64": 220}[platform.machine()]
        load, equal, has_bits, give, allow, fail = 0x20, 0x15, 0x45, 6, 0x7FFF0000, 0x50000
        steps = [
            (load, 0, 0, 0), (equal, 0, 1, 435), (give, 0, 0, fail | errno.ENOSYS),  # clone3
            (equal, 0, 3, clone), (load, 0, 0, 16), (has_bits, 0, 1, 0x10000),  # CLONE_THREAD
            (give, 0, 0, fail | errno.EAGAIN), (give, 0, 0, allow),
        ]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
        prctl = ctypes.CDLL(None).prctl
        assert prctl(38, 1, 0, 0, 0) == 0  # PR_SET_NO_NEW_PRIVS
        assert prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0
        os.execv(sys.argv[1], sys.argv[1:])
    """
    return Process(*script(text), *command, OPENBLAS_NUM_THREADS=1)


def test_training_goes_on_where_no_thread_can_start(job):
    args, model = job
    Path("model.json").unlink()
    without_threads(TREERING, "train", *args).finish()
    assert Path("model.json").read_bytes() == model
    text = (
        "import treering as t\n"
        "t.train({'nthread': 8}, t.DMatrix('train.csv?label_column=label'), 2).save_model('p.json')"
    )
    without_threads(sys.executable, "-c", text).finish()
    assert Path("p.json").read_bytes() == model


@pytest.mark.parametrize("needs", [["--workers", 2], ["--checkpoint-dir", "saved"]], ids=str)
def test_a_thread_that_is_needed_is_an_error_with_the_next_step(job, needs):
    errors = without_threads(TREERING, "train", *job[0], *needs).finish(status=1).stderr
    assert re.search(r"cannot start a thread to .*\n  next: raise the limit", errors)
