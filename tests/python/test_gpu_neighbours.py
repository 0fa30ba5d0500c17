"""treering in a process that has other users of CUDA and NCCL, on the simulator."""

import gc
import shutil
import sys
import sysconfig
from pathlib import Path

import gpu_arrays as gpu
import numpy as np
import pytest
import treering as xgb
from harness import BUILD, Process, script

pytestmark = pytest.mark.cuda

PACKAGE = BUILD / "simulated/python"
SIMULATED = {"PYTHONPATH": PACKAGE, "TREERING_SIMULATED_GPUS": 4}

START = f"""
import ctypes, os, sys
import numpy as np
import treering as xgb

cuda = ctypes.CDLL("{BUILD}/libgpu_simulator.so")
x = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
y = x[:, 0] * x[:, 1]


def current_device():
    number = ctypes.c_int()
    cuda.cudaGetDevice(ctypes.byref(number))
    return number.value
"""

# The profiler looks at every call and return, those of the callbacks included.
WATCHED = """
cuda.cudaSetDevice(3)
expected, wrong = 3, set()


def watch(frame, event, argument):
    if current_device() != expected:
        wrong.add(f"{frame.f_code.co_filename}:{frame.f_lineno}")


class Switch(xgb.callback.TrainingCallback):
    def after_iteration(self, model, epoch, evals_log):
        global expected
        model.inplace_predict(x)
        expected = 3 - epoch % 2
        cuda.cudaSetDevice(expected)


def broken(predictions, rows):
    raise KeyError


sys.setprofile(watch)
params = {"device": "cuda:1", "max_depth": 2}
rows = xgb.DMatrix(x, y)
model = xgb.train(params, rows, 2, [(rows, "all")], callbacks=[Switch()],
                  obj=lambda p, d: (p - y, np.ones_like(p)), custom_metric=lambda p, d: ("m", 0.0))
model.update(rows, 2)
model.eval(rows)
for kind in ("output_margin", "pred_leaf", "pred_contribs"):
    model.predict(rows, **{kind: True})
model.set_param({"device": "cuda:0", "n_gpus": 2})
model.update(rows, 3)
model.inplace_predict(x)
xgb.cv(params, rows, 1, nfold=2, as_pandas=False)
for objective in (broken, lambda p, d: (p * np.nan, np.ones_like(p))):
    try:
        xgb.train(params, rows, 1, obj=objective)
    except (KeyError, ValueError):
        print("failed")
del model, rows
sys.setprofile(None)
print(current_device(), sorted(wrong))
"""


def test_the_callers_device_is_current_wherever_python_runs():
    run = Process(*script(START + WATCHED), **SIMULATED).finish()
    assert run.stdout.splitlines()[-3:] == ["failed", "failed", "2 []"]


@gpu.on_simulator()
def test_using_the_second_gpu_does_not_open_the_first():
    x = np.arange(60, dtype=np.float32).reshape(30, 2)
    on_host = xgb.DMatrix(x, x[:, 0])
    on_gpu = xgb._core.GpuArray.from_host(x, 1)
    for rows in (on_host, xgb.DMatrix(on_gpu, x[:, 0])):
        model = xgb.train({"device": "cuda:1", "max_depth": 2}, rows, 1, [(rows, "all")])
        model.update(rows, 1)
        model.predict(rows, pred_contribs=True)
    model.inplace_predict(on_gpu)
    xgb.collective.allreduce(on_gpu, xgb.collective.Op.SUM)
    del model, rows, on_gpu
    gc.collect()
    open_devices = gpu.counters().open_devices
    assert (gpu.current_device(), open_devices) == (0, 0b10)


def test_nccl_keeps_to_the_links_that_were_tried_and_leaves_no_setting(monkeypatch):
    """No launcher has set NCCL_ALGO here."""
    monkeypatch.delenv("NCCL_ALGO", raising=False)
    train = """
xgb.train({"device": "cuda", "n_gpus": 2, "max_depth": 2, "max_bin": 8}, xgb.DMatrix(x, y), 1)
print(ctypes.CDLL(None).getenv(b"NCCL_ALGO"))
"""
    dead = {"TREERING_SIMULATED_NCCL_DEAD_LINKS": "trees", "TREERING_TRANSPORT": "nccl"}
    assert Process(*script(START + train), **SIMULATED, **dead).finish().stdout == "0\n"


PIPS_NCCL = """
int ncclGetVersion(int* version) { *version = 22900; return 0; }
const char* ncclGetErrorString() { return "this is the NCCL from pip"; }
const char* ncclGetLastError() { return ""; }
"""


def test_pips_nccl_is_found_in_an_inactive_environment_though_the_system_has_an_old_one():
    Process(sys.executable, "-m", "venv", "--without-pip", "quiet").finish()
    (packages,) = Path("quiet").resolve().glob("lib/python*/site-packages")
    shutil.copytree(PACKAGE / "treering", packages / "treering")
    (packages / "numpy.pth").write_text(sysconfig.get_path("purelib"))
    command = script(START + 'xgb.train({"device": "cuda", "n_gpus": 2}, xgb.DMatrix(x, y), 1)')

    def complaint():
        variables = {"PYTHONPATH": "", "VIRTUAL_ENV": "", "LD_LIBRARY_PATH": BUILD, "HOME": "none"}
        old = {"TREERING_SIMULATED_NCCL_VERSION": 22105, "TREERING_TRANSPORT": "nccl"}
        run = Process("quiet/bin/python", command[1], **SIMULATED | variables | old)
        return run.finish(status=1).stderr

    assert "has NCCL 2.21, and 2.24 is needed (install nvidia-nccl-cu13" in complaint()
    failing = "GetUniqueId CommInitRankConfig CommGetAsyncError CommAbort GroupStart GroupEnd"
    stubs = "".join(f"int nccl{name}() {{ return 2; }}" for name in [*failing.split(), "AllReduce"])
    Path("nccl.c").write_text(PIPS_NCCL + stubs)
    library = packages / "nvidia/nccl/lib/libnccl.so.2"
    library.parent.mkdir(parents=True)
    Process("cc", "-shared", "-fPIC", "-Wl,-soname,libnccl.so.2", "nccl.c", "-o", library).finish()
    assert "this is the NCCL from pip" in complaint()
