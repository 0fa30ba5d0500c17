"""Synthetic workloads, stored as raw arrays so that every trainer reads the same numbers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

Matrix = Any  # a NumPy array or a SciPy CSR matrix
Labels = NDArray[np.float32]


@dataclass(frozen=True)
class Workload:
    rows: int
    features: int
    rounds: int
    depth: int
    ones_per_row: int = 0  # sparse if above 0

    def generate(self, rows: int, seed: int) -> tuple[Matrix, Labels]:
        """Rows from one fixed distribution, with interactions and label noise."""
        truth = np.random.default_rng(0)
        rng = np.random.default_rng(seed)
        x: Matrix
        if self.ones_per_row:
            # Low indices are common and high ones rare, as words are.
            columns = (self.features * rng.random(rows * self.ones_per_row) ** 2).astype(np.int32)
            offsets = np.arange(rows + 1) * self.ones_per_row
            ones = np.ones(len(columns), np.float32)
            x = scipy.sparse.csr_matrix((ones, columns, offsets), (rows, self.features))
            x.sum_duplicates()
            x.data[:] = 1
            score = 0.5 * (x @ truth.standard_normal(self.features))
        else:
            x = rng.standard_normal((rows, self.features), np.float32)
            score = x @ (truth.standard_normal(self.features) / np.sqrt(self.features))
            for a, b, c in truth.integers(0, min(self.features, 28), (6, 3)):
                score += 0.5 * np.sin(2 * x[:, a]) + 0.4 * x[:, b] * x[:, c]
        return x, (score + rng.logistic(size=rows) > 0).astype(np.float32)

    def save(self, folder: Path) -> None:
        x, labels = self.generate(self.rows, seed=1)
        labels.tofile(folder / "labels")
        if self.ones_per_row:
            x.data.tofile(folder / "values")
            x.indptr.astype(np.uint64).tofile(folder / "offsets")
            x.indices.astype(np.uint32).tofile(folder / "features")
        else:
            x.tofile(folder / "values")

    def load(self, folder: Path) -> tuple[Matrix, Labels]:
        labels = np.fromfile(folder / "labels", np.float32)
        values = np.fromfile(folder / "values", np.float32)
        if not self.ones_per_row:
            return values.reshape(-1, self.features), labels
        features = np.fromfile(folder / "features", np.int32)
        offsets = np.fromfile(folder / "offsets", np.int64)
        shape = (len(labels), self.features)
        return scipy.sparse.csr_matrix((values, features, offsets), shape), labels


def logloss(labels: Labels, predictions: Labels) -> float:
    p = predictions.astype(np.float64)
    return float(-np.log(np.where(labels == 1, p, 1 - p)).mean())


WORKLOADS = {
    "tall": Workload(900_000, 28, rounds=100, depth=8),
    "wide": Workload(90_000, 500, rounds=30, depth=6),
    "sparse": Workload(270_000, 5_000, rounds=50, depth=8, ones_per_row=30),
}
