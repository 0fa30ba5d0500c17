"""The categories that a model was trained with."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .. import _core
from ._column_order import reordered_types


class Categories:
    """Each feature's categories, in the order of their codes.

    It may be given to `DMatrix` as `feature_types`, as XGBoost asks for when training goes on with
    other categories. Here that is not needed, since categories always go by name.
    """

    def __init__(self, model: _core.Model) -> None:
        self._names = model.feature_names or [str(index) for index in range(model.features)]
        self._types = model.feature_types or ["float"] * model.features
        self._values = [
            [int(name) if integers else name.decode(errors="replace") for name in names]
            for names, integers in model.categories
        ]

    def __iter__(self) -> Iterator[str]:
        return iter(self._types)

    def _types_for(self, columns: Sequence[str]) -> Iterable[str]:
        return reordered_types(self._types, self._names, columns) or ()

    def empty(self) -> bool:
        """Whether no feature has named categories."""
        return not any(self._values)

    def to_arrow(self) -> list[tuple[str, Any]]:
        """Each feature's name with an Arrow array of its categories, or with None."""
        import pyarrow as pa

        arrays = (pa.array(values) if values else None for values in self._values)
        return list(zip(self._names, arrays, strict=True))
