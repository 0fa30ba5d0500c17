import sys

import pandas as pd
import sklearn.metrics
import xgboost
from harness import ROOT, TREERING, Process


def test_the_demo_survives_its_kill_and_is_as_accurate_as_xgboost():
    demo = Process(sys.executable, ROOT / "examples" / "demo.py", TREERING, ".").finish()
    assert "recovered in" in demo.stderr
    assert "the same bytes" in demo.stdout

    table = pd.concat([pd.read_csv("train.csv"), pd.read_csv("valid.csv")], keys=["train", "valid"])
    labels = table.pop("arrival") == "on time"
    table = table.astype(dict.fromkeys(["carrier", "origin", "dest"], "category"))
    fit, valid = (
        xgboost.DMatrix(table.loc[part], labels[part], enable_categorical=True)
        for part in ("train", "valid")
    )
    theirs = xgboost.train({"objective": "binary:logistic", "max_depth": 8}, fit, 100).predict(
        valid
    )
    assert demo.scores("valid-logloss")[-1] < 1.01 * sklearn.metrics.log_loss(
        labels["valid"], theirs
    )
