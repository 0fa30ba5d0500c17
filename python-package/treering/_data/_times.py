"""Converts pandas' dates, times of day and durations to seconds, as the text reader does."""

import datetime as dt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays._host import Floats
from .._core import TimeKind

Times = tuple[Floats, TimeKind]

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.timezone.utc)
# The keys are what pandas' `infer_dtype` calls the contents of an object column.
_KIND_OF_OBJECTS = {
    "date": TimeKind.DATE,
    "datetime": TimeKind.DATE,
    "time": TimeKind.CLOCK,
    "timedelta": TimeKind.CLOCK,
}


def _from_numpy(values: NDArray[Any]) -> Times:
    dates = values.dtype.kind == "M"
    spans = values - np.datetime64(0, "s") if dates else values
    seconds: Floats = (spans / np.timedelta64(1, "s")).astype(np.float32)
    return seconds, TimeKind.DATE if dates else TimeKind.CLOCK


def _seconds_of(value: dt.date | dt.time | dt.timedelta) -> float:
    if isinstance(value, dt.timedelta):
        return value.total_seconds()
    if isinstance(value, dt.time):
        moment = dt.datetime.combine(_EPOCH, value)
    elif isinstance(value, dt.datetime):
        moment = value
    else:
        moment = dt.datetime.combine(value, dt.time())
    return (moment if moment.tzinfo else moment.replace(tzinfo=_EPOCH.tzinfo)).timestamp()


def pandas_times(series: Any) -> Times | None:
    """Returns None if the column does not hold dates, times or durations."""
    import pandas as pd

    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.start_time
    elif isinstance(series.dtype, pd.DatetimeTZDtype):
        series = series.dt.tz_convert(None)
    if series.dtype.kind in "Mm":
        return _from_numpy(series.to_numpy())
    present = series.notna().to_numpy()
    objects = series[present]
    kind = _KIND_OF_OBJECTS.get(pd.api.types.infer_dtype(objects))
    if kind is None:
        return None
    seconds = np.full(len(series), np.nan, np.float32)
    seconds[present] = [_seconds_of(value) for value in objects]
    return seconds, kind
