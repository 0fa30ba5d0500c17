"""Whole numbers that float32 merges are reported once, though no partition has both."""

import dask.dataframe as dd
import pandas as pd
import pytest
import treering.dask as dxgb
from dask_clusters import local_client


def test_the_client_is_warned_once():
    table = pd.DataFrame({"day": [20240103] * 20 + [20240104] * 20, "label": range(40)})
    rows = dd.from_pandas(table, npartitions=2)
    with local_client() as client, pytest.warns(UserWarning, match="the column 'day',") as caught:
        dxgb.train(client, {}, dxgb.DaskDMatrix(client, rows[["day"]], rows.label), 1)
    assert sum("float32" in str(warning.message) for warning in caught) == 1
