"""Loops of `update`, `boost`, `eval` and `predict` cost one round a turn, and keep their bits."""

import copy
import gc
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import model_kinds as kinds
import numpy as np
import pandas as pd
import pytest
import treering
from harness import TREERING, Process
from treering import Booster, DMatrix

X, Y = kinds.features()
PARAMS = {"max_depth": 3, "nthread": 1}
ROUNDS = 20


def walks(booster):
    """How often all rows of a matrix were sent down one tree, outside the training itself."""
    return booster._learner.trees_walked


def fresh(booster):
    """The same model and parameters, with nothing kept."""
    return pickle.loads(pickle.dumps(booster))


def assert_as_fresh(booster, data, **options):
    found = booster.predict(data, **options)
    assert found.tobytes() == fresh(booster).predict(data, **options).tobytes()


def step(booster, train, *others):
    """One turn, with every result checked. A copy that keeps nothing must grow the same tree."""
    twin = fresh(booster)
    for model in (booster, twin):
        model.update(train, 0)
    assert booster.save_raw() == twin.save_raw()
    for data in (train, *others):
        assert_as_fresh(booster, data)
        assert_as_fresh(booster, data, output_margin=True)
        assert booster.eval(data) == fresh(booster).eval(data)


@pytest.mark.parametrize("kind", kinds.SHARED)
def test_every_kind_of_model_walks_each_tree_once(kind):
    train, valid = kinds.matrix(treering, kind), kinds.matrix(treering, kind)
    booster = Booster(kinds.params(kind))
    for _ in range(5):
        step(booster, train, valid)
    assert booster.save_raw() == kinds.train(treering, kind, 5).save_raw()
    in_a_round = len(booster.get_dump()) // 5
    # A first prediction keeps nothing. The training set's margins then come from the training.
    assert walks(booster) == in_a_round * (5 + 2 * 2 + 1)


def custom_round(booster, train, turn):
    margins = booster.predict(train, output_margin=True, training=True)
    booster.boost(train, turn, margins - Y, np.ones_like(Y))


def with_new_labels(booster, train, turn):
    train.set_label(Y + turn)
    booster.update(train, turn)


def with_new_weights(booster, train, turn):
    train.set_weight(np.random.default_rng(turn).random(len(Y)))
    booster.update(train, turn)


def with_new_parameters(booster, train, turn):
    booster.set_param({"max_depth": 2 + turn % 3, "learning_rate": 1 / (turn + 2)})
    booster.set_attr(turn=turn)
    booster.update(train, turn)


def with_either_objective(booster, train, turn):
    booster.update(train, turn, None if turn % 2 else lambda margins, _: (margins - Y, Y * 0 + 1))


@pytest.mark.parametrize(
    "add_round",
    [custom_round, with_new_labels, with_new_weights, with_new_parameters, with_either_objective],
)
def test_other_ways_to_add_a_round_walk_no_old_tree(add_round):
    train = DMatrix(X, Y)
    booster, twin = Booster(PARAMS), Booster(PARAMS)
    for turn in range(ROUNDS):
        twin = fresh(twin)
        for model in (booster, twin):
            add_round(model, train, turn)
    assert booster.save_raw() == twin.save_raw()
    assert walks(booster) <= 1


def test_a_schedule_goes_on_with_the_same_training():
    train, booster = DMatrix(X, Y), Booster(PARAMS)
    for turn in range(5):
        booster.set_param("eta" if turn % 2 else "learning_rate", 1 / (turn + 2))
        booster.set_attr(turn=turn)
        booster.update(train, turn)
    assert walks(booster) == 0  # a new training would have asked for the margins


def test_batches_in_turn_walk_each_tree_once():
    batches = [DMatrix(X[first::3], Y[first::3]) for first in range(3)]
    booster = Booster(PARAMS)
    for turn in range(ROUNDS):
        step(booster, batches[turn % 3])
    assert walks(booster) <= 3 * ROUNDS


def test_callbacks_predict_and_score_in_one_round():
    train, valid, other = DMatrix(X, Y), DMatrix(X[::2], Y[::2]), DMatrix(X[::3])

    class Watch(treering.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            assert_as_fresh(model, other)
            assert_as_fresh(model, train, output_margin=True, iteration_range=(0, epoch + 1))
            assert float(model.eval(valid).split(":")[1]) == evals_log["valid"]["rmse"][-1]

    options = {"early_stopping_rounds": ROUNDS, "verbose_eval": False, "callbacks": [Watch()]}
    booster = treering.train(PARAMS, train, ROUNDS, [(valid, "valid")], **options)
    assert walks(booster) == 3 * ROUNDS + 2


def test_ranges_of_rounds():
    train, valid = DMatrix(X, Y), DMatrix(X[::2], Y[::2])
    booster = Booster(PARAMS)
    for turn in range(ROUNDS):
        booster.update(train, turn)
        for rounds in [(0, 0), (0, turn // 2 + 1), (turn, turn + 1)]:
            assert_as_fresh(booster, valid, iteration_range=rounds)
    assert walks(booster) <= 3 * ROUNDS
    for end in (7, 3, 12, 12, 1):
        assert_as_fresh(booster, valid, iteration_range=(0, end))


def test_the_stages_of_a_loaded_model_walk_each_tree_once():
    data = DMatrix(X, Y)
    booster = fresh(treering.train(PARAMS, data, ROUNDS))
    for end in range(1, ROUNDS + 1):
        assert_as_fresh(booster, data, iteration_range=(0, end))
    assert walks(booster) == ROUNDS + 1


def frame():
    codes = np.nan_to_num(X[:, 3]).astype(int)
    columns = {"a": X[:, 0], "b": X[:, 1], "c": pd.Categorical.from_codes(codes, list("rstuvwxyz"))}
    return pd.DataFrame(columns).fillna({"a": -1})


def renamed(data):
    data.feature_names = ["b", "a", "c"]


def other_model():
    return treering.train({"max_depth": 1}, DMatrix(frame(), -Y), 5).save_raw()


CHANGES = {
    "labels": lambda _, data: data.set_label(-Y),
    "weights": lambda _, data: data.set_weight(np.abs(Y)),
    "names": lambda _, data: renamed(data),
    "load_model": lambda booster, _: booster.load_model(other_model()),
    "load_config": lambda booster, _: booster.load_config(Booster({"eta": 1}).save_config()),
    "base_score": lambda booster, _: booster.set_param("base_score", 7),
    "objective": lambda booster, _: booster.set_param("objective", "reg:pseudohubererror"),
    "max_bin": lambda booster, _: booster.set_param("max_bin", 4),
    "the model's names": lambda booster, _: renamed(booster),
    "the model's missing value": lambda booster, _: booster.set_attr(treering_missing='["-1"]'),
    "reset": lambda booster, _: booster.reset(),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("changed", [0, 1])
def test_nothing_that_is_kept_goes_stale(change, changed):
    sets, booster = [DMatrix(frame(), Y), DMatrix(frame(), Y)], Booster(PARAMS)
    for _ in range(3):
        step(booster, *sets)
    CHANGES[change](booster, sets[changed])
    for data in sets:
        assert_as_fresh(booster, data)
        assert_as_fresh(booster, data, validate_features=False)
    step(booster, *sets)


def test_each_copy_of_a_matrix_has_its_own_base_margins():
    train, booster = DMatrix(X, Y, base_margin=Y / 2), Booster(PARAMS)
    twin = copy.copy(train)
    twin.set_base_margin(-Y)
    for _ in range(ROUNDS):
        step(booster, train, twin)
    assert walks(booster) <= ROUNDS + 5
    train.set_base_margin(Y / 3)
    assert_as_fresh(booster, train)
    step(booster, train, twin)
    step(booster, twin, train)


def test_copies_and_slices_grow_apart():
    train, valid, booster = DMatrix(X, Y), DMatrix(X[::2], Y[::2]), Booster(PARAMS)
    for _ in range(4):
        step(booster, train, valid)
    models = [booster, booster.copy(), booster[:2], booster[1:], booster.with_one_base_score()]
    for _ in range(3):
        for index, model in enumerate(models):
            model.set_param("eta", 1 / (index + 1))
            step(model, train, valid)


def test_an_objective_may_predict_and_a_failure_leaves_the_booster_whole():
    train, booster = DMatrix(X, Y), Booster(PARAMS)

    def objective(margins, rows):
        assert margins.tobytes() == booster.predict(rows, output_margin=True).tobytes()
        booster.set_attr(seen=booster.num_boosted_rounds())
        return margins - Y, np.ones_like(Y)

    for turn in range(ROUNDS):
        booster.update(train, turn, objective)
    assert walks(booster) <= ROUNDS
    with pytest.raises(ZeroDivisionError):
        booster.update(train, 0, lambda *_: 1 / 0)
    step(booster, train)


def test_threads_predict_while_one_trains():
    train, valid, booster = DMatrix(X, Y), DMatrix(X[::2]), Booster(PARAMS)
    booster.update(train, 0)
    seen, done = set(), threading.Event()

    def watch(data):
        while not done.wait(0.0005):
            seen.add(booster.predict(data).tobytes())
        seen.add(booster.predict(data).tobytes())

    threads = [threading.Thread(target=watch, args=[data]) for data in (train, valid, valid)]
    for thread in threads:
        thread.start()
    try:
        for turn in range(1, 60):
            booster.update(train, turn)
    finally:
        done.set()
        for thread in threads:
            thread.join()
    stages = {
        fresh(booster).predict(data, iteration_range=(0, end)).tobytes()
        for data in (train, valid)
        for end in range(1, 61)
    }
    assert len(seen) >= 2
    assert seen <= stages


@pytest.mark.parametrize("on_another_thread", [False, True])
def test_a_second_update_is_refused_while_one_runs(on_another_thread):
    train, booster = DMatrix(X, Y), Booster(PARAMS)

    def second_update():
        with pytest.raises(treering.InputError, match="already adding a round"):
            booster.update(train, 0)

    def objective(margins, _rows):
        with ThreadPoolExecutor() as pool:
            pool.submit(second_update).result() if on_another_thread else second_update()
        return margins - Y, np.ones_like(Y)

    booster.update(train, 0, objective)
    assert booster.num_boosted_rounds() == 1
    step(booster, train)


def test_a_booster_keeps_no_dropped_matrix_alive():
    """A large matrix's values are in a temporary file, which is open for as long as they live."""

    def open_files():
        gc.collect()
        return len(list(Path("/proc/self/fd").iterdir()))

    x = np.random.default_rng(0).integers(0, 4, (30_000, 80)).astype(np.float32)
    booster = Booster({"max_depth": 1})
    booster.update(DMatrix(x[:10], x[:10, 0]), 0)
    before = open_files()
    sets = [DMatrix(x, x[:, 0]), DMatrix(x, x[:, 0])]
    for turn in range(3):
        booster.update(sets[0], turn)
        booster.eval_set([(sets[0], "train"), (sets[1], "valid")])
    assert open_files() >= before + 2
    sets.clear()
    assert open_files() == before


def test_the_margins_of_every_living_matrix_are_kept():
    booster = treering.train(PARAMS, DMatrix(X, Y), 3)
    sets = [DMatrix(X[:5], Y[:5]) for _ in range(200)]
    for data in sets + sets:
        booster.eval(data)
        booster.eval(DMatrix(X[:5], Y[:5]))
    assert walks(booster) == 3 * (200 + 400)


IN_A_JOB = """
import hashlib, os, pickle, signal
import numpy as np
import treering as xgb

with xgb.collective.CommunicatorContext():
    rank, size = xgb.collective.get_rank(), xgb.collective.get_world_size()
    x = np.random.default_rng(0).normal(size=(300, 4))
    own = x if size == 1 else [x[:100], x[100:], x[:0]][rank]
    train, valid = xgb.DMatrix(own, own[:, 0] * own[:, 1]), xgb.DMatrix(own, own[:, 0])
    booster, lines = xgb.Booster({"subsample": 0.8}), []
    for turn in range(12):
        if (rank, turn, os.environ.get("DMLC_NUM_ATTEMPT")) == (1, 6, "0"):
            os.kill(os.getpid(), signal.SIGKILL)
        if turn == 9:
            booster.set_param("max_depth", 2)
        booster.update(train, turn)
        lines.append(booster.eval_set([(train, "train"), (valid, "valid")], turn))
        for data in (train, valid):
            fresh = pickle.loads(pickle.dumps(booster))
            assert booster.predict(data).tobytes() == fresh.predict(data).tobytes()
    assert booster._learner.trees_walked <= 2 * 12 + 4, booster._learner.trees_walked
    with open(f"{size}.{rank}", "w") as out:
        out.write(hashlib.sha256(booster.save_raw() + repr(lines).encode()).hexdigest())
"""


def test_a_loop_in_a_job_outlasts_a_kill():
    Path("script.py").write_text(IN_A_JOB)
    job = Process(TREERING, "run", "-np", 3, "--", sys.executable, "script.py").finish()
    Process(sys.executable, "script.py").finish()
    assert job.stderr.count("restarting") == 1
    assert {Path(f"3.{rank}").read_text() for rank in range(3)} == {Path("1.0").read_text()}
