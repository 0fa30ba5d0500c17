"""A save that fails loses neither the old file, the model nor the run."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import treering as xgb
from treering.callback import TrainingCallback, TrainingCheckPoint

X = np.random.default_rng(0).random((200, 3))


def trained(rounds=3, **options):
    return xgb.train({}, xgb.DMatrix(X, X[:, 0]), rounds, **options)


@pytest.fixture(autouse=True)
def temporary(monkeypatch):
    Path("temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(Path("temporary").absolute()))


@pytest.mark.parametrize("path", ["gone/m.json", "hdfs://bucket/m.ubj", "/dev/full"])
def test_a_model_that_cannot_be_saved_is_left_once_where_the_error_says(path):
    booster = trained()
    for _ in range(2):
        with pytest.raises(ValueError, match="the model is kept as") as error:
            booster.save_model(path)
    (copy,) = Path("temporary").resolve().iterdir()
    assert f" {copy} " in str(error.value)
    assert copy.read_bytes() == booster.save_raw("ubj" if path.endswith("ubj") else "json")


def test_a_program_that_goes_on_after_failed_saves_leaves_only_its_latest_copies():
    booster = trained(20)
    for rounds in range(1, 21):
        with pytest.raises(ValueError, match="the model is kept as"):
            booster[:rounds].save_model(f"gone/{rounds}.json")
    kept = [xgb.Booster(model_file=copy) for copy in Path("temporary").iterdir()]
    assert sorted(each.num_boosted_rounds() for each in kept) == list(range(5, 21))


@pytest.mark.parametrize(
    "url", ["hdfs://b/x", Path("gs://b/x"), Path("gs://b/x").absolute(), Path("new://b/x")], ids=str
)
def test_no_argument_takes_a_url_for_a_path(url):
    class Batches(xgb.DataIter):
        def reset(self):
            pass

        def next(self, input_data):
            return False

    booster, estimator = trained(), xgb.XGBRegressor(n_estimators=1).fit(X, X[:, 0])
    scheme = re.search(r"(\w+):", str(url))[1]
    message = "has lost a slash" if scheme == "gs" else f"cannot read or write {scheme}://"
    for call in [
        xgb.DMatrix,
        lambda path: xgb.DMatrix(f"{path}?format=parquet"),
        lambda path: xgb.DMatrix(Batches(cache_prefix=path)),
        lambda path: xgb.Booster(model_file=path),
        lambda path: trained(xgb_model=path),
        booster.save_model,
        booster.dump_model,
        booster.get_dump,
        estimator.save_model,
        estimator.load_model,
        TrainingCheckPoint,
    ]:
        with pytest.raises(ValueError, match=message):
            call(url)
    assert list(Path().iterdir()) == [Path("temporary")]


def test_a_file_url_is_a_path():
    booster, url = trained(), Path("a b.json").absolute().as_uri()
    booster.save_model(url)
    assert Path("a b.json").read_bytes() == booster.save_raw("json")
    assert xgb.Booster(model_file=Path(url)).save_raw() == booster.save_raw()


@pytest.mark.parametrize(("as_pickle", "suffix"), [(False, "ubj"), (True, "pkl")])
def test_a_checkpoint_that_fails_is_a_warning_and_later_ones_are_saved(as_pickle, suffix):
    class Meddler(TrainingCallback):
        def before_iteration(self, model, epoch, evals_log):
            if epoch == 2:
                shutil.rmtree("saved")
                Path("saved").touch()
            if epoch == 3:
                Path("saved").unlink()
            return False

    saver = TrainingCheckPoint("saved", as_pickle=as_pickle, interval=1)
    with pytest.warns(UserWarning, match="later ones will be tried"):
        booster = trained(4, callbacks=[Meddler(), saver])
    assert booster.save_raw() == trained(4).save_raw()
    assert list(Path("saved").iterdir()) == [Path(f"saved/model_3.{suffix}")]
