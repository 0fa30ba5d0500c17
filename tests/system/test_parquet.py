"""Parquet and Arrow IPC files mean what the same rows mean in a CSV file."""

import datetime as dt
import json
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import TREERING, Process, kill_at, make_table, predict, refusal, save, train
from pyarrow import feather

FEW = ["--rounds", 3, "subsample=0.8"]


def model_of(path, *options, **variables):
    return train("--data", path, *FEW, *options, **variables).model


def features():
    return json.loads(Path("model.json").read_text())["learner"]["feature_names"]


def write(columns, path="t.parquet", **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def rich_table(rows, seed=0):
    rng = np.random.default_rng(seed)
    table = make_table(rows, seed)
    days = pd.to_timedelta((table.label * 40).round(), unit="D")
    return table.assign(
        seen=pd.Timestamp("2024-01-01") + days + pd.to_timedelta(rng.integers(0, 999, rows), "s"),
        flag=table.label + rng.standard_normal(rows) > 0,
        mass=rng.random(rows).round(2),
        query=np.sort(rng.integers(0, rows // 20, rows)),
    )


def as_ipc_stream(table, path, rows):
    batches = pa.Table.from_pandas(table, preserve_index=False)
    with pa.ipc.new_stream(path, batches.schema) as writer:
        writer.write_table(batches, rows)


WRITERS = [
    lambda table, path, rows: table.to_parquet(path, row_group_size=rows),
    lambda table, path, rows: table.to_parquet(
        path, row_group_size=rows, use_dictionary=False, use_deprecated_int96_timestamps=True
    ),
    lambda table, path, rows: pl.from_pandas(table).write_parquet(path, row_group_size=rows),
    lambda table, path, rows: feather.write_feather(table, path, chunksize=rows),
    lambda table, path, rows: pl.from_pandas(table).write_ipc(path),
    as_ipc_stream,
]


@pytest.mark.parametrize("seed", range(12))
def test_any_writer_files_workers_and_kills_give_the_model_of_the_csv(seed):
    rng = np.random.default_rng(seed)
    table = rich_table(int(rng.choice([300, 3000])), seed)
    options = ["--weight", "mass", "--categorical", "count", "--ignore", "query"]
    if seed % 3 == 1:
        table["label"] = pd.qcut(table.label, 3, labels=False)
        options = ["--group", "query", "--base-margin", "mass", "objective=rank:ndcg"]
    elif seed % 3 == 2:
        table["label"] = pd.qcut(table.label, 3, labels=["low", "mid", "top"]).astype(str)
        options = ["--missing", "town 3,7", "objective=multi:softprob"]
    expected = model_of(save(table), *options)
    scoring = options[2:4] if seed % 3 == 1 else []
    scores = predict("train.csv", *scoring)

    Path("rows").mkdir()
    edges = [0, *np.sort(rng.integers(0, len(table), rng.integers(0, 4))), len(table)]
    for i in range(len(edges) - 1):
        part = table[edges[i] : edges[i + 1]].reset_index(drop=True)
        part = part[rng.permutation(part.columns)] if i > 0 else part
        WRITERS[seed // 2](part, f"rows/{i}", int(rng.choice([17, 700, 10**6])))
    workers = int(rng.integers(2, 5))
    kill = kill_at(f"{rng.integers(workers)}:0:send:{rng.integers(1, 80)}")
    assert model_of("rows", *options, "--workers", workers, **kill) == expected
    np.testing.assert_array_equal(predict("rows", *scoring), scores)


def test_threads_and_workers_share_one_long_row_group():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, 9, (9000, 300)), columns=[f"x{i}" for i in range(300)])
    table = table.assign(label=table.x1 + table.x299, word=rng.choice(["a", "b"], 9000))
    table.to_parquet("t.parquet")
    expected = model_of(save(table))
    assert model_of("t.parquet", "nthread=4") == expected
    assert model_of("t.parquet", "--workers", 3) == expected


def test_every_type_is_its_text():
    numbers = np.arange(60) % 7
    moments = [dt.datetime(1969, 12, 30) + dt.timedelta(hours=30 * int(n)) for n in numbers]
    clocks = [dt.time(int(n), 30) for n in numbers]
    prices = [Decimal(int(n) - 3) / 4 for n in numbers]
    columns = {str(kind): pa.array(numbers, kind) for kind in (pa.int8(), pa.uint64())}
    columns |= {
        "half": pa.array(numbers.astype(np.float16) / 4),
        "decimal": pa.array(prices, pa.decimal128(9, 2)),
        "wide decimal": pa.array(prices, pa.decimal256(70, 40)),
        "day": pa.array([moment.date() for moment in moments]),
        "zoned": pa.array(moments, pa.timestamp("ms", "Asia/Tokyo")),
        "nanoseconds": pa.array(moments, pa.timestamp("ns")),
        "clock": pa.array(clocks, pa.time32("ms")),
        "fine clock": pa.array(clocks, pa.time64("us")),
        "long text": pa.array([f"a rather long word {n}" for n in numbers], pa.large_string()),
        "bytes": pa.array([b"w%d" % n for n in numbers]),
    }
    for name, column in columns.items():
        values = [None if i % 11 == 0 else value for i, value in enumerate(column.to_pylist())]
        texts = [value.decode() if name == "bytes" and value else value for value in values]
        mask = pa.array([value is None for value in values])
        write({"x": pa.compute.if_else(mask, None, column), "label": numbers})
        save(pd.DataFrame({"x": pd.Series(texts, dtype=object), "label": numbers}))
        assert model_of("t.parquet") == model_of("train.csv"), name


def test_text_is_categorical_whatever_it_looks_like():
    words = ["007", "7", "NA", " padded", "2024-01-01", None]
    write({"code": words * 20, "label": [0, 1, 2, 3, 4, 5] * 20})
    train("--data", "t.parquet", "--rounds", 30, "eta=1")
    np.testing.assert_allclose(predict("t.parquet")[:6], range(6), atol=0.01)


def test_folders_are_columns():
    table = make_table(300).assign(year=np.repeat([2023, 2024, 2025], 100))
    table.insert(0, "row", table.index)
    table["place"] = np.tile(np.repeat(["a/b c", "é"], 50), 3)
    table.loc[250:, "place"] = None
    pq.write_to_dataset(pa.table(dict(table.items())), "run=1/lake", ["year", "place"])
    parts = sorted(Path("run=1").rglob("*.parquet"))
    table = table.loc[pd.concat(map(pd.read_parquet, parts))["row"]]
    expected = model_of(save(table))
    assert model_of("run=1/lake", "--workers", 2) == expected
    assert model_of("run=1/lake/year=*/*/*.parquet") == expected
    scores = predict("train.csv")
    np.testing.assert_array_equal(predict("run=1/lake/year=2024"), scores[100:200])
    model_of("run=1/lake/year=2024")
    assert features()[-2:] == ["town", "place"]


def test_a_delta_table_is_refused():
    write({"x": [1, 2], "label": [0, 1]}, "table/0.parquet")
    Path("table/_delta_log").mkdir()
    Path("table/_delta_log/0.json").write_text("{}")
    assert "is a Delta table" in refusal("train", "--data", "table")
    model_of("table/*")


def test_many_files_are_opened_again_for_their_rows():
    table = make_table(200)
    for i in range(40):
        write(dict(table[5 * i : 5 * i + 5].items()), f"rows/{i:02}", row_group_size=2)
    assert model_of("rows", "--workers", 2) == model_of(save(table))


def test_an_index_is_no_feature():
    table = make_table(100)
    expected = model_of(save(table))
    Path("rows").mkdir()
    table[:50].to_parquet("rows/0")
    table[50:].set_axis(np.arange(50)[::-1] ** 2).to_parquet("rows/1")
    table.rename_axis("id").to_parquet("t.parquet", index=True)
    assert model_of("rows") == model_of("t.parquet") == expected


def spark_vector(row):
    if row.all():
        return {"type": 1, "size": None, "indices": None, "values": row}
    (indices,) = row.nonzero()
    return {"type": 0, "size": len(row), "indices": indices, "values": row[indices]}


SPARK_VECTOR = pa.struct(
    {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
)


@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.list_(pa.int16(), 3), SPARK_VECTOR])
def test_a_vector_is_a_column_for_each_item(kind):
    items = np.random.default_rng(0).integers(0, 4, (1200, 3))
    table = pd.DataFrame(items, columns=["v_0", "v_1", "v_2"]).assign(label=items @ [1, 2, 4])
    rows = [spark_vector(row) if kind == SPARK_VECTOR else row.tolist() for row in items]
    if not pa.types.is_fixed_size_list(kind):
        rows[:300] = [None] * 300
        table.loc[:299, ["v_0", "v_1", "v_2"]] = np.nan
    write({"v": pa.array(rows, kind), "label": table.label}, row_group_size=280)
    assert model_of("t.parquet", "--workers", 2) == model_of(save(table))
    np.testing.assert_array_equal(predict("t.parquet"), predict("train.csv"))
    vector_labels = model_of("t.parquet", "--label", "label", "--valid", "t.parquet")
    assert vector_labels == model_of("train.csv")


def test_a_vector_may_be_the_labels():
    table = make_table(100)[["size", "count", "label"]]
    write({"size": table["size"], "y": table[["count", "label"]].to_numpy().tolist()})
    assert model_of("t.parquet", "--label", "y") == model_of(save(table), "--label", "count,label")


X, Y = [1.0, 2.0, 3.0], [0, 1, 1]


@pytest.mark.parametrize(
    ("column", "said"),
    [
        ([{"a": 1}] * 3, "the column 'odd' of t.parquet has structs"),
        ([["a"]] * 3, "has lists of other things than numbers"),
        ([[], [1.0], [2.0]], "lists of which the first is empty"),
        ([[1], [1], [1, 2]], "t.parquet, row 3, column 'odd': the vector has 2 numbers"),
        ([b"a", b"\xff", b"c"], "row 2, column 'odd': '\\xff' is bytes"),
        ([uuid.uuid4() for _ in X], "has bytes of a fixed length"),
    ],
)
def test_a_column_that_cannot_be_learnt_from_is_named_and_can_be_ignored(column, said):
    write({"x": X, "odd": column, "label": Y})
    message = refusal("train", "--data", "t.parquet")
    assert said in message
    assert "--ignore" in message
    model_of("t.parquet", "--ignore", "odd")
    assert len(predict("t.parquet")) == 3


@pytest.mark.parametrize(
    ("columns", "options", "said"),
    [
        ({"label": [0, None, 1]}, [], "row 2, column 'label': the label is missing"),
        ({"label": [0, 1, 2]}, ["objective=binary:logistic"], "row 3, column 'label'"),
        ({"label": ["a", "b", "a"]}, [], "row 1, column 'label': the label is 'a'"),
        ({"x": [1.0, 1e300, 2.0]}, [], "row 2, column 'x': 1e+300 is not finite"),
        ({"w": [1, -1, 1]}, ["--weight", "w"], "row 2, column 'w': the weight is '-1'"),
        ({"q": [1, 2, 1]}, ["--group", "q", "objective=rank:ndcg"], "row 3: the query '1' has"),
        ({}, ["--ignore", "y"], "t.parquet has no such column"),
    ],
)
def test_a_bad_value_is_refused_with_its_row(columns, options, said):
    write({"x": X, "label": Y} | columns)
    assert said in refusal("train", "--data", "t.parquet", *options)


def test_files_must_fit_together():
    write({"x": X, "label": Y}, "rows/0")
    write({"x": pa.array([None] * 3), "label": Y}, "rows/1")
    write({"x": pa.array([4, 5, 6], pa.int8()), "label": Y}, "rows/2")
    Path("rows/3").touch()
    model_of("rows", "--workers", 2)
    write({"x": ["a", "b", "c"], "label": Y}, "rows/3")
    said = refusal("train", "--data", "rows", "--workers", 2)
    assert "the column 'x' has numbers in some files of rows, and text" in said
    assert "'a' is text, but in training" in refusal(
        "predict", "--model", "model.json", "--data", "rows"
    )
    write({"label": Y}, "rows/3")
    assert "rows/3 lacks the column 'x'" in refusal("train", "--data", "rows")
    Path("rows/3").write_text("x,label\n1,2\n3,4\n")
    assert "cannot read rows/3 as Parquet" in refusal("train", "--data", "rows")


def test_a_damaged_page_is_refused():
    table = make_table(2000)[["size", "label"]]
    table.to_parquet("t.parquet", compression=None, write_page_checksum=True)
    content = bytearray(Path("t.parquet").read_bytes())
    content[3000] ^= 1
    Path("t.parquet").write_bytes(content)
    assert "cannot read t.parquet as Parquet" in refusal("train", "--data", "t.parquet")


def test_a_text_file_may_start_like_parquet():
    Path("t.csv").write_text("PAR1,label\n1,2\n3,4\n")
    model_of("t.csv")
    assert features() == ["PAR1"]


def test_a_model_of_one_format_is_validated_and_continued_on_the_other():
    table = rich_table(400)
    table.to_parquet("t.parquet")
    alike = train("--data", save(table), "--valid", "train.csv", "--rounds", 4)
    mixed = train("--data", "train.csv", "--valid", "t.parquet", "--rounds", 4)
    assert mixed.stdout == alike.stdout
    train("--data", "train.csv", "--rounds", 2)
    Path("model.json").rename("half.json")
    rest = train("--data", "t.parquet", "--init-model", "half.json", "--rounds", 2)
    assert rest.model == alike.model


def test_without_arrow_only_parquet_is_refused():
    program = Path("treering")
    program.write_bytes(Path(TREERING).read_bytes())
    program.chmod(0o755)
    write({"x": X, "label": Y})
    alone = Process(program.resolve(), "train", "--data", "t.parquet").finish(status=2)
    assert "t.parquet is Parquet, which needs Apache Arrow" in alone.stderr
    Process(program.resolve(), "train", "--data", save(make_table(20))).finish()


def test_a_wide_row_group_is_decoded_in_bands_through_the_scratch_folder():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((20_000, 170)), columns=[f"x{i}" for i in range(170)])
    table.insert(90, "word", pd.Categorical(rng.choice(["b", "a"], 20_000), ["b", "a"], True))
    table["label"] = table.x1 + table.x169 + (table.word == "a")
    table.to_parquet("narrow.parquet", row_group_size=2000)
    table.to_parquet("t.parquet")
    expected = model_of("narrow.parquet")
    assert model_of("t.parquet") == model_of("t.parquet", "--workers", 2) == expected
    assert model_of("t.parquet", TMPDIR="absent") == expected
    limited = ["train", "--data", "t.parquet", "memory_limit=10G", "scratch_dir=."]
    full = Process("prlimit", "--fsize=20000000", TREERING, *limited).finish(status=1)
    assert "a row group's columns" in full.stderr
