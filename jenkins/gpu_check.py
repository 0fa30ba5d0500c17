"""Checks treering on this machine's GPUs, and writes one report.

Exits with 0 if every step passed, 1 if one failed, and 3 if some could not run.
"""

import argparse
import os
import platform
import re
import sys
import tempfile
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gpu_machine import CheckError, Machine, NotRunError
from gpu_steps import Step, Steps

LIMIT_SECONDS = 570
STEP_SECONDS = 160  # so that one step that hangs leaves time for the others


class Report:
    """Written line by line, so that it is of use even if the check is cut short."""

    def __init__(self, path: Path, machine: Machine) -> None:
        self.path = path
        self.machine = machine
        self.verdicts: list[str] = []
        self.writing = threading.Lock()
        path.write_text("")

    def write(self, text: str) -> None:
        with self.writing, self.path.open("a") as file:
            print(text, flush=True)
            file.write(text + "\n")

    def describe_machine(self) -> None:
        machine = self.machine
        self.write(f"treering's GPU check, {time.strftime('%Y-%m-%d %H:%M %Z')}")
        self.write(f"system: {platform.platform()}, {len(os.sched_getaffinity(0))} cores")
        if machine.simulated:
            self.write("GPUs and NCCL: THE SIMULATOR. Nothing below has run on hardware.\n")
            return
        shared = "; ranks share them" if machine.gpus and machine.shares_gpus else ""
        self.write(f"GPUs: {', '.join(machine.gpus) or 'none'}{shared}")
        self.write(f"NCCL: {machine.nccl[1] if machine.nccl else 'none'}\n")

    def run(self, name: str, step: Step) -> None:
        start = time.monotonic()
        try:
            if start > self.machine.deadline:
                raise NotRunError("the time is up")
            verdict, text = "passed", step(Path(tempfile.mkdtemp(dir=self.machine.scratch)))
        except (CheckError, OSError) as error:
            verdict, text = "FAILED", str(error)
        except NotRunError as error:
            verdict, text = "NOT RUN", str(error)
        self.verdicts.append(verdict)
        head, _, rest = text.partition("\n")
        line = f"{verdict:8}{name:30}{time.monotonic() - start:6.1f} s  {head}\n"
        self.write((line + textwrap.indent(rest, "    ")).rstrip())

    def finish(self) -> int:
        counts = [f"{self.verdicts.count(v)} {v.lower()}" for v in ["passed", "FAILED", "NOT RUN"]]
        self.write("\n" + ", ".join(counts))
        if "FAILED" in self.verdicts:
            return 1
        return 3 if "NOT RUN" in self.verdicts else 0


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="gpu-check.sh", description=__doc__, epilog="example: %(prog)s --report gpu.txt"
    )
    parser.add_argument("--report", type=Path, default=Path("gpu-report.txt"))
    parser.add_argument("--build", type=Path, default=Path(__file__).parent.parent / "build")
    parser.add_argument("--only", default="", metavar="REGEX", help="run the steps that match")
    parser.add_argument("--simulated", action="store_true", help="use the simulator, not a GPU")
    parser.add_argument("--step-seconds", type=float, default=STEP_SECONDS, metavar="LIMIT")
    args = parser.parse_args()
    if not (args.build / "treering").exists():
        parser.error(f"{args.build} has no treering; run make, or give --build")

    def chosen(steps: dict[str, Step]) -> list[tuple[str, Step]]:
        return [(name, step) for name, step in steps.items() if re.search(args.only, name)]

    with tempfile.TemporaryDirectory() as scratch:
        deadline = time.monotonic() + LIMIT_SECONDS
        machine = Machine(
            args.build.resolve(), Path(scratch), args.simulated, deadline, args.step_seconds
        )
        steps = Steps(machine)
        together, in_turn = chosen(steps.side_by_side()), chosen(steps.in_turn())
        if not together and not in_turn:
            parser.error(f"no step matches {args.only}")
        report = Report(args.report, machine)
        report.describe_machine()
        report.run("the CPU's model", steps.reference)
        if any(name.startswith("flights") for name, _ in together + in_turn):
            report.run("the CPU's model of flights", steps.reference_for_flights)
        with ThreadPoolExecutor(max(len(os.sched_getaffinity(0)) // 3, 2)) as pool:
            list(pool.map(lambda step: report.run(*step), together))
        for step in in_turn:
            report.run(*step)
        return report.finish()


if __name__ == "__main__":
    sys.exit(main())
