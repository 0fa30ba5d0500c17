"""What cells and lines mean, the options that say so, and what the user is told about it."""

import gzip
import json
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from harness import TREERING, Process, make_table, predict, refusal, save, train

TABLE = make_table(300)
CLEAN = TABLE.to_csv(index=False)


def run(text, *options, workers=3):
    Path("data.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return train("--data", "data.txt", "--rounds", 3, "--workers", workers, *options)


def clean_model(table, **options):
    return run(table.to_csv(index=False, **options), workers=1).model


def without_attributes(model):
    """They say how its rows are read."""
    return json.loads(model)["learner"] | {"attributes": {}}


def types(job):
    return json.loads(job.model)["learner"]["feature_types"]


@pytest.mark.parametrize(
    "words", [("False", "True"), ("FALSE", "TRUE"), ("no", "Yes"), ("N", "Y"), ("f", "t")]
)
def test_true_and_false_are_one_and_zero(words):
    table = TABLE.assign(colour=(TABLE.colour == "red").astype(int).where(TABLE["count"] > 1))
    expected = clean_model(table)
    values = predict("data.txt")
    spelled = table.assign(colour=table.colour.map(dict(enumerate(words))))
    assert run(spelled.to_csv(index=False)).model == expected
    np.testing.assert_array_equal(predict("data.txt"), values)


def test_true_and_false_as_labels():
    table = TABLE.assign(label=TABLE.label > 0)
    assert clean_model(table) == clean_model(table.astype({"label": int}))


@pytest.mark.parametrize("letters", ["FM", "FF", "tn", "yn?x"])
def test_letters_that_are_not_true_and_false(letters):
    rows = "".join(f"{i},{letter}\n" for i, letter in enumerate(letters * 3))
    assert types(run("label,x\n" + rows)) == ["c"]


@pytest.mark.parametrize("odd", ["yes", "12:30"])
def test_prediction_refuses_a_truth_or_a_time_among_numbers(odd):
    run("label,x\n1,5\n2,7\n")
    Path("new.csv").write_text(f"x\n5\n7\n{odd}\n")
    assert "line 4" in refusal("predict", "--model", "model.json", "--data", "new.csv")


@pytest.mark.parametrize(
    ("step", "form", "zone"),
    [
        ("D", "%Y-%m-%d", "UTC"),
        ("h", "%Y-%m-%d %H:%M:%S", "UTC"),
        ("h", "%Y-%m-%dT%H:%M:%S.%f%z", "Asia/Kolkata"),
    ],
)
def test_dates_are_seconds(step, form, zone):
    steps = TABLE["count"] * 1000
    moments = pd.Timestamp("1969-06-01", tz="UTC") + pd.to_timedelta(steps, unit=step)
    expected = clean_model(TABLE.assign(count=moments.map(pd.Timestamp.timestamp)))
    values = predict("data.txt")
    written = TABLE.assign(count=moments.dt.tz_convert(zone).dt.strftime(form))
    assert without_attributes(run(written.to_csv(index=False)).model) == without_attributes(
        expected
    )
    np.testing.assert_array_equal(predict("data.txt"), values)


BIG = TABLE.assign(count=TABLE["count"] * 123_456.5)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (BIG.to_csv(index=False, sep=":"), ["--delimiter", ":"]),
        (BIG.to_csv(index=False, sep="\t"), ["--delimiter", "TAB"]),
        (BIG.to_csv(index=False, quotechar="'", quoting=1), ["--quote", "single"]),
        (BIG.to_csv(index=False, na_rep="unknown"), ["--missing", "unknown,void"]),
        ("1,2,3,4,5,6\n\n" + BIG.to_csv(index=False), ["--skip-lines", 2]),
        (BIG.to_csv(index=False).replace("\n", "\nm,,%,,,kg\n", 1), ["--header-lines", 2]),
        (BIG.to_csv(index=False, sep="\x01"), ["--delimiter", "\\001"]),
        (BIG.to_csv(index=False).encode("cp037"), ["--encoding", "IBM037"]),
        (BIG.to_csv(index=False), ["--format", "CSV", "--label", "LABEL"]),
        (BIG.to_csv(index=False, float_format="{:,}".format), ["--thousands", ","]),
        (
            BIG.to_csv(index=False, sep=";", float_format="{:,}".format).translate(
                str.maketrans(",.", ".,")
            ),
            ["--thousands", "."],
        ),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_an_option_says_how_the_file_is_written(text, options):
    assert run(text, *options).model == clean_model(BIG)


def test_a_number_may_mean_missing():
    job = run(BIG.to_csv(index=False, na_rep="-999.0"), "--missing", "unknown,-999")
    assert without_attributes(job.model) == without_attributes(clean_model(BIG))


ODD = TABLE.rename(columns={"size": "größe €"}).replace(
    {"red": 'rouge, "foncé"', "green": "two\nlines", "blue": '"\n,\n"'}
)


@pytest.mark.parametrize(
    "text",
    [
        ODD.to_csv(index=False),
        ODD.to_csv(index=False).encode("utf-16"),
        ODD.to_csv(index=False).replace("\n", "\r\n"),
        ODD.to_csv(index=False, lineterminator="\r", quoting=1),
        ODD.to_csv(index=False, doublequote=False, escapechar="\\"),
    ],
    ids=["plain", "utf-16", "crlf", "cr", "backslashes"],
)
def test_odd_text_is_kept_as_it_is(text):
    model = run(text, workers=7).model
    assert model == clean_model(ODD)
    assert json.loads(model)["learner"]["feature_names"][0] == "größe €"
    assert predict("data.txt").size == len(ODD)


def test_names_match_in_any_case():
    expected = run(ODD.drop(columns="größe €").to_csv(index=False)).model
    assert run(ODD.to_csv(index=False), "--ignore", "GRÖßE €").model == expected
    upper = save(ODD.rename(columns=str.upper))
    np.testing.assert_array_equal(predict(upper), predict("data.txt"))


def test_quotes_that_are_only_characters():
    text = 'label\ttitle\n1\t"Heat" again\n2\t"open\n3\tplain\n'
    Path("data.txt").write_text(text)
    assert "--quote none" in refusal("train", "--data", "data.txt")
    assert "3 rows" in run(text, "--quote", "none").stderr


def test_stray_quotes_swallow_no_rows():
    text = 'label\ttitle\n0\ta\n1\t"big\n2\tx\n3\t5"\n4\tz\n'
    Path("data.txt").write_text(text)
    message = refusal("train", "--data", "data.txt", "--workers", 2)
    assert "line 3: a quote opens here, and the 3 lines" in message
    assert "5 rows" in run(text, "--quote", "none").stderr
    said = run(text, "--quote", "double").stderr
    assert "3 rows" in said
    assert "warning" not in said
    assert "--quote none" in refusal("predict", "--model", "model.json", "--data", "data.txt")


@pytest.mark.parametrize(
    ("option", "first", "second"),
    [("--ignore", "size", "town"), ("--categorical", "count", "size"), ("--missing", "3", "4")],
)
def test_a_repeated_list_adds_up(option, first, second):
    together = run(CLEAN, option, f"{first},{second}").model
    assert run(CLEAN, option, first, option, second).model == together
    assert run(CLEAN, option, second).model != together


def test_a_table_with_no_header_may_have_a_title_and_trailing_separators():
    table = TABLE.iloc[:, ::-1]
    expected = clean_model(table, header=False)
    values = predict("data.txt", "--label", 0)
    text = "Survey of towns\n" + table.to_csv(index=False, header=False).replace("\n", ",\n")
    assert run(text).model == expected
    np.testing.assert_array_equal(predict("data.txt", "--label", 0), values)


def test_a_last_column_that_is_filled_only_late_is_kept():
    assert "2 features" in run("1,5,\n" * 400 + "2,6,7\n").stderr


@pytest.mark.parametrize("late", ["0.5", "0,5"])
def test_whole_numbers_may_give_way_to_decimals(late):
    rows = "label;x\n" + "1;2\n" * 50_000
    assert run(rows + f"9;{late}\n").model == run(rows + "9;0.5\n", workers=1).model


def test_packed_parts_with_titles_are_shared_out():
    table = make_table(90_000)
    expected = clean_model(table)
    Path("parts").mkdir()
    for name, part in [("a", table[:80_000]), ("b", table[:0]), ("c", table[80_000:])]:
        text = f"Part {name}\n\n" + part.to_csv(index=False)
        Path(f"parts/{name}.csv.gz").write_bytes(gzip.compress(text.encode(), 1))
    job = train("--data", "parts", "--rounds", 3, "--workers", 5, "--report", "run.json")
    assert job.model == expected
    assert min(json.loads(Path("run.json").read_text())["rows_by_rank"]) > 15_000


@pytest.mark.parametrize("workers", ["", "--workers 3"])
@pytest.mark.parametrize(
    "command",
    [
        'gzip -c train.csv | "$0" train --data - $1',
        '"$0" train --data /dev/stdin $1 <train.csv',
        '"$0" train --data <(cat train.csv) --valid <(cat train.csv) $1',
        'cat train.csv >fifo & "$0" train --data fifo $1',
    ],
)
def test_a_pipe(command, workers):
    expected = train("--data", save(TABLE), "--rounds", 3).model
    Path("model.json").unlink()
    os.mkfifo("fifo")
    Process("bash", "-c", command, TREERING, f"--rounds 3 {workers}").finish()
    assert Path("model.json").read_bytes() == expected


def test_errors_name_the_pipe():
    command = 'printf "label,x\\n1,2\\n3\\n" | "$0" train --data - --workers 2'
    assert "standard input, line 3" in Process("bash", "-c", command, TREERING).finish(2).stderr
    assert "set TMPDIR" in Process("bash", "-c", command, TREERING, TMPDIR="gone").finish(1).stderr


def test_one_notice_says_what_was_understood():
    text = "Survey\n\n" + TABLE.to_csv(index=False, sep=";", decimal=",", na_rep="?")
    assert re.findall("training on (.*); 3 workers", run(text).stderr) == [
        "300 rows and 5 features (3 numeric, 2 categorical: 'colour', 'town'), with "
        f"{TABLE.gappy.isna().sum()} missing cells; the label is 'label'; decimal commas; "
        "1 line above the table left out"
    ]


def test_an_identifier_is_reported():
    text = TABLE.assign(key=[f"k{min(i, 290)}" for i in range(300)]).to_csv(index=False)
    assert run(text).stderr.count("'key' has a different value in almost every row") == 1
    assert "identifier" not in run(text, "--categorical", "key").stderr
    assert "identifier" not in run(CLEAN).stderr


def test_a_validation_file_has_its_own_dialect_order_and_categories():
    valid = TABLE.assign(town=TABLE.town.replace("town 3", "new")).iloc[:, ::-1]
    save(valid, "valid.csv", sep=";", decimal=",")
    save(TABLE.assign(town=TABLE.town.replace("town 3", None)), "twin.csv")
    job = run(CLEAN, "--valid", "valid.csv", "--valid", "twin=twin.csv")
    assert job.scores("valid-rmse") == job.scores("twin-rmse") != []


@pytest.mark.parametrize(
    ("text", "options", "warning", "settled_by"),
    [
        (
            'label\tc\nno\t"big\nyes\tx\nno\t5"\nyes\tz\n',
            ["objective=binary:logistic"],
            "--quote none",
            ["--quote", "none"],
        ),
        ("1.0,oops,2\n2.0,5,3\n3.0,6,4\n", ["--label", 0], "--no-header", ["--header"]),
        (CLEAN, ["--data", "data.txt"], "only the last --data", None),
    ],
    ids=["stray quotes", "doubtful header", "repeated data"],
)
def test_a_legal_but_doubtful_reading_gets_one_warning(text, options, warning, settled_by):
    said = run(text, *options).stderr
    assert said.count("warning") == said.count(warning) == 1
    assert "warning" not in run(text, *(options + settled_by if settled_by else [])).stderr


def test_parts_with_partitions_or_another_separator():
    save(TABLE, "year=1/a.csv")
    save(TABLE, "year=2/a.csv")
    assert "'year=2' are not read as a column" in train("--data", "year=*", "--rounds", 1).stderr
    save(TABLE, "year=2/a.csv", sep=";")
    assert "year=2/a.csv separates its fields with ';'" in refusal("train", "--data", "year=*")


def test_headers_of_numbers():
    assert "2 rows" in run("0,1,2\n4,5.5,6\n0,1,2\n7,8.5,9\n", "--label", 0).stderr
    run("2019,2020,2021,label\n1,2,3,4\n")
    Path("new.csv").write_text("2020,2021,2022\n3,2,1\n")
    assert "lacks the column '2019'" in refusal(
        "predict", "--model", "model.json", "--data", "new.csv"
    )


def test_row_names_beside_a_last_column_that_is_empty():
    expected = run("x,label,note\n5,10,\n6,20,\n").model
    assert run('"x","label","note"\n"1",5,10,\n"2",6,20,\n').model == expected


def test_quoted_keys_are_no_row_names_where_rows_end_with_a_separator():
    expected = run("id,label,x\n101,1,10\n102,2,20\n").model
    assert run('"id","label","x"\n"101",1,10,\n"102",2,20,\n').model == expected


def test_a_shorter_header_loses_no_row():
    run(CLEAN, "--header-lines", 2)
    assert predict("data.txt", "--header-lines", 2).size == len(TABLE)


def test_floors_are_categories():
    rows = "".join(f"{i},{i % 13 or 'G'}\n" for i in range(130))
    assert types(run("label,floor\n" + rows)) == ["c"]


def test_decimal_marks_where_few_numbers_show_them():
    gaps = "label;x\n" + "1;void\n2;void\n3;0,5\n" * 9
    assert "decimal commas" in run(gaps, "--missing", "void").stderr
    Path("valid.csv").write_text("label;x\n9;4.857\n")
    job = run("label;x\n1;0.5\n9;4.5\n1;900\n", "--valid", "valid.csv", "eta=1", "lambda=0")
    assert job.scores("valid-rmse")[-1] == pytest.approx(0, abs=1e-4)
