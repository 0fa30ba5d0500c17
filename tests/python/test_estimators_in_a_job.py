"""Estimators, callbacks and `cv` give in a job what they give alone, also after a kill."""

import json
import sys
from pathlib import Path

import harness
import pytest

SCRIPT = """
import hashlib, json, os, signal, sys
import numpy as np
import treering as xgb
from sklearn.model_selection import KFold

class Kill(xgb.callback.TrainingCallback):
    def after_iteration(self, model, epoch, evals_log):
        if (epoch, rank, os.environ.get("DMLC_NUM_ATTEMPT")) == (3, victim, "0"):
            open("killed", "w").close()
            os.kill(os.getpid(), signal.SIGKILL)

def mine(values, cuts):
    return np.split(values, cuts)[rank] if xgb.collective.is_distributed() else values

def digest(estimator):
    return hashlib.sha256(estimator.get_booster().save_raw("json")).hexdigest()

def worst(y_true, y_pred):
    return float(1 - y_pred[np.arange(len(y_true)), y_true.astype(int)].min())

def first_label(y_true, y_pred):
    return float(y_true[0])

rng = np.random.default_rng(0)
x = rng.standard_normal((600, 3))
signal_ = x[:, 0] + rng.standard_normal(600)
order = np.argsort(-signal_)  # so that no worker has every class
x, grade = x[order], np.digitize(signal_[order], [-1, 1])
names = np.array(["low", "middle", "very high"])[grade]
victim = int(sys.argv[1])

with xgb.collective.CommunicatorContext():
    rank, out = xgb.collective.get_rank(), {}
    rows, held = mine(np.arange(600), [40, 40]), mine(np.arange(0, 600, 3), [0, 200])
    callbacks = [
        Kill(),
        xgb.callback.LearningRateScheduler(lambda epoch: 0.9**epoch),
        xgb.callback.TrainingCheckPoint(f"saved{rank}", interval=2),
        xgb.callback.EarlyStopping(4, min_delta=0.01, save_best=True),
    ]
    model = xgb.XGBClassifier(max_depth=2, subsample=0.7, eval_metric=worst, callbacks=callbacks)
    model.fit(x[rows], names[rows].tolist(), eval_set=[(x[held], names[held].tolist())])
    out["classifier"] = [digest(model), model.classes_.tolist(), model.evals_result()]

    ranker = xgb.XGBRanker(n_estimators=3).fit(x[rows], rows % 3, qid=rows // 20)
    out["ranker"] = [digest(ranker), ranker.score(x[rows], rows % 3, qid=rows // 20)]
    ranker.set_params(eval_metric=first_label)
    out["ranker by a function"] = ranker.score(x[rows], rows // 20, qid=rows // 20)

    params = {"objective": "multi:softprob", "num_class": 3, "max_depth": 2, "subsample": 0.7}
    data = xgb.DMatrix(x[rows], grade[rows])
    choices = {"even": {}, "stratified": {"stratified": True}, "given": {"folds": KFold(2)}}
    for name, options in choices.items():
        out[name] = xgb.cv(params, data, 3, as_pandas=False, verbose_eval=True, **options)
    queries = xgb.DMatrix(x[rows], rows % 3, qid=rows // 20)
    out["queries"] = xgb.cv({"objective": "rank:ndcg"}, queries, 3, as_pandas=False)
    with open(f"rank{rank}.json", "w") as file:
        json.dump(out, file)
"""


def results():
    paths = sorted([*Path().glob("rank*.json"), *Path().glob("saved*/*")])
    found = {str(path): path.read_bytes() for path in paths}
    for path in paths:
        path.unlink()
    return found


@pytest.mark.parametrize("victim", [0, 2])
def test_uneven_and_empty_shards_and_a_kill_change_nothing(victim):
    Path("script.py").write_text(SCRIPT)
    alone = harness.Process(sys.executable, "script.py", victim).finish()
    expected = results()
    job = harness.treering("run", "-np", 3, "--", sys.executable, "script.py", victim).finish()
    assert Path("killed").exists()
    assert results() == expected | dict.fromkeys(
        ["rank1.json", "rank2.json"], expected["rank0.json"]
    )
    assert job.stdout == alone.stdout
    assert "saved0/model_2.ubj" in expected
    assert json.loads(expected["rank0.json"])["classifier"][1] == ["low", "middle", "very high"]
    assert json.loads(expected["rank0.json"])["ranker by a function"] == 14.5
