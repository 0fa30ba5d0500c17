"""Inside another's process, treering does not grow, and leaves other packages' libraries alone."""

import re

import pytest
import treering
from harness import BUILD, Process, script

PRELUDE = """
import ctypes, gc, os, threading
import numpy as np, treering as xgb
x = np.random.default_rng(0).random((100, 8))
data = xgb.DMatrix(x, x[:, 0])
booster = xgb.train({"nthread": 2, "max_depth": 3}, data, 3)
def threads():
    return len(os.listdir("/proc/self/task"))
"""


def test_repeated_calls_keep_no_memory_threads_or_descriptors():
    text = """
class Usage(ctypes.Structure):
    _fields_ = [("values", ctypes.c_size_t * 10)]
mallinfo = ctypes.CDLL(None).mallinfo2
mallinfo.restype = Usage
def allocated():
    gc.collect()
    values = mallinfo().values
    return values[4] + values[7]  # hblkhd and uordblks
def shap():
    booster.predict(data, pred_contribs=True)
def on_a_new_thread():
    thread = threading.Thread(target=shap)
    thread.start()
    thread.join()
calls = {
    "shap": shap,
    "on a new thread": on_a_new_thread,
    "predict": lambda: booster.inplace_predict(x),
    "matrix": lambda: xgb.QuantileDMatrix(x, x[:, 0]),
    "train": lambda: xgb.train({"nthread": 2, "max_depth": 2}, xgb.DMatrix(x, x[:, 0]), 1),
    "eval": lambda: booster.eval(data),
}
def check():
    for name, call in calls.items():
        sizes = []
        for repeats in (50, 300):
            for _ in range(repeats):
                call()
            sizes.append((allocated(), len(os.listdir("/proc/self/fd"))))
        assert sizes[1][0] - sizes[0][0] < 300 * 100, (name, sizes)
        assert sizes[1][1] == sizes[0][1], (name, sizes)
    assert threads() <= 2 + len(os.sched_getaffinity(0))
check()
if (child := os.fork()) == 0:
    check()
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
"""
    Process(*script(PRELUDE + text), OPENBLAS_NUM_THREADS=1).finish()


def test_a_forked_child_starts_threads_of_its_own():
    text = """
expected = booster.predict(data, pred_contribs=True)
if (child := os.fork()) == 0:
    same = np.array_equal(booster.predict(data, pred_contribs=True), expected)
    os._exit(0 if same and threads() == 2 else 1)
assert os.waitpid(child, 0)[1] == 0
"""
    Process(*script(PRELUDE + text)).finish()


@pytest.mark.parametrize("value", ["1", "1,8"])
def test_with_omp_num_threads_1_no_call_starts_a_thread(value):
    text = """
        import os
        import numpy as np, treering as xgb
        x = np.random.default_rng(0).random((60_000, 20))
        np.savetxt("rows.csv", x[:5000], delimiter=",")
        before = os.listdir("/proc/self/task")
        xgb.DMatrix("rows.csv?label_column=0")
        booster = xgb.train({}, xgb.QuantileDMatrix(x, x[:, 0]), 2)
        booster.inplace_predict(x)
        booster.predict(xgb.DMatrix(x[:1000]), pred_contribs=True)
        assert os.listdir("/proc/self/task") == before
    """
    Process(*script(text), OMP_NUM_THREADS=value).finish()


@pytest.mark.parametrize(
    ("binary", "ours"),
    [
        (treering._core.__file__, "PyInit__core"),
        (BUILD / "libtreering.so", r"_Z[A-Z]+8treering"),
        (BUILD / "libtreering-collective.so", r"_Z[A-Z]+8treering"),
        (BUILD / "libtreering-rabit.so", r"_Z[A-Z]+(8treering|5rabit)|Rabit"),
    ],
    ids=["python", "training", "collective", "rabit"],
)
def test_a_library_loads_only_the_systems_and_exports_only_its_own_names(binary, ours):
    needed = re.findall(r"NEEDED.*\[(.*?)\.so", Process("readelf", "-d", binary).finish().stdout)
    others = {name for name in needed if not name.startswith(("ld-", "libtreering"))}
    assert "libc" in others <= {"libc", "libm", "libz", "libstdc++", "libgcc_s"}
    names = Process("nm", "-Dj", "--defined-only", binary).finish().stdout.splitlines()
    assert names
    assert [name for name in names if not re.match(ours, name)] == []
