"""Cuts a DMatrix into folds.

Folds are chosen among the rows of all workers, numbered in rank order, and each worker then takes
its own in that order. So neither a fold's rows nor their numbers in it depend on the sharding.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _membership, collective
from ..collective import _gather_objects
from ..matrix import DMatrix

Indices = NDArray[np.integer[Any]]


class AllRows:
    """All workers' rows, as one of them sees them. Making it is collective."""

    def __init__(self, data: DMatrix) -> None:
        self._data = data
        counts, groups = zip(*_gather_objects((data.num_row(), data.get_group())), strict=True)
        self.count: int = sum(counts)
        self._first: int = sum(counts[: _membership.seat().rank])
        self.query_sizes: Indices = np.concatenate(groups).astype(np.int64)
        self.has_queries = len(self.query_sizes) > 0
        if self.has_queries and self.query_sizes.sum() != self.count:
            raise ValueError("only some workers' rows have queries; give qid or group on all")
        self._refuse_cut_queries(data)

    @staticmethod
    def _refuse_cut_queries(data: DMatrix) -> None:
        ends = [ids for ids in _gather_objects(data._table.outer_queries) if ids]
        for before, after in pairwise(ends):
            if before[-1] == after[0]:
                raise ValueError(
                    f"the query {after[0]} is cut between workers; give each query to one worker"
                )

    def labels(self) -> NDArray[Any]:
        """Collective. Returns all workers' labels, or zeros if none are set (survival data)."""
        rows, mine = self._data.num_row(), self._data.get_label()
        mine = mine.reshape(rows, -1) if mine.size else np.zeros((rows, 1), np.float32)
        labels = np.concatenate([part for part in _gather_objects(mine) if len(part)])
        return labels[:, 0] if labels.shape[1] == 1 else labels

    def queries(self) -> Indices:
        """Each row's query."""
        return np.repeat(np.arange(len(self.query_sizes)), self.query_sizes)

    def take(self, rows: Indices) -> DMatrix:
        """This worker's part of `rows`."""
        own = rows[(rows >= self._first) & (rows < self._first + self._data.num_row())]
        return self._data.slice(own - self._first, allow_groups=self.has_queries)


def _even_folds(rows: AllRows, nfold: int, shuffle: bool, seed: int) -> Iterator[tuple[Any, Any]]:
    count, unit = (len(rows.query_sizes), "queries") if rows.has_queries else (rows.count, "rows")
    if not 2 <= nfold <= count:
        raise ValueError(f"nfold must be from 2 to the number of {unit}, {count}, but is {nfold}")
    # The old generator is frozen, and gives the folds that XGBoost has for this seed.
    order = np.random.RandomState(seed).permutation(count) if shuffle else np.arange(count)
    for part in np.array_split(order, nfold):
        held = np.zeros(count, dtype=bool)
        held[part] = True
        if rows.has_queries:
            held = np.repeat(held, rows.query_sizes)
        yield ~held, held


def _stratified_splitter(rows: AllRows, nfold: int, seed: int) -> Any:
    if rows.has_queries:
        raise ValueError("stratified folds would cut queries apart; leave stratified out")
    try:
        from sklearn.model_selection import StratifiedKFold
    except ModuleNotFoundError as error:
        raise ImportError("stratified folds need scikit-learn: pip install scikit-learn") from error
    return StratifiedKFold(nfold, shuffle=True, random_state=seed)


def _split_with(splitter: Any, rows: AllRows) -> Iterable[tuple[Any, Any]]:
    labels = rows.labels()
    groups = {"groups": rows.queries()} if rows.has_queries else {}
    if not collective.is_distributed():
        return list(splitter.split(labels, labels, **groups))
    # A splitter without a seed would choose differently on each worker.
    is_first = _membership.seat().rank == 0
    chosen = list(splitter.split(labels, labels, **groups)) if is_first else []
    return collective.broadcast(chosen, 0)


def _checked(chosen: Any, rows: AllRows, name: str) -> Indices:
    indices = np.asarray(chosen)
    if indices.dtype == bool and indices.shape == (rows.count,):
        indices = np.flatnonzero(indices)
    if indices.size == 0:
        raise ValueError(f"{name} has no rows")
    if indices.ndim != 1 or indices.dtype.kind not in "iu":
        raise ValueError(f"{name} must be a list of row numbers, or a mask of {rows.count} rows")
    indices = indices.astype(np.int64)
    if indices.min() < 0 or indices.max() >= rows.count:
        raise ValueError(f"{name} has row numbers outside 0 to {rows.count - 1}")
    if rows.has_queries:
        taken = np.bincount(rows.queries()[indices], minlength=len(rows.query_sizes))
        if np.bincount(indices).max() > 1 or ((taken > 0) & (taken != rows.query_sizes)).any():
            raise ValueError(
                f"{name} must have each query whole and once, or not at all; use GroupKFold, or "
                "leave folds out"
            )
    return indices


def make_folds(
    data: DMatrix, nfold: int, folds: Any, stratified: bool, shuffle: bool, seed: int
) -> list[tuple[DMatrix, DMatrix]]:
    """This worker's training and test rows in each fold. Collective."""
    rows = AllRows(data)
    if folds is None and stratified:
        folds = _stratified_splitter(rows, nfold, seed)
    if folds is None:
        folds = _even_folds(rows, nfold, shuffle, seed)
    elif hasattr(folds, "split"):
        folds = _split_with(folds, rows)
    elif not isinstance(folds, Iterable):
        raise TypeError(
            "folds must be a scikit-learn splitter or pairs of row numbers; for a count, use nfold"
        )
    made = []
    for index, (train, test) in enumerate(folds):
        train = np.sort(_checked(train, rows, f"the training set of fold {index}"))
        test = _checked(test, rows, f"the test set of fold {index}")
        # Where it can, a test set keeps the given order: callbacks match its predictions to it.
        if rows.has_queries or collective.is_distributed():
            test = np.sort(test)
        made.append((rows.take(train), rows.take(test)))
    if not made:
        raise ValueError("folds is empty; a generator can be used only once")
    return made
