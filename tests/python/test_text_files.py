"""DMatrix(path) for CSV, TSV and libsvm."""

from pathlib import Path

import harness
import numpy as np
import pytest
import treering as xgb
import xgboost
from harness import make_table, save, with_late_rows_changed
from python_jobs import errors, results, run, script

LIBSVM = "1 qid:7 1:0.5 3:2\n0 qid:7 2:1\n2 qid:9 1:4\n"
CSV = "1,2,3\n4,,6\n7,8,9\n"


def write(text, path="data"):
    Path(path).write_text(text)
    return path


def model_of(data, params=None):
    return bytes(xgb.train(params or {}, data, 3).save_raw("json"))


@pytest.mark.filterwarnings("ignore:.*Text file input")
@pytest.mark.parametrize(
    ("text", "options"),
    [
        (LIBSVM, "format=libsvm"),
        (LIBSVM, "format=libsvm&indexing_mode=1"),
        ("1:0.5 1:2\n0:3 2:1\n", "format=libsvm"),
        (CSV, "format=csv"),
        (CSV, "format=csv&label_column=0"),
        (CSV, "format=csv&label_column=2&weight_column=0"),
        (CSV.replace(",", ";"), "format=csv&label_column=-1&delimiter=;"),
    ],
)
def test_a_uri_means_what_it_does_in_xgboost(text, options):
    uri = f"{write(text)}?{options}"
    ours, theirs = xgb.DMatrix(uri + "#cache"), xgboost.DMatrix(uri)
    np.testing.assert_array_equal(ours.get_data().toarray(), theirs.get_data().toarray())
    for name in ("get_label", "get_weight", "get_group"):
        np.testing.assert_array_equal(getattr(ours, name)(), getattr(theirs, name)())


def test_the_model_is_the_commands_alone_and_in_a_job():
    table = make_table(400, classes=3).assign(w=np.arange(400) % 3, id="x")
    save(table.assign(label=table.label.map({0: "b", 1: "c", 2: "a"})))
    params = {"objective": "multi:softprob", "subsample": 0.7}
    options = ["--weight", "w", "--ignore", "id", "--categorical", "count", "--rounds", 3]
    words = [f"{name}={value}" for name, value in params.items()]
    expected = harness.train("--data", "train.csv", *options, *words).model

    def work(_rank):
        data = xgb.DMatrix("tr?in.csv?ignore=id&categorical=count", weight="w")
        return data.num_row(), model_of(data, params)

    assert work(0) == (400, expected)
    rows, models = zip(*results(3, work), strict=True)
    assert (sum(rows), models) == (400, (expected,) * 3)
    assert min(rows) > 100


def test_each_rank_gets_whole_queries():
    sizes = [3, 40, 2, 5, 1]
    write("".join(f"{i % 3} qid:{q} 0:{i}\n" for q, size in enumerate(sizes) for i in range(size)))
    params = {"objective": "rank:ndcg", "min_child_weight": 0}

    def work(_rank):
        data = xgb.DMatrix("data")
        return data.get_group().tolist(), model_of(data, params)

    groups, models = zip(*results(4, work), strict=True)
    assert [size for group in groups for size in group] == sizes
    assert models == (work(0)[1],) * 4


def test_columns_by_keyword():
    write('x,"a,b",to,m,q\n1,2,,0.5,k\n2,3,4,-1,k\n')
    data = xgb.DMatrix(
        "data", label_lower_bound="a,b", label_upper_bound="to", base_margin="m", qid="q"
    )
    assert (data.feature_names, data.get_group().tolist()) == (["x"], [2])
    assert data.get_float_info("label_lower_bound").tolist() == [2, 3]
    assert data.get_float_info("label_upper_bound").tolist() == [np.inf, 4]
    assert data.get_base_margin().tolist() == [0.5, -1]
    assert xgb.DMatrix("data", label="x,m").get_label().tolist() == [[1, 0.5], [2, -1]]


def test_rows_without_labels_are_all_kept():
    table = make_table(300)
    booster = xgb.train({}, xgb.DMatrix(Path(save(table))), 3)
    table.loc[1] = None
    expected = booster.predict(xgb.DMatrix(save(table.fillna({"label": 0}))))
    bare = xgb.DMatrix(save(table.drop(columns="label")))
    np.testing.assert_array_equal(booster.predict(bare), expected)
    with pytest.raises(xgb.InputError, match="no labels"):
        model_of(bare)
    sparse = xgb.DMatrix(write("0:1 2:5\n1:3\n"))
    assert sparse.get_data().toarray().tolist() == [[1, 0, 5], [0, 3, 0]]
    assert xgb.DMatrix(write("x\n1\n2\n")).num_row() == 2


def test_a_number_that_means_missing():
    assert xgb.DMatrix(write("label,x,k\n-9,-9,a\n1,2,b\n"), missing=-9).num_nonmissing() == 3
    assert xgb.DMatrix("data", missing=0).num_nonmissing() == 4


def test_options_say_how_a_table_is_written():
    write("1;2\nlabel;x\n1;1.234,5\n2;void\n")
    data = xgb.DMatrix("data?skip_lines=1&thousands=.&missing=void")
    assert data.get_data().data.tolist() == [1234.5]


@pytest.mark.parametrize("name", ["a?b=c", "a#b", "caf\udce9"])
def test_an_odd_name_is_still_a_name(name):
    assert xgb.DMatrix(write(CSV, name)).num_row() == 3
    assert xgb.DMatrix(name + "?format=csv").num_row() == 3


def test_shards_made_by_hand_may_be_empty_but_may_not_cut_a_query():
    lines = [f"{i % 2} qid:{i // 4} {i // 8}:{i}\n" for i in range(16)]
    params = {"objective": "rank:pairwise", "min_child_weight": 0}

    def shards(edge):
        for rank, part in enumerate([lines[:edge], [], lines[edge:]]):
            write("".join(part), f"{rank}.txt")
        return lambda rank: model_of(xgb.DMatrix(f"{rank}.txt", split=False), params)

    assert results(3, shards(8)) == [model_of(xgb.DMatrix(write("".join(lines))), params)] * 3
    assert all("the query '1' is cut" in error for error in errors(3, shards(6)))


@pytest.mark.parametrize(
    ("last_row", "in_python", "in_the_command"),
    [
        (b'1,"1,234"', "?thousands=, to read it as 1234", '--thousands "," to read it as 1234'),
        (b"1,2,3", "?delimiter, ?quote or ?skip_lines", "--delimiter, --quote or --skip-lines"),
        (b"1,caf\xe9", "as in ?encoding=windows-1252", "as in --encoding windows-1252"),
    ],
)
def test_each_front_spells_options_itself_also_for_another_rank(
    last_row, in_python, in_the_command
):
    Path("data").write_bytes(b"label,x\n" + b"0,1.5\n1,2.5\n" * 20_000 + last_row + b"\n")
    for error in errors(2, lambda rank: xgb.DMatrix("data")):
        assert in_python in error
        assert "--" not in error
    assert in_the_command in harness.refusal("train", "--data", "data", "--workers", 2)


def test_a_cell_that_looks_like_a_flag_earns_no_note_about_options():
    with pytest.raises(xgb.InputError, match="the weight is 'a --b'") as error:
        xgb.DMatrix(write("label,w,x\n1,1,1\n1,a --b,1\n"), weight="w")
    assert "note" not in str(error.value)


def test_warnings_spell_options_for_python(capfd):
    xgb.DMatrix(write("label,id\n" + "".join(f"{i % 2},user{i}x\n" for i in range(40))))
    assert "out with ?ignore, or keep it with ?categorical" in capfd.readouterr().err


def test_ranks_must_read_in_the_same_way():
    write(CSV)
    for error in errors(2, lambda rank: xgb.DMatrix(f"data?label_column={rank}")):
        assert "workers differ" in error


@pytest.mark.parametrize(
    ("text", "suffix", "named"),
    [
        (CSV, "?format=xml", "must be one of csv"),
        (CSV, "?labelcolumn=0", "is no option"),
        (CSV, "?delimiter=ab", "one plain character"),
        (CSV, "?label_column=7", r"^\?label_column '7': .*\n  note: such options follow the path"),
        (CSV, ".absent", "no file or folder"),
        (CSV, "\0", "null character"),
        (CSV + "1,2\n", "", "line 4"),
        ("", "", "has no rows"),
        ("1 0:1\n", "?indexing_mode=1", "were to start at 1"),
        ("1:-2 0:1\n", "?format=libsvm", "the weight is '-2'"),
        ("1 0:1\n1 qid:2 0:1\n", "", "the first row has none"),
        (LIBSVM + LIBSVM, "", "line 4: the query '7' has rows further up"),
    ],
)
def test_wrong_files_and_options(text, suffix, named):
    with pytest.raises(xgb.InputError, match=named):
        xgb.DMatrix(write(text) + suffix)


RESTART = """
with collective.CommunicatorContext():
    data = xgb.DMatrix("later.csv" if attempt else "train.csv")
    collective.barrier()
    if (task, attempt) == (1, 0):
        os.kill(os.getpid(), signal.SIGKILL)
    Path(f"rank{task}").write_bytes(xgb.train({}, data, 3).save_raw("json"))
"""


def test_a_restarted_worker_reads_its_part_again_unless_it_has_changed():
    table = make_table(1000)
    # The last worker alone has this category, and the codes depend on it.
    table.loc[999, "colour"] = "amber"
    expected = model_of(xgb.DMatrix(save(table)))
    save(table, "later.csv")
    assert "restart" in run(script(RESTART), 3).finish().stderr
    assert [Path(f"rank{rank}").read_bytes() for rank in range(3)] == [expected] * 3
    write(with_late_rows_changed("train.csv"), "later.csv")
    job = run(script(RESTART), 3)
    assert job.process.wait(harness.PATIENCE) != 0
    assert "rank 1 read other rows from later.csv" in job.stderr


def test_an_error_can_name_a_file_in_another_encoding():
    with pytest.raises(ValueError, match=r"cannot open caf\\xe9: no file"):
        xgb.DMatrix("caf\udce9")
