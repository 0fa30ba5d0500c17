"""A worker's other threads never take its share for the whole job. Real processes."""

from python_jobs import run, script

START = """
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(1)
x, y = np.zeros((4, 1)), np.full(4, 1.0 + 2 * task)
Path(f"{task}.csv").write_text("a,label\\n1,2\\n3,4\\n")
def beside(call, *args):
    return pool.submit(call, *args).result()
def mean():
    return xgb.train({}, xgb.DMatrix(x, y), 1).inplace_predict(x)[0]
def place():
    return collective.get_rank(), collective.get_world_size(), collective.is_distributed()
"""


def passes(text):
    finished = run(script(START + text + "\nprint('passed')")).finish()
    return finished.stdout == "passed\n" * 2 and "restarting" not in finished.stderr


def test_another_thread_is_refused_collectives_and_may_do_all_else():
    assert passes("""
assert beside(place) == (0, 1, False)
with collective.CommunicatorContext():
    rows = xgb.DMatrix(x, y)
    model = xgb.train({}, rows, 1)
    for call in (
        mean,
        lambda: model.eval(rows),
        lambda: xgb.cv({}, rows, 1, nfold=2),
        lambda: xgb.DMatrix(f"{task}.csv"),
        lambda: collective.allreduce(y, collective.Op.SUM),
        lambda: collective.checkpoint(y),
    ):
        assert f"rank {task} of 2 workers, but another thread" in str(pool.submit(call).exception())
    assert beside(place) == (task, 2, True)
    assert beside(lambda: model.predict(xgb.DMatrix(x))[0]) == 2
    assert beside(lambda: xgb.DMatrix(f"{task}.csv", split=False).num_row()) == 2
    assert mean() == 2
assert beside(mean) == y[0]
""")


def test_the_main_thread_is_refused_if_another_has_joined():
    assert passes("""
beside(collective.init)
try:
    sys.exit(f"the mean is {mean()}")
except xgb.InputError as error:
    assert "another thread" in str(error)
assert beside(mean) == 2
beside(collective.finalize)
""")


def test_any_thread_may_train_alone():
    assert passes("""
def own():
    with collective.alone():
        return mean(), place()
with collective.CommunicatorContext():
    assert own() == beside(own) == (y[0], (0, 1, False))
    assert mean() == 2 and beside(place) == (task, 2, True)
""")
