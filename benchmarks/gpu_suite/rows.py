"""Synthetic rows. Threads make them once, and every trainer's process reads the same files."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from workloads import TEST_ROWS, Labels, Matrix, Workload, logloss

CHUNK_CELLS = 2_000_000  # Each chunk has its own seed, so the rows do not depend on the threads.
TRAINING_SEEDS = 1000  # The first chunk's seed. Lower seeds belong to the truth and the test rows.
GRADE_EDGES = (0, 1, 2, 3)  # These divide a ranking's scores into five grades of relevance.
NDCG_POSITIONS = 10


@dataclass(frozen=True)
class Shape(Workload):
    """A workload that may also have categories or queries."""

    categories: int = 0  # in each categorical feature
    query_rows: int = 0  # If above 0, the labels are grades, and each query has this many rows.

    def _dense(self, rows: int, rng: np.random.Generator) -> Matrix:
        x = super()._dense(rows, rng)
        if self.categorical:
            draws = rng.random((rows, self.categorical))
            x[:, -self.categorical :] = np.floor(self.categories * draws**2)
        return x

    def _score(self, x: Matrix, truth: np.random.Generator) -> Any:
        if not self.categorical:
            return super()._score(x, truth)
        numeric = self.features - self.categorical
        score = replace(self, features=numeric, categorical=0)._score(x[:, :numeric], truth)
        for codes in x[:, numeric:].T.astype(np.int64):
            score += 0.4 * truth.standard_normal(self.categories)[codes]
        return score

    def _labels(self, x: Matrix, rng: np.random.Generator) -> Any:
        if not self.query_rows:
            return super()._labels(x, rng)
        noise = rng.logistic(size=len(x))
        return np.digitize(self._score(x, np.random.default_rng(0)) + noise, GRADE_EDGES)

    def folder_in(self, scratch: Path) -> Path:
        """Shapes that differ only in their trees share a folder."""
        sizes = [self.rows, self.features, self.ones_per_row, self.classes]
        sizes += [self.categorical, self.categories, self.query_rows]
        return scratch / "-".join(map(str, sizes))

    def write(self, scratch: Path) -> None:
        folder = self.folder_in(scratch)
        if folder.exists():
            return
        folder.mkdir()
        step = CHUNK_CELLS // (self.ones_per_row or self.features)

        def make_chunk(start: int) -> tuple[Matrix, Labels]:
            rows = min(step, self.rows - start)
            x, labels = self._generate(rows, seed=TRAINING_SEEDS + start // step)
            if self.ones_per_row:
                return x, labels
            with (folder / "values").open("r+b") as file:
                file.seek(start * self.features * x.itemsize)
                file.write(x.data)
            return None, labels

        (folder / "values").touch()
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            test = pool.submit(self._generate, self._test_row_count(), seed=2)
            chunks = list(pool.map(make_chunk, range(0, self.rows, step)))
        np.save(folder / "labels.npy", np.concatenate([labels for _, labels in chunks]))
        test_x, test_labels = test.result()
        np.save(folder / "test-labels.npy", test_labels)
        if self.ones_per_row:
            whole = scipy.sparse.vstack([x for x, _ in chunks], format="csr")
            scipy.sparse.save_npz(folder / "values.npz", whole, compressed=False)
            scipy.sparse.save_npz(folder / "test-values.npz", test_x, compressed=False)
        else:
            np.save(folder / "test-values.npy", test_x)

    def _test_row_count(self) -> int:
        rows = min(TEST_ROWS, self.rows, 10 * CHUNK_CELLS // (self.ones_per_row or self.features))
        return rows - rows % (self.query_rows or 1)

    def read(self, scratch: Path) -> tuple[Matrix, Labels]:
        """Dense values are mapped from their file, and not copied."""
        folder = self.folder_in(scratch)
        labels = np.load(folder / "labels.npy")
        if self.ones_per_row:
            return scipy.sparse.load_npz(folder / "values.npz"), labels
        values = np.memmap(folder / "values", np.float32, "r", shape=(self.rows, self.features))
        return np.asarray(values), labels

    def read_test(self, scratch: Path) -> tuple[Matrix, Labels]:
        folder = self.folder_in(scratch)
        labels = np.load(folder / "test-labels.npy")
        if self.ones_per_row:
            return scipy.sparse.load_npz(folder / "test-values.npz"), labels
        return np.load(folder / "test-values.npy"), labels

    def quality(self, labels: Labels, predictions: Labels) -> dict[str, float]:
        if not self.query_rows:
            return {"logloss": logloss(labels, predictions)}
        gains = (2.0**labels - 1).reshape(-1, self.query_rows)
        order = np.argsort(-predictions.reshape(gains.shape), kind="stable")
        discounts = 1 / np.log2(np.arange(NDCG_POSITIONS) + 2)
        found = np.take_along_axis(gains, order, axis=1)[:, :NDCG_POSITIONS] @ discounts
        ideal = -np.sort(-gains)[:, :NDCG_POSITIONS] @ discounts
        return {f"ndcg@{NDCG_POSITIONS}": float(np.mean(found[ideal > 0] / ideal[ideal > 0]))}
