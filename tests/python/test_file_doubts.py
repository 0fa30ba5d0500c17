"""Files whose text leaves an option open are scored as in training, or refused."""

from pathlib import Path

import numpy as np
import pytest
import treering as xgb
from harness import predict, refusal
from matrices import EXACT

SCORE = ["predict", "--model", "model.json", "--data"]


def fit(matrix):
    booster = xgb.train(EXACT, matrix, 2)
    booster.save_model("model.json")
    return booster


@pytest.mark.parametrize("separator", [",", "\t", "|"])
def test_points_that_separated_thousands_in_training(separator):
    Path("train.csv").write_text(
        "k,pay,label\n1,1.200,10\n1,45.000,20\n1,900,30\n".replace(",", separator)
    )
    booster = fit(xgb.DMatrix("train.csv?thousands=."))
    Path("rows.csv").write_text("pay,k\n1.200,1\n45.000,1\n900,1\n".replace(",", separator))
    problem = "the column 'pay' has numbers of the form 1.200"
    assert problem in refusal(*SCORE, "rows.csv")
    for matrix in (xgb.DMatrix("rows.csv"), xgb.DMatrix("rows.csv").slice([0])):
        with pytest.raises(ValueError, match=problem):
            booster.predict(matrix)
    with pytest.raises(ValueError, match=problem):
        booster.eval(xgb.DMatrix("train.csv"))
    for option, expected in (("thousands", [10, 20, 30]), ("decimal", [30, 30, 30])):
        assert predict("rows.csv", f"--{option}=.") == pytest.approx(expected)
        assert booster.predict(xgb.DMatrix(f"rows.csv?{option}=.")) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("trained_on", "scored"),
    [
        ([1, 2, 3], "1.200\n2.000\n3.100"),
        ([1.1, 2.25, 3000], "1.100\n2.250\n3000"),
        ([1, 2, 3000], "0.5\n2.250\n3000"),
    ],
    ids=["small numbers", "fractions", "one number shows the mark"],
)
def test_ordinary_numbers_with_three_decimals_are_scored(trained_on, scored):
    booster = fit(xgb.DMatrix(np.c_[trained_on], [10, 20, 30], feature_names=["x"]))
    Path("rows.csv").write_text(f"x\n{scored}\n")
    assert predict("rows.csv") == pytest.approx([10, 20, 30])
    assert booster.predict(xgb.DMatrix("rows.csv")) == pytest.approx([10, 20, 30])


def test_indices_that_counted_from_one_in_training():
    Path("rows.svm").write_text("10 1:1 2:5\n20 1:2 2:5\n30 1:2 2:7\n")
    booster = fit(xgb.DMatrix("rows.svm?indexing_mode=1"))
    assert "--indexing-mode 1" in refusal(*SCORE, "rows.svm")
    with pytest.raises(ValueError, match="indexing_mode=1"):
        booster.predict(xgb.DMatrix("rows.svm"))
    shifted = booster.inplace_predict(np.array([[np.nan, 1], [np.nan, 2], [np.nan, 2]]))
    for mode, expected in ((1, [10, 20, 30]), (0, shifted)):
        assert predict("rows.svm", "--indexing-mode", mode) == pytest.approx(expected)
        matrix = xgb.DMatrix(f"rows.svm?indexing_mode={mode}")
        assert booster.predict(matrix) == pytest.approx(expected)


@pytest.mark.parametrize("first", [0, 1])
def test_one_index_more_than_in_training_is_ignored(first):
    Path("train.svm").write_text(f"10 {first}:1\n20 {first}:2\n")
    Path("rows.svm").write_text(f"0 {first}:1 {first + 1}:4\n0 {first}:2\n")
    booster = fit(xgb.DMatrix("train.svm"))
    assert predict("rows.svm") == pytest.approx([10, 20])
    assert booster.predict(xgb.DMatrix("rows.svm")) == pytest.approx([10, 20])


def test_a_row_with_no_values_gets_its_score():
    x = np.array([[1, 1], [2, 1], [np.nan, np.nan]])
    booster = fit(xgb.DMatrix(x, [10, 20, 30], feature_names=["x", "k"]))
    Path("rows.csv").write_text("x,k\n-,-\n1,1\n,\n2,1\n")
    assert predict("rows.csv") == pytest.approx([30, 10, 30, 20])
    assert booster.predict(xgb.DMatrix("rows.csv")) == pytest.approx([30, 10, 30, 20])
