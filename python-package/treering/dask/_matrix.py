"""Rows that lie on a cluster's workers."""

import asyncio
from collections.abc import Callable, Generator, Iterable
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

from distributed import Client, Future

from .._core import InputError
from .._data import _info
from .._data._batches import refuse_feature_weights
from .._data._column_order import names_of_columns
from .._data._inputs import missing_value
from .._data._model_categories import Categories
from ..matrix import chosen_max_bin
from ._calls import call, client_or_default
from ._collections import Blocks, check_collection, columns_of, gather, start_blocks
from ._parts import Reading, Summary, make_part, summary_of, with_vectors
from ._queries import with_whole_queries

Self = TypeVar("Self", bound="DaskDMatrix")


def checked_fields(**given: Any) -> dict[str, Any]:
    """Returns the fields that are not None, and checks that they are Dask collections."""
    if given.pop("group") is not None:
        raise InputError("group is not supported on Dask; give each row's query as qid")
    fields = {name: values for name, values in given.items() if values is not None}
    for name in ("data", *fields):
        check_collection(given[name], name)
    return fields


class DaskDMatrix:
    """Rows of features with their labels, which are computed now and stay on the workers.

    With an asynchronous client, await it. The arguments are those of `DMatrix`, but for these:

    Args:
        client: None for the default one.
        data: A Dask array or DataFrame.
        label: A Dask collection with its rows in the same order, as are all other values for rows.
        weight: For each row. Under ranking, the rows of a query must weigh the same.
        qid: Each row's query. A query's rows must be together, but may span partitions.
        group: Not supported; give `qid`.
    """

    _max_bin: int | None = None
    _loading: asyncio.Future[None] | None = None

    def __init__(
        self,
        client: Client | None,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Iterable[str] | None = None,
        feature_types: Iterable[str] | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
    ) -> None:
        client = client_or_default(client)
        refuse_feature_weights(feature_weights)
        fields = checked_fields(
            data=data,
            label=label,
            weight=weight,
            base_margin=base_margin,
            group=group,
            qid=qid,
            label_lower_bound=label_lower_bound,
            label_upper_bound=label_upper_bound,
        )
        self._describe(data, missing, enable_categorical, feature_names, feature_types)

        async def load() -> None:
            await self._load(client, await start_blocks(client, fields))

        if (loading := call(client, load)) is not None:
            self._loading = asyncio.ensure_future(loading)

    def _describe(
        self,
        data: Any,
        missing: float | None,
        enable_categorical: bool,
        feature_names: Iterable[str] | None,
        feature_types: Iterable[str] | None,
    ) -> None:
        self._columns = columns_of(data)
        self.missing = missing_value(missing)
        self.enable_categorical = enable_categorical
        self.feature_names = None if feature_names is None else _info.checked_names(feature_names)
        if isinstance(feature_types, Categories):
            feature_types = feature_types._types_for(self.feature_names or names_of_columns(data))
        self.feature_types = (
            None if feature_types is None else _info.checked_types(feature_types, self._columns)
        )
        self._parts: list[Future[Any]] = []
        self._summaries: list[Summary] = []

    async def _load(
        self, client: Client, blocks: Blocks, number_labels: Callable[[Any], Any] | None = None
    ) -> None:
        reading = Reading(
            self.missing, self.enable_categorical, self.feature_names, self.feature_types
        )
        numbers, name = range(len(blocks["data"])), f"treering-part-{uuid4().hex}"
        parts = client.map(
            partial(make_part, reading, list(blocks), number_labels),
            numbers,
            *blocks.values(),
            key=[(name, number) for number in numbers],
        )
        has_queries = "qid" in blocks
        blocks.clear()  # Dask may drop each as soon as its part is made
        summaries = await gather(client, client.map(summary_of, parts))
        from_vectors = frozenset[str]().union(*(summary.from_vectors for summary in summaries))
        differ = any(own.rows > 0 and own.from_vectors != from_vectors for own in summaries)
        if differ or (from_vectors and has_queries):  # moving a query may leave only nulls
            keys = [(f"{name}-vectors", number) for number in numbers]
            parts = client.map(partial(with_vectors, from_vectors=from_vectors), parts, key=keys)
            summaries = await gather(client, client.map(summary_of, parts))
        if has_queries:
            parts, summaries = await with_whole_queries(client, parts, summaries)
        self._parts, self._summaries = parts, summaries
        # A column of vectors is several features.
        self._columns = max([self._columns, *(summary.features for summary in summaries)])

    async def _loaded(self: Self) -> Self:
        if self._loading is not None:
            await self._loading
            self._loading = None
        return self

    def __await__(self: Self) -> Generator[Any, None, Self]:
        return self._loaded().__await__()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.num_row()} rows and {self.num_col()} columns>"

    def num_row(self) -> int:
        """The number of rows on all workers."""
        return sum(summary.rows for summary in self._summaries)

    def num_col(self) -> int:
        """The number of features."""
        return self._columns


class DaskQuantileDMatrix(DaskDMatrix):
    """A `DaskDMatrix` with a number of bins of its own. See `QuantileDMatrix`."""

    def __init__(
        self,
        client: Client | None,
        data: Any,
        label: Any = None,
        *,
        max_bin: int | None = None,
        ref: DaskDMatrix | None = None,
        max_quantile_batches: int | None = None,
        **arguments: Any,
    ) -> None:
        self.max_bin, self._max_bin = max_bin, chosen_max_bin(max_bin, ref, DaskDMatrix)
        super().__init__(client, data, label, **arguments)
