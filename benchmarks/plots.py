"""Draws the results of compare.py."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from timing import Row

COLOURS = {
    "treering": "#1b7f4b",
    "treering, logged": "#7cc49c",
    "treering, unencrypted": "#4d4d4d",
    "xgboost": "#3b6fb6",
    "lightgbm": "#e0a030",
    "lightgbm-quantised": "#b5651d",
    "Open MPI": "#3b6fb6",
    "Gloo": "#e0a030",
}
TALLEST_BAR = 7  # or one very slow peer would flatten the rest


def grouped(rows: Iterable[Row], *keys: str) -> dict[tuple[Any, ...], list[Row]]:
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return groups


def training(rows: list[Row]) -> Figure:
    alone = [row for row in rows if row["workers"] == 1 and "failed" not in row]
    names = [name for (name,) in grouped(alone, "workload")]
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    axes = figure.subplots()
    for index, ((contender,), own) in enumerate(grouped(alone, "contender").items()):
        places = [names.index(row["workload"]) + 0.21 * (index - 1.5) for row in own]
        ratios = [row["ratio"] for row in own]
        heights = [min(ratio, TALLEST_BAR) for ratio in ratios]
        bars = axes.bar(places, heights, 0.2, label=contender, color=COLOURS[contender])
        labels = [f"↑\n{ratio:.0f}" if ratio > TALLEST_BAR else f"{ratio:.1f}" for ratio in ratios]
        axes.bar_label(bars, labels, fontsize=8)
    axes.set_ylim(0, TALLEST_BAR + 0.9)
    axes.set_xticks(range(len(names)), names)
    axes.set_ylabel("training time / treering's")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure


def lines(rows: list[Row], panels: tuple[str, ...], across: str) -> Figure:
    groups = grouped(rows, *panels)
    figure = Figure(figsize=(3.4 * len(groups), 3.2), layout="constrained")
    all_axes = figure.subplots(1, len(groups), sharey=True, squeeze=False)[0]
    for axes, (key, panel) in zip(all_axes, groups.items(), strict=True):
        for (contender,), own in grouped(panel, "contender").items():
            points = [row[across] for row in own], [row["seconds"] for row in own]
            axes.loglog(*points, "o-", label=contender, color=COLOURS[contender])
        axes.set_title(", ".join(f"{n}: {value}" for n, value in zip(panels, key, strict=True)))
        axes.set_xlabel(across)
        axes.legend(frameon=False)
    all_axes[0].set_ylabel("seconds")
    return figure


def phases(rows: list[Row]) -> Figure:
    groups = grouped(rows, "workload", "workers")
    figure = Figure(figsize=(2.6 * len(groups), 3), layout="constrained")
    all_axes = figure.subplots(1, len(groups), sharey=True, squeeze=False)[0]
    for axes, ((name, workers), own) in zip(all_axes, groups.items(), strict=True):
        names = [row["phase"] for row in own]
        axes.barh(names, [row["seconds"] for row in own], color=COLOURS["treering"])
        axes.plot([row["limit_seconds"] for row in own], names, "k|", markersize=16)
        axes.set_title(f"{name}, workers: {workers}")
        axes.set_xlabel("seconds; | is the limit")
    return figure


PLOTS: dict[str, Callable[[list[Row]], Figure]] = {
    "training": training,
    "allreduce": lambda rows: lines(rows, ("transport", "workers"), "bytes"),
    "scaling": lambda rows: lines(rows, ("scaling",), "workers"),
    "slow_link": lambda rows: lines(rows, ("workload", "scaling"), "workers"),
    "phases": phases,
}


def draw(suite: str, rows: list[Row], folder: Path) -> None:
    if suite in PLOTS and rows:
        PLOTS[suite](rows).savefig(folder / f"{suite}.png", dpi=110)
