"""What is measured, with the most important work first."""

from dataclasses import dataclass, replace
from typing import Literal

from worker import BINS

from .rows import Shape

# Treering keeps some GPU memory from one call to the next, and so does XGBoost with its pool.
XGBOOST_MODES = ("xgboost", "xgboost-pool")
GPU_TRAINERS = ("treering", *XGBOOST_MODES, "falcata", "bonsai")
FALCATA_MODES = ("falcata-quantised", "falcata-fp64")  # Plain "falcata" sums in fp32.
CPU_TRAINERS = ("treering", "hessboost", "xgboost", "lightgbm")
PREDICTORS = ("treering", *XGBOOST_MODES, "bonsai")  # Falcata needs cuML to predict on a GPU.
TRAINERS = tuple(dict.fromkeys([*GPU_TRAINERS, *FALCATA_MODES, *CPU_TRAINERS]))


@dataclass(frozen=True)
class Work:
    name: str
    shape: Shape
    share: float = 1  # of the time, relative to the other works
    trainers: tuple[str, ...] = GPU_TRAINERS
    cold: bool = False  # Each run has a fresh process, and its rows are on the host.
    cpu_threads: int = 0  # If above 0, the work runs on so many cores, and not on the GPU.
    max_bin: int = BINS
    leaves: int = 0  # If above 0, trees grow best leaf first, to any depth.
    column_share: float = 1  # that each tree samples
    auc_rows: int = 0  # The first so many rows are also a validation set, scored in each round.
    task: Literal["train", "predict", "shap"] = "train"
    model_rows: int = 0  # A model that is to predict is trained on the first so many rows.
    predicted_rows: int = 0
    checked_rows: int = 0  # The predictions for the first so many rows are compared with the CPU's.

    def tiny(self) -> "Work":
        """The same kind of work, at a size that the simulator finishes in a moment."""
        shape, rows = self.shape, 200
        small = replace(
            shape,
            rows=rows,
            features=min(shape.features, 100 if shape.ones_per_row else 10),
            rounds=2,
            depth=2,
            ones_per_row=min(shape.ones_per_row, 5),
            classes=min(shape.classes, 3),
            categorical=min(shape.categorical, 2),
            categories=shape.categories // 20,
            query_rows=min(shape.query_rows, 20),
        )
        return replace(
            self,
            shape=small,
            leaves=min(self.leaves, 4),
            auc_rows=min(self.auc_rows, rows // 2),
            model_rows=min(self.model_rows, rows),
            predicted_rows=min(self.predicted_rows, rows),
            checked_rows=min(self.checked_rows, rows // 2),
        )


def all_works(cores: int) -> list[Work]:
    tall = Shape(10_000_000, 28, rounds=100, depth=8)
    brief = replace(tall, rounds=30)
    predict = Work("prediction", tall, 0.5, PREDICTORS, task="predict", model_rows=1_000_000)
    works = [
        # Cold runs come first, while no other process holds the GPU open.
        Work("tall-cold", tall, share=4.5, cold=True),
        Work("tall-warm", tall, share=3, trainers=GPU_TRAINERS + FALCATA_MODES),
        Work("wide-deep", Shape(250_000, 2_000, rounds=15, depth=10), share=1.5),
        Work("sparse", Shape(2_000_000, 5_000, rounds=30, depth=8, ones_per_row=30), share=1.5),
        Work("classes", Shape(1_000_000, 50, rounds=30, depth=6, classes=10)),
        Work("ranking", Shape(2_000_000, 50, rounds=50, depth=6, query_rows=100)),
        Work("lossguide", brief, leaves=255),
        Work("categories", replace(tall, rows=4_000_000, rounds=50, categorical=8, categories=60)),
        Work("many-categories", replace(brief, rows=2_000_000, categorical=4, categories=2_000)),
        Work("sampled-columns", Shape(1_000_000, 500, rounds=50, depth=8), column_share=0.1),
        Work("auc", replace(tall, rounds=50), auc_rows=2_000_000),
        Work("small", Shape(10_000, 28, rounds=100, depth=6), share=0.5),
        Work("bins-1024", brief, max_bin=1024),
        replace(predict, predicted_rows=tall.rows, checked_rows=tall.rows),
        replace(predict, name="shap", task="shap", predicted_rows=100_000, checked_rows=2_000),
    ]
    for threads, rows in [(16, 10_000_000), (4, 1_000_000), (1, 250_000)]:
        if threads <= cores:
            shape, share = replace(brief, rows=rows), 1.5 if threads == 16 else 0.75
            works.append(Work(f"cpu-{threads}", shape, share, CPU_TRAINERS, cpu_threads=threads))
    return works
