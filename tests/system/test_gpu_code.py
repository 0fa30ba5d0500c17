"""What nvcc made of the kernels."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ROOT, TREERING

pytestmark = pytest.mark.cuda

# Each may round differently from the host. Plain add and mul may be fused when PTX is assembled.
UNLIKE_THE_HOST = re.compile(
    r"\b(?:[\w.]*\.(?:approx|ftz|full)\b[\w.]*|(?:fma|mad)\.[\w.]*f(?:32|64)|(?:add|sub|mul)\.f(?:32|64)"
    r"|(?:atom|red)\.[\w.]*add\.f(?:32|64))"
)


def nvcc():
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    return shlex.split(next(e for e in entries if e["file"].endswith("histograms.cu"))["command"])[
        0
    ]


def ptx_in(path):
    """The build leaves it uncompressed."""
    modules = re.findall(rb"\.version \d+\.\d+\n\.target [^\0]*", Path(path).read_bytes())
    return [module.decode() for module in modules]


def test_floating_point_is_neither_approximate_nor_contracted():
    modules = ptx_in(TREERING)
    kernels = [p for p in (ROOT / "src/gpu/kernels").glob("*.cu") if "common.cuh" in p.read_text()]
    assert len(modules) >= len(kernels) > 0
    assert "div.rn.f64" in "".join(modules)
    assert set(UNLIKE_THE_HOST.findall("".join(modules))) == set()


@pytest.mark.parametrize(
    ("flag", "expression"),
    [("-fmad=true", "x[0] * x[1] + x[2]"), ("-fmad=true", "x[0] * x[1]"), ("-O3", "expf(x[0])")],
)
def test_that_check_sees_what_it_must(flag, expression):
    Path("bad.cu").write_text(f"__global__ void bad(float* x) {{ *x = {expression}; }}")
    subprocess.run([nvcc(), flag, "-ptx", "bad.cu"], check=True)
    assert UNLIKE_THE_HOST.search(Path("bad.ptx").read_text())


def test_our_kernels_spill_no_registers():
    local_bytes = {}
    for module in ptx_in(TREERING):
        Path("module.ptx").write_text(module)
        target = re.search(r"\.target (\w+)", module).group(1)
        command = [nvcc(), "-cubin", "-Xptxas=-v", "-arch", target, "-fmad=false", "module.ptx"]
        log = subprocess.run(command, check=True, capture_output=True, text=True).stderr
        pattern = r"for (\S+)\s+(\d+) bytes stack frame, (\d+) bytes spill stores"
        for name, stack, spilled in re.findall(pattern, log):
            if not name.startswith("_ZN3cub"):
                local_bytes[target, name] = int(stack) + int(spilled)
    for hot in [
        "dense_histograms",
        "sparse_histograms",
        "move_rows",
        "search_columns",
        "walk_bins",
    ]:
        assert any(hot in name for _, name in local_bytes), hot
    assert {name: size for name, size in local_bytes.items() if size > 0} == {}
