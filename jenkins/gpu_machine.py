"""What the GPU check finds on a machine, and how it runs programs there."""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

Variables = dict[str, str]
Command = Sequence[object]


class CheckError(Exception):
    """A step found a fault."""


class NotRunError(Exception):
    """A step lacks something that it needs."""


def driver_gpus() -> list[str]:
    """The names of the visible GPUs. It asks the driver, since containers may lack nvidia-smi."""
    count = ctypes.c_int(0)
    with contextlib.suppress(OSError):
        driver = ctypes.CDLL("libcuda.so.1")
        if driver.cuInit(0) == 0:
            driver.cuDeviceGetCount(ctypes.byref(count))
    names = [ctypes.create_string_buffer(256) for _ in range(count.value)]
    for number, name in enumerate(names):
        driver.cuDeviceGetName(name, len(name), number)
    return [name.value.decode() for name in names]


def find_nccl() -> tuple[Path, str] | None:
    """The library's file and version: the chosen one, the system's, or else a wheel's."""
    wheels = [f"{folder}/nvidia/nccl/lib/libnccl.so.2" for folder in sys.path]
    chosen = os.environ.get("TREERING_NCCL_LIBRARY")
    for name in [chosen] if chosen else ["libnccl.so.2", *wheels]:
        with contextlib.suppress(OSError):
            code = ctypes.c_int(0)
            ctypes.CDLL(name).ncclGetVersion(ctypes.byref(code))
            maps = Path("/proc/self/maps").read_text().splitlines()
            loaded = (line.split(maxsplit=5)[5] for line in maps if "libnccl" in line)
            path = name if "/" in name else next(loaded, name)
            return Path(path), f"{code.value // 10000}.{code.value // 100 % 100}.{code.value % 100}"
    return None


@dataclass
class Job:
    """A command that runs in a folder of its own, and writes all output to one file there."""

    process: "subprocess.Popen[bytes]"
    folder: Path
    deadline: float

    @property
    def output(self) -> str:
        return (self.folder / "output").read_text(errors="replace")

    def fail(self, why: str) -> CheckError:
        return CheckError(f"{why}. Its last lines:\n" + "\n".join(self.output.splitlines()[-40:]))

    def wait_for(self, text: str) -> None:
        while text not in self.output:
            if self.process.poll() is not None or time.monotonic() > self.deadline:
                raise self.fail(f"it never printed {text!r}")
            time.sleep(0.005)

    def finish(self) -> str:
        try:
            status = self.process.wait(max(self.deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            raise self.fail("it ran out of time") from None
        if status != 0:
            raise self.fail(f"it ended with status {status}")
        return self.output


@dataclass
class Machine:
    build: Path
    scratch: Path
    simulated: bool
    deadline: float
    step_seconds: float
    gpus: list[str] = field(init=False)
    nccl: tuple[Path, str] | None = field(init=False)

    def __post_init__(self) -> None:
        self.gpus = ["simulated"] * 4 if self.simulated else driver_gpus()
        self.nccl = None if self.simulated else find_nccl()

    def require_gpu(self) -> None:
        if not self.gpus:
            raise NotRunError("there is no GPU")

    def program(self, name: str) -> Path:
        self.require_gpu()
        return self.build / (f"{name}-simulated" if self.simulated else name)

    @property
    def shares_gpus(self) -> bool:
        return len(self.gpus) < 4

    def nccl_variables(self, one_rank_per_process: bool = False) -> Variables:
        """For a job of up to four ranks of NCCL."""
        if self.simulated or not self.gpus:
            return {}
        if not self.nccl:
            raise NotRunError("there is no NCCL; give its path in TREERING_NCCL_LIBRARY")
        variables = {
            "TREERING_NCCL_LIBRARY": str(self.nccl[0]),
            "NCCL_SOCKET_IFNAME": "lo",
            "NCCL_IB_DISABLE": "1",
            "NCCL_RAS_ENABLE": "0",
        }
        if self.shares_gpus and not one_rank_per_process:
            variables |= {
                "TREERING_NCCL_LIBRARY": str(self.build / "libone_gpu_nccl.so"),
                "NCCL_COPIES": str(self.copies_of(self.nccl[0])),
                # One rank's waiting kernel must not hold up the others in its context.
                "CUDA_DEVICE_MAX_CONNECTIONS": "32",
                "CUDA_MODULE_LOADING": "EAGER",
                "NCCL_RUNTIME_CONNECT": "0",
            }
        return variables

    def copies_of(self, library: Path) -> Path:
        folder = self.scratch / "nccl"
        if not folder.exists():
            folder.mkdir()
            for rank in range(4):
                shutil.copyfile(library, folder / f"{rank}.so")
        return folder

    @contextlib.contextmanager
    def start(self, folder: Path, command: Command, variables: Variables) -> Iterator[Job]:
        """Whatever is left of the job is killed afterwards."""
        libraries = [self.build / "lib"]
        if self.simulated:
            libraries += [self.build, self.build / "simulated"]
        inherited = filter(None, [os.environ.get("LD_LIBRARY_PATH")])
        environment = os.environ | variables
        environment["LD_LIBRARY_PATH"] = ":".join([*map(str, libraries), *inherited])
        if self.simulated:
            environment["TREERING_SIMULATED_GPUS"] = "4"
        if self.shares_gpus:
            environment["TREERING_SHARE_GPUS"] = "1"
        with (folder / "output").open("w") as output:
            process = subprocess.Popen(
                [str(word) for word in command],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        try:
            yield Job(process, folder, min(self.deadline, time.monotonic() + self.step_seconds))
        finally:
            with contextlib.suppress(ProcessLookupError):  # its children may outlive it
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def run(self, folder: Path, command: Command, variables: Variables) -> str:
        with self.start(folder, command, variables) as job:
            return job.finish()
