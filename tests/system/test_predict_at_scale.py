"""`treering predict` to Parquet, and on several workers."""

import datetime as dt
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import kill_at, make_table, predict, refusal, save, train, treering

PREDICT = ["predict", "--model", "model.json"]


def test_kept_columns_keep_their_types_in_parquet_and_are_spelt_in_text():
    table = make_table(3)
    train("--data", save(table), "--rounds", 2)
    kept = {
        "id": pa.array([2**62 + 1, None, -3]),
        "name": pa.array(["=1+1", "a,b", None]).dictionary_encode(),
        "price": pa.array([Decimal("-0.05"), Decimal("12.00"), None]),
        "seen": pa.array(
            [dt.datetime(2024, 3, 9, 14, 5, 9, 250000), None, dt.datetime(1969, 1, 1)]
        ),
        "key": pa.array([uuid.UUID(int=255)] * 3),
    }
    Path("lake/year=2024").mkdir(parents=True)
    pq.write_table(pa.table(dict(table.items()) | kept), "lake/year=2024/0", row_group_size=2)
    keep = ["--data", "lake", "--keep", ",".join([*kept, "year"])]
    treering(*PREDICT, *keep, "--output", "out.parquet").finish()
    more = {"name": kept["name"].cast(pa.string()), "year": [2024] * 3}
    assert pq.read_table("out.parquet") == pa.table(kept | more | {"prediction": predict("lake")})
    lines = treering(*PREDICT, *keep).finish().stdout.splitlines()
    key = "00000000-0000-0000-0000-0000000000ff"
    assert [line.rpartition(",")[0] for line in lines] == [
        "id,name,price,seen,key,year",
        f"4611686018427387905,'=1+1,-0.05,2024-03-09 14:05:09.250,{key},2024",
        f',"a,b",12.00,,{key},2024',
        f"-3,,,1969-01-01,{key},2024",
    ]


def test_a_kept_column_gets_a_type_that_holds_every_files_values():
    table = make_table(1)
    train("--data", save(make_table(9)), "--rounds", 1)

    def kept(*ids, status=0):
        for i, values in enumerate(ids):
            Path(f"rows/day=2024-01-0{i + 1}").mkdir(parents=True, exist_ok=True)
            part = pl.from_pandas(table).with_columns(id=values)
            part.write_ipc(f"rows/day=2024-01-0{i + 1}/0")
        options = ["--data", "rows", "--keep", "id,day", "--output", "p.parquet", "--workers", 2]
        job = treering(*PREDICT, *options).finish(status)
        return job.stderr if status else pq.read_table("p.parquet")["id"].to_pylist()

    assert kept(pl.Series([1.5], dtype=pl.Float32), pl.Series([123456988.0])) == [1.5, 123456988]
    assert kept(pl.Series([1], dtype=pl.Int32), pl.Series([2**40])) == [1, 2**40]
    assert kept(pl.Series([None]), pl.Series([7])) == [None, 7]
    assert kept(pl.Series(["a"], dtype=pl.Categorical), pl.Series(["b"])) == ["a", "b"]
    assert pq.read_table("p.parquet")["day"][1].as_py() == dt.date(2024, 1, 2)
    for other in ("00199", 0.5, dt.date(2024, 1, 1)):
        assert "the column 'id' is" in kept(pl.Series([1]), pl.Series([other]), status=2)


def test_each_kind_of_result_has_its_columns_in_parquet():
    table = make_table(60, classes=3)
    table["label"] = table.label.map(dict(enumerate(["=a", "b", "c"])))
    train("--data", save(table), "--rounds", 2, "objective=multi:softprob")

    def written(*options):
        treering(*PREDICT, "--data", "train.csv", "--output", "p.parquet", *options).finish()
        return pd.read_parquet("p.parquet")

    scores = written()
    assert list(scores) == ["prediction_=a", "prediction_b", "prediction_c"]
    np.testing.assert_array_equal(scores, predict("train.csv"))
    assert list(written("--class").prediction) == [name[11:] for name in scores.idxmax(axis=1)]
    leaves = written("--leaf")
    assert set(leaves.dtypes) == {np.dtype(np.int32)}
    np.testing.assert_array_equal(leaves, predict("train.csv", "--leaf"))
    assert list(written("--keep", "town").town) == list(table.town)
    save(table[:0])
    assert written("--keep", "town", "--header").shape == (0, 4)


@pytest.mark.parametrize("data", ["rows.csv", "rows.parquet"])
@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_workers_write_what_one_process_does_also_after_a_kill(data, output):
    train("--data", save(make_table(300)), "--rounds", 3)
    table = make_table(2000, 1).assign(id=np.arange(2000))
    table.loc[[5, 1990], "town"] = "new town"
    save(table, "rows.csv")
    table.to_parquet("rows.parquet", row_group_size=900)
    command = [*PREDICT, "--data", data, "--keep", "id", "--output", output]
    read = pq.read_table if output.endswith(".parquet") else lambda path: Path(path).read_bytes()
    warning = treering(*command).finish().stderr
    assert "2 rows" in warning
    expected = read(output)
    for moment in ("1:0:pread:3", "2:0:send:22", "0:0:fsync:1"):
        Path(output).unlink()
        job = treering(*command, "--workers", 3, **kill_at(moment)).finish()
        assert "was killed" in job.stderr, moment
        assert warning.splitlines()[0].removeprefix("treering: ") in job.stderr
        assert read(output) == expected, moment


def test_a_bad_row_on_any_worker_leaves_the_old_output():
    table = make_table(300)
    train("--data", save(table), "--rounds", 1)
    save(table.astype({"size": object}).assign(size=[*table["size"][:-1], "large"]))
    Path("out.csv").write_text("old")
    command = [*PREDICT, "--data", "train.csv", "--workers", 2]
    assert refusal(*command, "--output", "out.csv").count("train.csv, line 301") == 1
    assert Path("out.csv").read_text() == "old"
    assert "add --output FILE" in refusal(*command)
    assert "add --output FILE" in refusal(*command, "--output", "/dev/stdout")
