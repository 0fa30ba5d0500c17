"""Ordinary files give their clean twin's model, and wrong ones are refused by name."""

import csv
import gzip
import json
import lzma
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from harness import TREERING, Process, make_table, predict, refusal, report, save, train

TABLE = make_table(400)
CLEAN = TABLE.to_csv(index=False)
HEADER, ROWS = CLEAN.split("\n", 1)
AFT = "objective=survival:aft"
FORMS = {
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "semicolons": TABLE.to_csv(index=False, sep=";"),
    "quotes": TABLE.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "spaces": CLEAN.replace(",", " , "),
    "blank-lines": "\n \n" + CLEAN.replace("\n", "\n\n") + ",,,,,\n",
    "bom-and-crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "no-final-line-end": CLEAN.rstrip(),
    "na": TABLE.to_csv(index=False, na_rep="NA"),
    "question-marks": TABLE.to_csv(index=False, na_rep="?"),
    "row-index": TABLE.to_csv(),
    "trailing-separators": CLEAN.replace("\n", ",\n"),
    "trailing-separators-in-rows": f"{HEADER}\n" + ROWS.replace("\n", ",\n"),
    "trailing-separator-in-header": f"{HEADER},\n{ROWS}",
    "bars": TABLE.to_csv(index=False, sep="|"),
    "single-spaces": TABLE.to_csv(index=False, sep=" "),
    "aligned": " " + TABLE.to_csv(index=False, sep=";", na_rep="NA", quoting=2).replace(";", "   "),
    "decimal-commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "quoted-decimal-commas": TABLE.to_csv(index=False, decimal=","),
    "carriage-returns": CLEAN.replace("\n", "\r"),
    "sep-line": "sep=;\n" + TABLE.to_csv(index=False, sep=";"),
    "title": f"Survey of 3 towns, 2024\n\n{CLEAN}",
    "padded-title": f"Survey,,,,,\nYear,2024,,,,\n,,,,,\n{CLEAN}",
    "comments": '# it is 5", "or so\n' * 300 + CLEAN,
    "commented-header": f"# made up\n# {CLEAN}",
    "joined-with-cat": TABLE[:150].to_csv(index=False) + TABLE[150:].to_csv(index=False),
    "r-row-names": f"{HEADER}\n"
    + "".join(f'"{i + 1}",{row}\n' for i, row in enumerate(ROWS.splitlines())),
    "r-row-names-of-a-subset": HEADER.replace(",", " ")
    + "\n"
    + TABLE.rename(index=lambda i: str(900 - i)).to_csv(sep=" ", header=False, na_rep="NA"),
    "ruled-header": f"{HEADER}\n----,-----,-,---,----,--\n{ROWS}",
    "comment-as-wide-as-the-table": f"#made,by,me,at,some,time\n{CLEAN}",
    "dashes": TABLE.to_csv(index=False, na_rep="-"),
    "database-nulls": TABLE.to_csv(index=False, na_rep="\\N"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "gzip-in-members": gzip.compress(CLEAN[:999].encode()) + gzip.compress(CLEAN[999:].encode()),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16-big-endian": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "utf-16-in-gzip": gzip.compress(CLEAN.replace("\n", "\r").encode("utf-16")),
}


def model_of(data, *options, workers=3):
    return train("--data", data, "--rounds", 3, "--workers", workers, *options).model


def test_a_glob_takes_each_file_once_and_none_behind_a_marker():
    expected = model_of(save(TABLE), workers=1)
    for folder in ("part", "_temporary", "_wanted", "web_logs/a", "web_logs/_logs"):
        save(TABLE, f"{folder}/rows.csv")
    patterns = ["*/rows.csv", "{part,part}/*.csv", "part/{r*,{x,*}.csv}", "_w*/*.csv", "web_logs/*"]
    for pattern in [*patterns, "web_logs/*/", "./part/../p?rt/*", f"{Path.cwd()}/pa*/"]:
        assert model_of(pattern, workers=1) == expected, pattern
    assert "no file or folder" in refusal("train", "--data", "part/.*")
    assert "more than 65,536 names" in refusal("train", "--data", "{a,b}" * 40)


def test_a_glob_that_names_one_marker_takes_no_other():
    for name in ("_wanted/rows.csv", "_wanted/_rows.csv", "_wanted/.rows.csv", "part/_rows.csv"):
        save(TABLE, name)
    Path("_shut").mkdir(mode=0)
    expected = model_of(save(TABLE), workers=1)
    for pattern in ["_w*/*.csv", "{_wanted,part}/*", "./{_w*,x}/*.csv", "*/_*.csv"]:
        args = ("train", "--data", pattern, "--rounds", 3, "--model", "taken.json")
        Process("unshare", "--user", TREERING, *args).finish()
        assert Path("taken.json").read_bytes() == expected, pattern
    Path("_shut").chmod(0o700)


@pytest.mark.parametrize("pattern", ["*/*.csv", "*/rows.csv", "{open,shut}/rows.csv"])
def test_a_glob_does_not_pass_over_a_folder_that_cannot_be_read(pattern):
    for folder in ("open", "shut"):
        save(TABLE, f"{folder}/rows.csv")
    Path("shut").chmod(0)
    job = Process("unshare", "--user", TREERING, "train", "--data", pattern).finish(status=2)
    Path("shut").chmod(0o700)
    assert "cannot open shut: Permission denied" in job.stderr


def test_a_long_preamble_is_skipped_in_a_packed_file():
    packed = gzip.compress(b"# a remark of some length\n" * 300_000 + CLEAN.encode())
    assert model_of(write(packed)) == model_of(save(TABLE))


@pytest.mark.parametrize("codec", ["gzip", "zstd"])
def test_a_packed_file_is_scored_with_any_room_for_its_text(codec):
    train("--data", save(TABLE), "--rounds", 2)
    text = CLEAN + CLEAN.partition("\n")[2] * 500
    command = [TREERING, "predict", "--model", "model.json", "--data"]
    expected = Process(*command, write(text)).finish().stdout
    command.append(write(pa.compress(text.encode(), codec, asbytes=True)))
    assert Process(*command).finish().stdout == expected
    assert Process(*command, TMPDIR="missing").finish().stdout == expected
    # The scratch file can take only the first half of the text.
    assert Process("prlimit", "--fsize=3000000", *command).finish().stdout == expected


def write(text, path="data.txt"):
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_file(form):
    assert model_of(write(FORMS[form])) == model_of(save(TABLE), workers=1)


@pytest.mark.parametrize("path", ["parts", "parts/*.csv"])
def test_a_folder_or_a_glob(path):
    save(TABLE[:100], "parts/a.csv")
    save(TABLE[:0], "parts/b.csv")
    save(TABLE[100:300].iloc[:, ::-1], "parts/c.csv")
    save(TABLE[300:], "parts/d.csv", header=False)
    write("", "parts/0.csv")
    write("{}", "parts/_metadata")
    assert model_of(path, "subsample=0.5") == model_of(save(TABLE), "subsample=0.5", workers=1)


@pytest.mark.parametrize(
    ("text", "options", "rows"),
    [
        ("1,2,3\n4,5,6\n", [], 2),
        ("0,1,2\n4,5,6\n", ["--label", 0], 1),
        ("0,1,2\n4,5,6\n", ["--no-header"], 2),
        (",0,1,2\n0,4,5,6\n", ["--label", 3], 1),
        ("0,1,target\n4,5,a\n4,6,b\n", ["objective=binary:logistic"], 2),
        ("0,1,2,3,kind\n4,5,6,7,a\n4,5,6,7,b\n", ["--label", 4, "objective=multi:softmax"], 2),
        ("label,x\nNone,1\nApnea,2\n", ["objective=binary:logistic"], 2),
        ("y,2019,2020\n4,5,6\n", ["--label", "y"], 1),
        ("7,8\n4,5\n", ["--header", "--label", 7], 1),
        ("e,x,s\np,x,y\ne,b,s\n", ["objective=binary:logistic"], 3),
        ("class,cap\np,x\ne,b\n", ["objective=binary:logistic", "--label", 0], 2),
        ("1\t12:30\tab\n0\t13:45\tcd\n", [], 2),
    ],
)
def test_a_header_is_told_from_a_row(text, options, rows):
    model_of(write(text), *options, "--report", "run.json")
    assert report()["rows"] == rows


def test_types_are_decided_over_all_workers():
    table = TABLE.assign(mixed=[str(i % 5) if i < 300 else f"word {i % 7}" for i in range(400)])
    model = model_of(save(table), workers=4)
    assert model == model_of("train.csv", workers=1)
    assert json.loads(model)["learner"]["feature_types"] == ["float"] * 3 + ["c"] * 3


def test_prediction_matches_columns_and_categories_by_name():
    model_of(save(TABLE))
    other = save(TABLE.iloc[:, ::-1].drop(columns="label").assign(note="x"), "other.csv")
    np.testing.assert_array_equal(predict(other), predict("train.csv"))
    unseen, missing = (predict(save(TABLE.assign(town=name))) for name in ("new town", None))
    np.testing.assert_array_equal(unseen, missing)
    command = ["predict", "--model", "model.json", "--data"]
    assert "lacks the column 'count'" in refusal(*command, save(TABLE.drop(columns="count")))
    assert "6 feature columns, but the model has 5" in refusal(*command, save(TABLE, header=False))


def test_a_first_row_of_words_is_not_lost_where_training_had_no_header():
    write("1,x,n\n0,b,y\n1,s,w\n0,x,y\n", "train.csv")
    job = train("--data", "train.csv", "--valid", write("1,x,n\n"), "--rounds", 1)
    assert len(job.scores("valid-rmse")) == 1
    for text, rows in [("x,n\nb,y\ns,w\n", 3), ("x,n\n", 1), ("cap,colour\nx,n\nb,y\n", 2)]:
        assert predict(write(text)).size == rows
    command = ["predict", "--model", "model.json", "--data", write("1 0:1\n")]
    assert "the model has categorical features" in refusal(*command)


def test_a_category_that_is_a_number_matches_in_any_spelling():
    model_of(write("label,k\n1,0.5\n9,1.0\n5,1.5\n"), "--categorical", "k", "eta=1", "lambda=0")
    np.testing.assert_allclose(predict(write("k\n1\n.50\n1.5\n")), [9, 1, 5], atol=1e-5)


def test_validation_columns_may_be_in_another_order():
    job = train(
        "--data", save(TABLE), "--valid", save(TABLE.iloc[:, ::-1], "valid.csv"), "--workers", 2
    )
    assert job.scores("valid-rmse") == job.scores("train-rmse")


def test_libsvm_with_comments_empty_rows_and_huge_indices():
    lines = ["# made up", "+1 qid:3 5000000:1\t2:0.5 # note", "0", "", "1 5000000:2", "0 2:1 "]
    model_of(write("\n".join(lines)), "--report", "run.json", "eta=1", "lambda=0")
    assert (report()["rows"], report()["features"]) == (4, 5_000_001)
    np.testing.assert_allclose(predict("data.txt"), [1, 0, 1, 0], atol=1e-6)
    np.testing.assert_allclose(predict(write("5000000:1 9000000:1\n2:1\n")), [1, 0], atol=1e-6)


@pytest.mark.parametrize("objective", ["binary:logistic", "binary:hinge"])
def test_libsvm_with_signs_for_classes(objective):
    def rows(no, yes):
        return "".join(f"{yes if i > 60 else no} qid:q{i // 9} 1:{i}\n" for i in range(90))

    expected = model_of(write(rows(0, 1)), f"objective={objective}", workers=1)
    signed = write(rows("-1", "+1"))
    assert model_of(signed, "--valid", signed, f"objective={objective}") == expected
    mixed = write("1 1:1\n0 1:1\n-1 1:2\n", "mixed.txt")
    args = ["--data", signed, "--valid", mixed, "--workers", 2, f"objective={objective}"]
    assert "mixed.txt, line 3" in refusal("train", *args)
    model_of(signed, "eta=1", "lambda=0")
    assert predict(signed).min() == pytest.approx(-1)


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("0.1,8x,,red,town 1,1", "column 2 ('count'): '8x' is not a finite number"),
        ("inf,8,,red,town 1,1", "column 1 ('size'): 'inf'"),
        ('"1,5",8,,red,town 1,1', "column 1 ('size'): '1,5'"),
        ("0.1,8,,red,town 1,", "column 6 ('label'): the label is missing"),
        ("0.1,8,,red,town 1,high", "column 6 ('label'): the label is 'high'"),
        ("0.1,8,,red", "column 5 ('town'): the line has 4 fields"),
        ("0.1,8,,red,town 1,1,2", "column 7 (index 6): the line has 7 fields"),
        ('0.1,8,,"red,town 1,1', "column 4 ('colour'): the field's quotes"),
    ],
)
def test_a_bad_line_of_a_table(line, named, workers):
    lines = CLEAN.splitlines()
    lines[333] = line
    message = refusal("train", "--data", write("\n".join(lines)), "--workers", workers)
    assert message.count(f"data.txt, line 334, {named}") == 1


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("1 3:1 oops", "column 7: 'oops'"),
        ("1 3:1 4:", "column 7: '4:'"),
        ("1 3:1 1:1 3:2", "column 11: the index 3 appears twice"),
        ("1 99999999999:1", "column 3: the index"),
        ("1 3:inf", "column 3: '3:inf' is not finite"),
        ("-1 3:1", "column 1: the label is '-1', but must be from 0 to 1"),
        ("2 3:1", "column 1: the label is '2', but must be from 0 to 1"),
    ],
)
@pytest.mark.parametrize("number", [1, 90])
def test_a_bad_line_of_libsvm(line, named, number):
    lines = ["0 1:1 2:1"] * 100
    lines[number - 1] = line
    message = refusal(
        "train", "--data", write("\n".join(lines)), "--workers", 3, "objective=binary:logistic"
    )
    assert f"data.txt, line {number}, {named}" in message


@pytest.mark.parametrize(
    ("text", "options", "named"),
    [
        ("", [], "has no rows"),
        ("label,x\n", [], "no rows below its header"),
        ("a,b\n1,2\n", [], "--label. Its columns are 'a', 'b'"),
        ("a,b\n1,2\n", ["--label", "c"], "no such column"),
        ("label,x,x\n1,2,3\n", [], "two columns named 'x'"),
        ("label,x,w\n1,2,-1\n", ["--weight", "w"], "line 2, column 3 ('w'): the weight is '-1'"),
        ("label,x,m\n1,2,\n", ["--base-margin", "m"], "column 3 ('m'): the base margin is ''"),
        ("label,x,m,n\n1,2,0,0\n", ["--base-margin", "m,n"], "base margins"),
        ("label,x\n1,2\n", ["--base-margin", "label"], "two of the roles"),
        ("1 1:1\n", ["--base-margin", "1"], "are for tables"),
        ("a,b,x\n1,2,3\n", ["--label", "a,a"], "two of the roles"),
        ("a,b,x\n1,2,3\n", ["--label", "a,"], "give columns"),
        ("a,b,x\n1,,3\n", ["--label", "a,b"], "column 2 ('b'): the label is missing"),
        ("a,b,x\n1,0,3\n", ["--label", "a,b", "objective=multi:softmax"], "has 2 labels"),
        ("a,b,x\n1,2,3\n", ["--label", "a,b", "objective=binary:logistic"], "the label is '2'"),
        ("1,2 1:1\n3 1:2\n", [], "line 2, column 1: the row has 1 label"),
        ("a,b,x\n3,2,3\n", ["--label", "a,b", AFT], "line 2, column 1 ('a'): the lower bound, 3,"),
        ("a,b,x\n-1,2,3\n", ["--label", "a,b", AFT], "the label is '-1'"),
        ("a,b,x\ninf,inf,3\n", ["--label", "a,b", AFT], "the label is 'inf'"),
        ("a,b,x\n1,-inf,3\n", ["--label", "a,b", AFT], "the label is '-inf'"),
        ("a,b,c,x\n1,2,3,4\n", ["--label", "a,b,c", AFT], "a lower and an upper bound"),
        ("3,2 1:1\n", [AFT], "line 1, column 1: the lower bound, 3,"),
        ("label,x,w\n1,2,0\n", ["--weight", "w"], "has a weight above 0"),
        ("label,x\na,1\nb,2\nc,3\n", ["objective=binary:logistic"], "needs two labels"),
        ("label,x\n0,1\n3,2\n", ["objective=multi:softmax", "num_class=3"], "line 3"),
        ("label;x\n1;2,500\n2;3,500\n", [], '--thousands "," to read it as 2500, or --decimal'),
        ("label;x\n1;2,5\n2;3,5\n3;1.500\n", [], "line 4, column 2 ('x'): '1.500'"),
        ("label;x\n1;900\n2;1.200\n", [], '--thousands "." to read it as 1200, or --decimal'),
        ('label,x,t\n1,"1,200","1,2"\n2,900,"3,4"\n', ["--ignore", "t"], '--thousands ","'),
        ('label,x,t\n1,"1,200","1,2"\n2,900,a\n3,8,b\n', [], '--thousands ","'),
        ("label,x\n" + "1,2.5\n2,3.5\n3,#DIV/0!\n" * 5, [], "line 4, column 2 ('x'): '#DIV/0!'"),
        ("label,x\n" + "".join(f"1,{i}.5\n1,oops\n" for i in range(20)), [], "line 3, column 2"),
        ("label,x\nkg,cm\n1,2\n3,4\n5,6\n", [], "--header-lines"),
        ("x;t;label\n1,200;1,2;0\n2;3;1\n3;a;0\n4;b;1\n5;4;1\n", [], "line 2, column 1 ('x')"),
        ('name,x,label\n"a",1,200,0\n"b",2,300,1\n', [], "the line has 4 fields"),
        ("'label','x'\n1,2\n", [], "--quote single"),
        ("label,x\n1,2 500\n2,30\n", [], '--thousands " "'),
        ("label,x\n1,3/9/2024\n2,4/9/2024\n", [], "'3/9/2024' is not an ISO date"),
        ("label,x\n1,2024-02-28\n2,2024-02-30\n", [], "line 3, column 2 ('x'): '2024-02-30'"),
        ("label,x\n1,5\n2,7\n3,12:30\n", [], "line 4, column 2 ('x'): '12:30'"),
        ("label,x\n1,5\n2,7\n3,yes\n", [], "line 4, column 2 ('x'): 'yes'"),
        ("label,x\n1,5\n2,7,\n" + "3,4\n" * 9, [], "line 3, column 3"),
        ("x,y,Ab,aB\n1,2,3,4\n", ["--label", "ab"], "could be the column 'Ab' or 'aB'"),
        ("label,x\n1,2\n", ["--encoding", "klingon"], "no encoding 'klingon'"),
        ("label,x\n1,2\n", ["--decimal", ",", "--thousands", ","], "different marks"),
        ('label,x\n1,"' + "line\n" * 300_000 + '"\n', [], "more than 1,048,576 bytes"),
        ("1," * 5_000_000 + "1\n", [], "more than 4,194,304 columns"),
        ("label,x\n1,$2.50\n2,$3\n", [], "line 2, column 2 ('x'): '$2.50'"),
        ("label,x\n3e38,1\n-3e38,2\n3e38,3\n", [], "not finite"),
        (TABLE.to_csv(index=False, na_rep="unknown"), [], "'unknown'"),
        ("label,id\n" + "".join(f"1,u{i}\n" for i in range(70_000)), [], "'id' has more than"),
        (gzip.compress(CLEAN.encode())[:-20], [], "cut short"),
        (gzip.compress(CLEAN.encode())[:-8] + bytes(8), [], "cannot unpack data.txt"),
        (gzip.compress(b"1" * 70_000_000, 1), [], "line 1: the line is longer than"),
        (lzma.compress(CLEAN.encode()), [], "xz -dc"),
    ],
    # Not by its bytes, as gzip's hold the time, and the processes of a run must agree on the names.
    ids=lambda value: "bytes" if isinstance(value, bytes) else str(value)[:24],
)
def test_wrong_data(text, options, named):
    assert named in refusal("train", "--data", write(text), "--workers", 2, *options)
    assert not Path("model.json").exists()


def test_a_validation_label_that_training_never_saw():
    write("label,x\na,1\nc,2\n", "valid.csv")
    message = refusal(
        "train",
        "--data",
        write("label,x\na,1\nb,2\n"),
        "--valid",
        "valid.csv",
        "objective=binary:logistic",
    )
    assert "valid.csv, line 3, column 1 ('label'): the label 'c'" in message
