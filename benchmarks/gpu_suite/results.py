"""Keeps the results, rewrites their JSON file after each run, and prints them."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .server import Answer
from .works import Work

SHOWN_KERNELS = 8


@dataclass
class Entry:
    """One contender's results for one work."""

    runs: list[Answer] = field(default_factory=list)
    quality: dict[str, float] = field(default_factory=dict)
    problem: Answer = field(default_factory=dict)  # why it has no more runs
    digests: set[str] = field(default_factory=set)  # of treering's models or predictions
    cpu: Answer = field(default_factory=dict)  # the comparison with the CPU's bytes
    kernels: Answer = field(default_factory=dict)

    def add(self, run: Answer) -> None:
        self.quality = run.pop("quality", self.quality)
        if "sha256" in run:
            self.digests.add(run.pop("sha256"))
        self.runs.append(run)

    def median(self, part: str = "seconds") -> float:
        return float(statistics.median(run[part] for run in self.runs))

    def summary(self) -> Answer:
        summary: Answer = {"repeats": len(self.runs)}
        if self.runs:
            summary |= {part: round(self.median(part), 6) for part in self.runs[0]}
            summary["runs"] = [round(run["seconds"], 6) for run in self.runs]
        details = {"sha256": sorted(self.digests), "cpu": self.cpu, "kernels": self.kernels}
        return summary | self.quality | self.problem | {k: v for k, v in details.items() if v}


class Results:
    def __init__(self, path: Path, about: dict[str, Any]) -> None:
        self.path, self.about = path, about
        self.versions: dict[str, str] = {}
        self.works: dict[Work, dict[str, Entry]] = {}
        self.skipped: list[str] = []

    def entry(self, work: Work, contender: str) -> Entry:
        return self.works.setdefault(work, {}).setdefault(contender, Entry())

    def ratios(self, work: Work) -> dict[str, float]:
        """Each other contender's median time over treering's."""
        times = {name: entry.median() for name, entry in self.works[work].items() if entry.runs}
        ours = times.pop("treering", None)
        return {name: round(theirs / ours, 3) for name, theirs in times.items()} if ours else {}

    def digests(self, work: Work) -> set[str]:
        """Those of all runs and variants. A cold work must also give its warm twin's."""
        twins = [each for each in self.works if each is work or is_warm_twin(each, work)]
        entries = [entry for each in twins for entry in self.works[each].values()]
        return set().union(*(entry.digests for entry in entries))

    def faults(self) -> list[str]:
        """What went wrong with treering. A peer's failure is only recorded."""
        faults = []
        for work, entries in self.works.items():
            if len(self.digests(work)) > 1:
                faults.append(f"{work.name}: treering's bytes differ between runs or variants")
            for name, entry in entries.items():
                if entry.cpu.get("same") is False:
                    faults.append(f"{work.name}: the GPU's bytes differ from the CPU's")
                for part in (entry.problem, entry.cpu, entry.kernels):
                    if name.startswith("treering") and "failed" in part:
                        faults.append(f"{work.name}: {name} failed: {part['failed']}")
        return list(dict.fromkeys(faults))

    def is_complete(self) -> bool:
        """Whether every work has run without a fault, and beside XGBoost."""
        compared = all("xgboost" in self.ratios(work) for work in self.works)
        return compared and not self.skipped and not self.faults()

    def save(self) -> None:
        ratios = {work.name: self.ratios(work) for work in self.works}
        works = {
            work.name: {
                "settings": settings_of(work),
                "trainers": {name: entry.summary() for name, entry in entries.items()},
            }
            for work, entries in self.works.items()
        }
        content = self.about | {"ratios": {} if self.about["simulated"] else ratios}
        content |= {"faults": self.faults(), "skipped": self.skipped, "versions": self.versions}
        partial = self.path.with_name(self.path.name + ".partial")
        partial.write_text(json.dumps(content | {"works": works}, indent=1) + "\n")
        partial.replace(self.path)

    def describe(self, work: Work) -> str:
        """A line for each contender, and treering's slowest kernels."""
        lines, width = [], max(map(len, self.works[work]))
        for name, entry in self.works[work].items():
            line = f"  {name:{width}}"
            if entry.runs:
                line += f" {entry.median():8.4f} s of {len(entry.runs)}"
            if entry.runs and work.task == "train":
                line += f", set-up {entry.median('setup'):.4f}, rounds {entry.median('rounds'):.4f}"
            line += "".join(f", {metric} {value:.5f}" for metric, value in entry.quality.items())
            line += "".join(f" {kind}: {why[:160]!r}" for kind, why in entry.problem.items())
            lines.append(line)
            if entry.kernels and "failed" not in entry.kernels:
                slowest = sorted(entry.kernels.items(), key=lambda item: -item[1]["seconds"])
                times = [f"{action} {total['seconds'] * 1e3:.1f}" for action, total in slowest]
                lines.append(f"    kernels, ms: {'; '.join(times[:SHOWN_KERNELS])}")
        return "\n".join(lines)

    def table(self) -> str:
        peers = list(dict.fromkeys(name for work in self.works for name in self.ratios(work)))
        rows = [["work", "treering, s", "runs", *peers, "the CPU's bytes"]]
        for work, entries in self.works.items():
            ours, ratios = entries.get("treering", Entry()), self.ratios(work)
            verdict = {True: "same", False: "DIFFERENT", None: "-"}[ours.cpu.get("same")]
            if "compared" in ours.cpu:
                verdict += f" ({ours.cpu['compared']})"
            cells = [f"{ours.median():.4f}" if ours.runs else "-", str(len(ours.runs))]
            cells += [f"{ratios[name]:.2f}x" if name in ratios else "-" for name in peers]
            rows.append([work.name, *cells, verdict])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def is_warm_twin(other: Work, cold: Work) -> bool:
    return cold.cold and other.name == cold.name.replace("cold", "warm")


def settings_of(work: Work) -> dict[str, Any]:
    """The work's sizes and parameters, without those that are unset."""
    settings = asdict(work.shape) | asdict(work)
    unrelated = ("name", "shape", "share", "trainers", "sample")
    return {name: value for name, value in settings.items() if value and name not in unrelated}
