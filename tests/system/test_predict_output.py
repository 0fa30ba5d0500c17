"""Which rounds `treering predict` uses, and what it and `treering dump` write."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from harness import make_table, predict, refusal, save, train, treering

PREDICT = ["predict", "--model", "model.json", "--data", "train.csv"]


def test_prediction_stops_at_the_best_round():
    valid = save(make_table(100, seed=1), "valid.csv")
    job = train("--data", save(make_table(300)), "--valid", valid, "--early-stopping", 5)
    scores = job.scores("valid-rmse")
    best = int(np.argmin(scores))
    assert 1 < best < len(scores) - 1
    for options, score in [([], scores[best]), (["--rounds", "all"], scores[-1])]:
        errors = predict(valid, *options) - pd.read_csv(valid).label
        assert np.sqrt(np.mean(errors**2)) == pytest.approx(score, abs=1e-5)
    assert predict(valid, "--leaf", "--from-round", 1).shape == (100, best)

    model = json.loads(job.model)
    model["learner"]["attributes"]["best_iteration"] = str(len(scores))
    Path("model.json").write_text(json.dumps(model))
    assert "--rounds all" in refusal(*PREDICT)


@pytest.mark.parametrize("name", ["p.feather", "p.csv.gz", "P.XLSX", "p.npy", "p.json", "p.zst"])
def test_text_is_not_written_under_the_name_of_another_format(name):
    train("--data", save(make_table(20)), "--rounds", 1)
    assert "end the name in .csv" in refusal(*PREDICT, "--output", name)
    assert not Path(name).exists()


def test_a_tsv_file_has_tabs():
    train("--data", save(make_table(50)), "--rounds", 1)
    treering(*PREDICT, "--contribs", "--output", "p.tsv").finish()
    found = np.loadtxt("p.tsv", np.float32, delimiter="\t")
    np.testing.assert_array_equal(found, predict("train.csv", "--contribs"))


def test_a_class_is_neither_a_formula_nor_a_terminals_command():
    formulas = ["=1+1", "+1+1", "-2*3", "@SUM(A1,A2)"]
    harmless = ["+", "-ve", "-1", "<=50K", "a=b", "a;=b", "Zürich", 'two\n"lines"']
    written = {name: "'" + name for name in formulas} | {name: name for name in harmless}
    written |= {"\x1b]0;title\x07": r"\x1b]0;title\x07", "\u009b2J": r"\xc2\x9b2J"}
    table = pd.DataFrame({"x": range(len(written)), "label": list(written)})
    train("--data", save(pd.concat([table] * 20)), "--rounds", 5, "objective=multi:softprob")
    job = treering(*PREDICT, "--class").finish()
    assert [cell for (cell,) in csv.reader(io.StringIO(job.stdout))] == [*written.values()] * 20
    assert "'=1+1" in job.stderr
    assert "\x1b" not in job.stderr


def test_a_dump_is_neither_a_formula_nor_a_terminals_command():
    name = "=a\x1b[2J\u009b\x7f"
    table = pd.DataFrame({name: ["b\u009b", "c\x1b"] * 10, "label": [0, 1] * 10})
    train("--data", save(table), "--rounds", 1)
    dumps = {
        (form, *more): treering("dump", "--model", "model.json", "--format", form, *more)
        for form in ("text", "json")
        for more in ((), ("--importance", "gain"))
    }
    texts = [job.finish().stdout for job in dumps.values()]
    assert not set("".join(texts)) & set("\x1b\u009b\x7f")
    assert texts[1].startswith("'=a")
    assert json.loads(texts[2])[0]["split"] == name
    assert list(json.loads(texts[3])) == [name]


def read_output(*options):
    text = treering(*PREDICT, *options).finish().stdout
    return pd.read_csv(io.StringIO(text), dtype={"id": str}, keep_default_na=False)


def test_kept_columns_stand_before_the_scores_whatever_their_place_in_each_file():
    table = make_table(600)
    train("--data", save(table), "--rounds", 3)
    expected = predict("train.csv")
    table["id"] = ["007", 'a, "b"', "two\nlines", "NA", "", "-1.50", "-a1b2", "@bob"] * 75
    save(table[:300], "parts/a.csv")
    save(table[300:][table.columns[::-1]], "parts/b.csv")
    scores = read_output("--data", "parts", "--keep", "ID,town")
    assert list(scores.columns) == ["id", "town", "prediction"]
    assert scores[["id", "town"]].to_numpy().tolist() == table[["id", "town"]].to_numpy().tolist()
    assert scores.prediction.astype(np.float32).tolist() == expected.tolist()


def test_the_header_names_each_kind_of_result():
    table = make_table(300, classes=3).replace({"label": {0: "low", 1: "mid", 2: "top"}})
    train("--data", save(table), "--rounds", 1, "objective=multi:softprob", "num_class=3")
    save(table[table.columns[::-1]])
    for options, start in [
        ([], ["prediction_low", "prediction_mid", "prediction_top"]),
        (["--class"], ["prediction"]),
        (["--leaf"], ["leaf_0", "leaf_1", "leaf_2"]),
        (["--contribs"], ["shap_town_low", "shap_colour_low"]),
    ]:
        columns = list(read_output("--keep", "label", *options).columns)
        assert columns[: len(start) + 1] == ["label", *start]
    assert columns[-1] == "bias_top"


def test_a_kept_formula_stays_text():
    train("--data", save(make_table(20)), "--rounds", 1)
    save(make_table(2).assign(id=["=1+1", "fine"]))
    job = treering(*PREDICT, "--keep", "id").finish()
    assert [line.split(",")[0] for line in job.stdout.splitlines()] == ["id", "'=1+1", "fine"]
    assert "changed 1 kept cell" in job.stderr


def test_columns_that_cannot_be_kept_are_refused():
    train("--data", save(make_table(20)), "--rounds", 1)
    assert "--keep 'absent'" in refusal(*PREDICT, "--keep", "absent", "--output", "out.csv")
    assert "two columns named 'town'" in refusal(*PREDICT, "--keep", "town,town")
    assert not Path("out.csv").exists()
