"""A value finds its category or class by one rule, from frames and from files."""

import csv
import datetime
from pathlib import Path

import harness
import numpy as np
import pandas as pd
import pytest
import python_jobs
import treering as xgb
from matrices import EXACT, categories_of

pytestmark = pytest.mark.filterwarnings("error")

DAYS = [datetime.date(2024, 3, 9), datetime.date(2024, 3, 10)]
MISSING = 99


def frame(values):
    levels = pd.Index(list(dict.fromkeys(value for value in values if value is not None)))
    return pd.DataFrame({"k": 1, "c": pd.Categorical(values, levels)})


def model_of(names):
    """It predicts 10, 20 and so on for the names, and MISSING for a missing value."""
    y = [*range(10, 10 * len(names) + 1, 10), MISSING]
    booster = xgb.train(EXACT, xgb.DMatrix(frame([*names, None]), y), 2)
    booster.save_model("model.json")
    return booster


def saved(values, **options):
    return harness.save(frame(values), "rows.csv", **options)


def by_command(path):
    job = harness.treering("predict", "--model", "model.json", "--data", path).finish()
    return [float(line) for line in job.stdout.split()], job.stderr


SAME = {
    "booleans and integers": ([False, True], [0, 1]),
    "booleans and text": ([False, True], ["FALSE", "true"]),
    "floats and integers": ([1.0, 2.0], [1, 2]),
    "text of floats": (["1.0", "2.0"], ["1", "2"]),
    "text and integers": (["01", "02"], [1, 2]),
    "large integers": ([2**53, 2**53 + 1], [f" {2**53}", f"{2**53 + 1}.0"]),
    "dates and timestamps": (DAYS, list(pd.to_datetime(DAYS))),
    "time zones": (
        list(pd.to_datetime(DAYS, utc=True)),
        list(pd.to_datetime(DAYS, utc=True).tz_convert("Asia/Tokyo")),
    ),
    "widened floats": ([0.1, 0.3], [float(np.float32(0.1)), float(np.float32(0.3))]),
    "padding": ([" red", "blue\t"], ["red", "\N{NO-BREAK SPACE}blue "]),
}


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize("case", SAME)
def test_what_is_plainly_the_same_value_matches(case, swapped):
    names, values = SAME[case][::-1] if swapped else SAME[case]
    booster = model_of(names)
    assert booster.inplace_predict(frame(values)) == pytest.approx([10, 20])
    assert by_command(saved(values)) == (pytest.approx([10, 20]), "")
    assert booster.predict(xgb.DMatrix("rows.csv?categorical=c")) == pytest.approx([10, 20])
    more = xgb.train(EXACT, xgb.DMatrix(frame(values), [10, 20]), 1, xgb_model=booster)
    assert categories_of(more) == categories_of(booster)


def test_a_model_from_pandas_scores_a_file_with_a_space_after_each_comma():
    Path("rows.csv").write_text("x, colour, label\n1, red, 10\n1, blue, 20\n1, NA, 30\n")
    table = pd.read_csv("rows.csv", dtype={" colour": "category"})
    xgb.train(EXACT, xgb.DMatrix(table.iloc[:, :2], table[" label"]), 2).save_model("model.json")
    assert by_command("rows.csv") == (pytest.approx([10, 20, 30]), "")


@pytest.mark.parametrize("names", [["yes", "no"], [" N", " Y"], ["2", "1", "ground"]], ids=str)
def test_categories_that_a_file_alone_would_take_for_numbers(names):
    booster = model_of(names)
    assert booster.predict(xgb.DMatrix(saved(names[:2]))) == pytest.approx([10, 20])
    assert by_command("rows.csv") == (pytest.approx([10, 20]), "")


def test_a_column_of_booleans_or_numbers_need_not_be_categorical():
    booster = model_of([False, True])
    assert booster.inplace_predict(frame([0, 1]).astype({"c": bool})) == pytest.approx([10, 20])
    assert booster.predict(xgb.DMatrix(saved([False, True]))) == pytest.approx([10, 20])


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC])
def test_names_that_differ_only_in_padding_or_spelling_stay_distinct(quoting):
    names = ["a", " a", "a ", "1", "01", " "]
    booster = model_of(names)
    expected = [60, 50, 40, 30, 20, 10, 10, MISSING]
    values = [*names[::-1], "  a", None]
    assert booster.inplace_predict(frame(values)) == pytest.approx(expected)
    assert by_command(saved(values, quoting=quoting)) == (pytest.approx(expected), "")
    with pytest.raises(ValueError, match="differ only in the spaces around them"):
        booster.predict(xgb.DMatrix("rows.csv"))


def test_strings_that_only_look_like_one_number_are_different():
    booster = model_of(["1234", "1.1", "x"])
    with pytest.warns(UserWarning, match="2 new values in 2 rows: '01234', '1.10'"):
        assert booster.inplace_predict(frame(["01234", "1.10"])) == pytest.approx([MISSING] * 2)


@pytest.mark.parametrize(
    ("names", "values"),
    [(["red", "blue"], [0, 1]), ([1, 2], ["red", "?"]), (DAYS, [1, 2]), ([False, True], DAYS)],
    ids=str,
)
def test_a_column_of_another_type_is_refused(names, values):
    booster = model_of(names)
    train, rows = xgb.DMatrix(frame(names), [1, 2]), xgb.DMatrix(frame(values), [1, 2])
    problem = "the column 'c' has another type than in the model"
    for use in (
        lambda: booster.predict(rows),
        lambda: booster.eval(rows),
        lambda: xgb.train(EXACT, train, 1, evals=[(rows, "valid")]),
        lambda: xgb.train(EXACT, rows, 1, xgb_model=booster),
    ):
        with pytest.raises(ValueError, match=problem):
            use()
    harness.save(frame(names).assign(label=[1, 2]))
    harness.save(frame(values).assign(label=[1, 2]), "rows.csv")
    for command in (
        ["predict", "--model", "model.json", "--data", "rows.csv"],
        ["train", "--data", "rows.csv", "--init-model", "model.json"],
        ["train", "--data", "train.csv", "--categorical", "c", "--valid", "rows.csv"],
    ):
        assert problem in harness.refusal(*command)


def test_a_number_that_could_be_two_categories_is_refused():
    with pytest.raises(ValueError, match="the value 1, which could be any of several"):
        model_of(["01", "001", "2"]).inplace_predict(frame([1, 2]))


@pytest.mark.parametrize(("names", "value"), [(["1.1", "1.10"], 1.1), (["01", "1"], 1)], ids=str)
def test_a_number_is_ambiguous_also_if_one_category_has_its_name(names, value):
    with pytest.raises(ValueError, match="could be any of several"):
        model_of(names).inplace_predict(frame([value]))


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
def test_a_column_of_dates_need_not_be_categorical(zone):
    days = pd.date_range("2024-03-09", periods=3, tz=zone)
    booster = model_of(list(days[:2]))
    rows = pd.DataFrame({"k": 1, "c": days[::-1]})
    path = harness.save(rows, "rows.csv")
    warning = "1 new value in 1 row: " + ("'2024-03-10 18:30'" if zone else "'2024-03-11 00:00'")
    for matrix in (xgb.DMatrix(rows), xgb.DMatrix(path)):
        with pytest.warns(UserWarning, match=warning):
            assert booster.predict(matrix) == pytest.approx([MISSING, 20, 10])


@pytest.mark.parametrize("names", [["red", "blue"], [1, 2], ["2024-03-09 10:00:01"]], ids=str)
def test_dates_are_refused_for_other_categories_and_for_those_too_fine_for_float32(names):
    with pytest.raises(ValueError, match="make it categorical"):
        model_of(names).inplace_predict(pd.DataFrame({"k": 1, "c": pd.to_datetime(DAYS)}))


def test_an_array_of_categories_in_place_of_their_codes_is_refused():
    booster = model_of([1, 2, 3])
    assert booster.inplace_predict(np.array([[1, 0], [1, 2]])) == pytest.approx([10, 30])
    with pytest.raises(ValueError, match="an array must hold their codes, from 0 to 2"):
        booster.inplace_predict(frame([1, 2, 3]).to_numpy(float))


def test_a_warning_counts_the_codes_beyond_the_models_list():
    booster = model_of(["red", "blue"])
    codes = np.array([[1, -1], [1, 1], [1, 7], [1, 7]])
    assert booster.inplace_predict(codes[:2]) == pytest.approx([MISSING, 20])
    with pytest.warns(UserWarning, match="1 new value in 2 rows: '7'"):
        assert booster.inplace_predict(codes) == pytest.approx([MISSING, 20, MISSING, MISSING])


def test_classes_that_differ_only_in_padding_are_not_merged():
    rows = pd.DataFrame({"x": [0, 1] * 9, "label": ["a", " a"] * 9})
    xgb.XGBClassifier(n_estimators=2).fit(rows[["x"]], rows.label).save_model("model.json")
    with pytest.raises(ValueError, match="classes that differ only in the spaces"):
        xgb.Booster(model_file="model.json").eval(xgb.DMatrix(harness.save(rows)))


def test_new_categories_count_as_missing_and_a_warning_counts_them():
    booster = model_of(["red", "blue"])
    values, expected = ["pink", "red", "grey", "pink"], [MISSING, 10, MISSING, MISSING]
    warning = "the column 'c' has 2 new values in 3 rows: 'grey', 'pink'"
    with pytest.warns(UserWarning, match=warning) as caught:
        assert booster.inplace_predict(frame(values)) == pytest.approx(expected)
    assert caught[0].filename == __file__
    assert booster.inplace_predict(frame(values)[1:2]) == pytest.approx([10])  # unused ones are not
    scores, notices = by_command(saved(values))
    assert scores == pytest.approx(expected)
    assert warning in notices

    train, valid = frame(["red", "blue"]), frame(values)
    rows = xgb.DMatrix(valid, expected)
    with pytest.warns(UserWarning, match=warning):
        booster.eval(rows)
    with pytest.warns(UserWarning, match=f"(?s)the set 'valid'.*{warning}"):
        xgb.train(EXACT, xgb.DMatrix(train, [1, 2]), 1, [(rows, "valid")], verbose_eval=False)
    sets = ["--data", harness.save(train.assign(label=1))]
    sets += ["--valid", harness.save(valid.assign(label=1), "valid.csv")]
    assert harness.train(*sets, "--rounds", 1, "--workers", 2).stderr.count(warning) == 1


def test_new_numbers_in_a_numeric_column_are_counted_too():
    with pytest.warns(UserWarning, match="1 new value in 2 rows: '7'"):
        scores = model_of([1, 2]).inplace_predict(pd.DataFrame({"k": 1, "c": [7, 2, 7]}))
    assert scores == pytest.approx([MISSING, 20, MISSING])


def test_a_validation_sets_type_does_not_depend_on_who_holds_which_rows():
    def work(rank):
        valid = xgb.DMatrix(frame([["G"], ["1"]][rank]), [10])
        history = {}
        options = {"evals_result": history, "verbose_eval": False}
        xgb.train(EXACT, xgb.DMatrix(frame([1]), [10]), 1, [(valid, "valid")], **options)
        return history["valid"]["rmse"]

    assert python_jobs.results(2, work) == [[0], [0]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('k,c\n1,"NA"\n1,"ZA"\n1,\n', [10, 20, MISSING]),
        ("k,c\n1,NA\n1,ZA\n1,\n1,NULL\n1,None\n", [10, 20, MISSING, MISSING, 30]),
        ("k,c\n1,NA\n", [10]),
        ("k,c\n1,None\n", [30]),
        ('"k","c"\n1,"NA"\n1,NA\n1,"ZA"\n1,"NA"\n', [10, MISSING, 20, 10]),
    ],
    ids=["quoted", "bare", "alone", "a placeholder alone", "as R writes it"],
)
def test_a_word_for_missing_is_a_category_that_the_model_knows(text, expected):
    booster = model_of(["NA", "ZA", "None"])
    Path("rows.csv").write_text(text)
    assert by_command("rows.csv") == (pytest.approx(expected), "")
    matrix = xgb.DMatrix("rows.csv")
    assert booster.predict(matrix) == pytest.approx(expected)
    assert booster.predict(matrix.slice([0])) == pytest.approx(expected[:1])


def test_in_training_a_quoted_word_for_missing_is_text_except_among_numbers():
    rows = '"NA","NA","yes",10\n"ZA","1.5","no",20\nNA,"2.5","NA",30\n"","1","no",30\n'
    Path("rows.csv").write_text('"c","x","t","label"\n' + rows)
    settings = [f"{name}={value}" for name, value in EXACT.items()]
    job = harness.train("--data", "rows.csv", "--rounds", 2, *settings)
    table = {"c": pd.Categorical(["NA", "ZA", None, None]), "x": [None, 1.5, 2.5, 1]}
    same = xgb.DMatrix(pd.DataFrame(table | {"t": [1, 0, None, 0]}), [10, 20, 30, 30])
    for matrix in (same, xgb.DMatrix("rows.csv")):
        assert xgb.train(EXACT, matrix, 2).save_raw("json") == job.model


def test_what_the_user_calls_missing_is_missing_in_quotes_too():
    Path("rows.csv").write_text('c,label\n"NA",1\n"ZA",2\n')
    assert categories_of(xgb.train({}, xgb.DMatrix("rows.csv?missing=NA"), 1)) == [["ZA"]]


def test_a_class_called_na():
    Path("train.csv").write_text("x,label\n" + '1,"NA"\n2,"ZA"\n' * 9)
    Path("valid.csv").write_text("x,label\n1,NA\n2,ZA\n")
    options = ["objective=binary:logistic", "eval_metric=error", "--rounds", 2]
    job = harness.train("--data", "train.csv", "--valid", "valid=valid.csv", *options)
    assert job.scores("valid-error") == [0, 0]
    names = harness.treering("predict", "--model", "model.json", "--data", "valid.csv", "--class")
    assert names.finish().stdout.split() in (["NA", "ZA"], ['"NA"', "ZA"])
    assert "put it in quotes" in harness.refusal("train", "--data", "valid.csv", *options)


@pytest.mark.parametrize("case", ["padding", "dates and timestamps", "text and integers"])
def test_the_labels_of_a_validation_set_match_as_categories_do(case):
    classes, labels = SAME[case]
    if classes is DAYS:  # scikit-learn's metrics take no date objects
        classes = list(np.array(DAYS, "datetime64[D]"))
    x = pd.DataFrame({"x": [0, 1] * 9})
    model = xgb.XGBClassifier(n_estimators=2, eval_metric="error")
    model.fit(x, classes * 9, eval_set=[(x, labels * 9)], verbose=False)
    assert model.evals_result()["validation_0"]["error"] == [0, 0]
    assert model.score(x, labels * 9) == 1
    model.save_model("first.json")
    path = harness.save(x.assign(label=labels * 9))
    options = ["--init-model", "first.json", "eval_metric=error", "--rounds", 1]
    assert harness.train("--data", path, "--valid", f"v={path}", *options).scores("v-error") == [0]
