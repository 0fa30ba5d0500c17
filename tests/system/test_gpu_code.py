"""What nvcc made of the kernels."""

import json
import re
import shlex
import struct
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ROOT, TREERING, Process

pytestmark = pytest.mark.cuda

FOR_OLD_GPUS = BUILD / "treering-gpu-tests-sm75"
SHIPPED = [75, 80, 90, 100, 120]

# Each may round differently from the host. Plain add and mul may be fused when PTX is assembled.
UNLIKE_THE_HOST = re.compile(
    r"\b(?:[\w.]*\.(?:approx|ftz|full)\b[\w.]*|(?:fma|mad)\.[\w.]*f(?:32|64)|(?:add|sub|mul)\.f(?:32|64)"
    r"|(?:atom|red)\.[\w.]*add\.f(?:32|64))"
)


def kernel_command(build):
    """How that build compiles a kernel of the library, less the two files."""
    entries = json.loads((build / "compile_commands.json").read_text())
    commands = (entry["command"] for entry in entries if entry["file"].endswith(".cu"))
    words = shlex.split(next(command for command in commands if "treering_gpu.dir" in command))
    return words[: words.index("-c")]


def nvcc():
    return kernel_command(BUILD)[0]


def ptx_in(path):
    """The build leaves it uncompressed."""
    modules = re.findall(rb"\.version \d+\.\d+\n\.target [^\0]*", Path(path).read_bytes())
    return [module.decode() for module in modules]


def test_floating_point_is_neither_approximate_nor_contracted():
    modules = ptx_in(TREERING) + ptx_in(FOR_OLD_GPUS)
    kernels = [p for p in (ROOT / "src/gpu/kernels").glob("*.cu") if "common.cuh" in p.read_text()]
    assert len(modules) >= 2 * len(kernels) > 0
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


def target_of(module):
    return int(re.search(r"\.target sm_(\d+)", module).group(1))


def local_bytes(module, architecture):
    """For each kernel but CUB's own, the bytes of its stack frame and spills on that GPU."""
    names = re.findall(r"\.entry (\w+)", module)
    ours = [name for name in names if not re.match(r"_ZN(3cub|6thrust)", name)]
    if not ours:
        return {}
    Path("module.ptx").write_text(module)
    options = [f"-arch=sm_{architecture}", "-fmad=false", f"-Xptxas=-v,-e={ours[0]}"]
    options += [f"-Xptxas=-e={name}" for name in ours[1:]]
    log = Process(nvcc(), "-cubin", *options, "module.ptx").finish().stderr
    pattern = r"for (\S+)\s+(\d+) bytes stack frame, (\d+) bytes spill stores"
    found = {name: int(stack) + int(spills) for name, stack, spills in re.findall(pattern, log)}
    assert found.keys() >= set(ours)
    return found


@pytest.mark.parametrize("architecture", SHIPPED)
def test_our_kernels_have_no_spills_and_no_stack_frame(architecture):
    modules = {*ptx_in(TREERING), *ptx_in(FOR_OLD_GPUS)}
    source = max(target for target in map(target_of, modules) if target <= architecture)
    sizes = {}
    for module in modules:
        if target_of(module) == source:
            sizes |= local_bytes(module, architecture)
    assert len(sizes) >= 10
    assert {name: size for name, size in sizes.items() if size > 0} == {}


def test_that_check_sees_a_stack_frame():
    body = "int a[64] = {}; for (int i = 0; i < *x; ++i) ++a[x[i]]; *x = a[*x];"
    Path("bad.cu").write_text(f'extern "C" __global__ void bad(int* x) {{ {body} }}')
    Process(nvcc(), "-ptx", "bad.cu").finish()
    assert local_bytes(Path("bad.ptx").read_text(), 120)["bad"] >= 256


def images_in(path):
    """The kind, architecture and compression of each image in an object's fat binary."""
    data = Path(path).read_bytes()
    start = data.index(struct.pack("<I", 0xBA55ED50))
    header, size = struct.unpack_from("<HQ", data, start + 6)
    at, images = start + header, set()
    while at < start + header + size:
        kind, own, content, packed, architecture = struct.unpack_from("<H2xIQI8xI", data, at)
        images.add(("ptx" if kind == 1 else "machine code", architecture, packed > 0))
        at += own + content
    return images


PROGRAM = """
__global__ void tell(int* out) {
#ifdef __CUDA_ARCH__
  *out = __CUDA_ARCH__ / 10;
#endif
}
int main() {
  int* out = nullptr;
  cudaMallocHost(&out, sizeof(int));
  tell<<<1, 1>>>(out);
  cudaDeviceSynchronize();
  return *out;
}
"""


def test_a_default_build_is_for_every_current_gpu(monkeypatch):
    monkeypatch.delenv("CUDAARCHS", raising=False)
    as_pip = ["-DBUILD_TESTING=OFF", "-DTREERING_PYTHON=OFF", f"-DCMAKE_CUDA_COMPILER={nvcc()}"]
    Process("cmake", "-S", ROOT, "-B", "default", *as_pip).finish()
    listed = ",".join(map(str, SHIPPED))
    assert f"MACHINE_CODE={listed} " in Path("default/compile_commands.json").read_text()

    monkeypatch.chdir("default")
    command = kernel_command(Path())
    Path("tell.cu").write_text(PROGRAM)
    Process(*command, "-c", "tell.cu").finish()
    assert images_in("tell.o") == {("ptx", 90, True), *(("machine code", a, True) for a in SHIPPED)}

    # A build with the tests differs only in this option, and runs on the simulator.
    Process(*(word.replace("=size", "=none") for word in command), "-c", "tell.cu").finish()
    simulator = [f"-L{BUILD}", "-lgpu_simulator", f"-Wl,-rpath,{BUILD}"]
    cache = (BUILD / "CMakeCache.txt").read_text()
    simulator += [f"-fsanitize={s}" for s in re.findall(r"TREERING_SANITIZE:\w+=(.+)", cache)]
    Process("c++", "tell.o", "-o", "tell", *simulator).finish()
    Process("./tell").finish(status=90)


@pytest.mark.parametrize(
    ("goal", "configured", "option"),
    [("build", False, "ON"), ("build", True, "ON"), ("demo", False, "OFF"), ("demo", True, "")],
)
def test_make_builds_for_every_gpu_and_other_targets_keep_what_is_there(goal, configured, option):
    if configured:
        Path("build").mkdir()
        Path("build/CMakeCache.txt").touch()
    plan = Process("make", "--dry-run", "-f", ROOT / "Makefile", goal, MAKEFLAGS="").finish()
    assert "".join(re.findall(r"-DTREERING_ALL_GPUS=(\w+)", plan.stdout)) == option


def test_only_one_function_changes_the_current_device():
    """Any other would go behind the back of DeviceGuard."""
    sources = [*(ROOT / "src").rglob("*.*"), *(ROOT / "python-package/src").iterdir()]
    callers = [path.name for path in sources if "cudaSetDevice(" in path.read_text()]
    assert callers == ["stream.cc"]
