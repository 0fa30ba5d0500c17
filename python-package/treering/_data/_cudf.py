"""Converts cuDF frames and series, column by column. Only category names go to the host."""

from typing import Any

from .._arrays._gpu import gpu_array, holds_numbers, is_cudf
from .._core import GpuArray
from ._frames import TYPE_OF_KIND, Column, Frame, category_names, column_names, wrong_type


def _column(series: Any, name: str) -> tuple[Column, GpuArray]:
    dtype, what = series.dtype, f"the column {name!r}"
    if dtype.name == "category":
        categories = category_names(series.cat.categories.to_pandas())
        return Column([], "c", categories, declared=True), gpu_array(series, what)
    if dtype.name.startswith("decimal"):
        return Column([], "float"), gpu_array(series.astype("float64"), what)
    if holds_numbers(series):
        return Column([], TYPE_OF_KIND[dtype.kind]), gpu_array(series, what)
    if series.null_count < len(series):
        raise wrong_type(name, dtype)
    nulls = gpu_array(series.isna(), what)
    return Column([], "float"), nulls.with_nulls(nulls)


def cudf_frame(data: Any) -> Frame | None:
    """Returns None if `data` is not from cuDF."""
    if not is_cudf(data):
        return None
    data = data.to_frame() if data.ndim == 1 else data
    names = column_names(data.columns)
    read = [_column(series, name) for name, (_, series) in zip(names, data.items(), strict=True)]
    return Frame(len(data), names, [c for c, _ in read], on_gpu=[array for _, array in read])
