"""A matrix holds what it was given, keeps large values in files, and reuses its bins."""

import os
import threading
from pathlib import Path

import harness
import numpy as np
import pandas as pd
import pytest
import python_jobs
import scipy.sparse as sp
import treering as xgb
from matrices import Feed, fit, mixed, model, numbers, values
from treering.matrix import BorrowedMatrix

KINDS = [xgb.DMatrix, xgb.QuantileDMatrix]
IN_MEMORY = 8 << 20  # larger values go into files


def large(rows=45_000, features=50):
    x, y = numbers(rows, features)
    assert x.nbytes > IN_MEMORY
    return x, y


def present(x):
    rows, columns = np.nonzero(~np.isnan(x))
    return sp.csr_array((x[rows, columns], (rows.astype("i"), columns.astype("i"))), x.shape)


def spill_files():
    links = [path for path in Path("/proc/self/fd").iterdir() if path.is_symlink()]
    # Where a file cannot be made without a name, it has one for a moment.
    names = (f"{Path.cwd()}/#", f"{Path.cwd()}/treering-")
    return [path for path in links if str(path.readlink()).startswith(names)]


def lose_raw_values():
    """From here on, a training that reads the spilled values fails."""
    assert spill_files()
    for path in spill_files():
        os.truncate(path, 0)


@pytest.fixture(autouse=True)
def spill_here(scratch, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(Path.cwd()))


def run_script(text):
    return harness.Process(*python_jobs.script(text)).finish().stdout


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("make", [numbers, large])
def test_the_callers_arrays_may_change(kind, make):
    x, y = make()
    booster = fit(BorrowedMatrix(x, y))
    expected = booster.inplace_predict(x)
    sparse = present(x)
    frame = pd.DataFrame(x, copy=False)
    matrices = [kind(x, y), kind(sparse, y), kind(frame, y, feature_names=[])]
    assert len(spill_files()) == (3 if make is large else 0)
    x[:] = y[:] = sparse.data[:] = 1
    sparse.indices[:] = sparse.indptr[:] = 2**30
    for matrix in matrices:
        assert model(matrix) == booster.save_raw("json")
        np.testing.assert_array_equal(booster.predict(matrix), expected)
    del matrices, matrix
    assert not spill_files()


def test_a_mapped_file_may_be_truncated():
    run_script("""
        class Truncate(xgb.callback.TrainingCallback):
            def after_iteration(self, *_):
                os.truncate("x.npy", 0)

        def mapped():
            np.save("x.npy", x)
            return np.load("x.npy", mmap_mode="r")

        x = np.random.default_rng(0).random((5000, 4), np.float32)
        y = x[:, 0]
        plain = xgb.XGBRegressor(n_estimators=3).fit(x, y, eval_set=[(x.copy(), y)])
        matrix = xgb.DMatrix(mapped(), y)
        os.truncate("x.npy", 0)
        assert xgb.train({}, matrix, 3).save_raw() == plain.get_booster().save_raw()
        model = xgb.XGBRegressor(n_estimators=3, callbacks=[Truncate()])
        model.fit(mapped(), y, eval_set=[(np.load("x.npy", mmap_mode="r")[:], y)])
        assert model.evals_result() == plain.evals_result()
    """)


def test_another_thread_may_refill_the_arrays_while_they_are_read():
    """Each call gives a result or an error, and the process lives."""
    output = run_script("""
        import threading
        import scipy.sparse as sp

        rng = np.random.default_rng(0)
        usual = rng.integers(0, 9, (20_000, 8)).astype(np.float32)
        usual[:, 4:][rng.random((20_000, 4)) < 0.9] = np.nan
        x, y = usual.copy(), rng.random(20_000)
        csr = sp.random_array((20_000, 8), density=0.2, format="csr", dtype=np.float32, rng=rng)
        csc, coo = csr.tocsc(), csr.tocoo()
        refills = [(x, usual, [np.nan, 3, 60_000, -5, np.inf])]
        refills += [(csr.data, csr.data.copy(), [np.nan, 3])]
        refills += [(a, a.copy(), [0, 7, -1, 2**30]) for a in (csr.indices, csc.indices, coo.row)]
        done = threading.Event()

        def refill():
            while not done.is_set():
                for array, original, others in refills:
                    array[:] = rng.choice(others) if rng.random() < 0.3 else original
                time.sleep(rng.random() / 500)

        types = ["q", "q", "c", "c"] * 2
        model = xgb.XGBRegressor(n_estimators=2, max_depth=3, feature_types=types, n_jobs=2)
        booster = model.fit(usual, y).get_booster().copy()
        calls = [
            lambda data: model.fit(data, y, eval_set=[(data, y.copy())], verbose=False),
            lambda data: xgb.XGBRegressor(n_estimators=1, max_depth=3).fit(data, y),
            lambda data: xgb.train({}, xgb.DMatrix(data, y, missing=3), 1),
            booster.inplace_predict,
        ]
        threading.Thread(target=refill, daemon=True).start()
        ended = 0
        for data in [x, x, csr, x, csr, csc, coo] * 8:
            for call in calls:
                try:
                    call(data)
                except ValueError:
                    pass
                ended += 1
        done.set()
        print("ended", ended)
    """)
    assert "ended 224" in output


@pytest.mark.parametrize("form", [np.asarray, present])
def test_slices_of_spilled_rows(form):
    x, y = large()
    rows = np.random.default_rng(1).integers(0, len(x), 50_000)
    whole = xgb.QuantileDMatrix(form(x), y)
    for chosen in (rows, rows[:5], rows[:0]):
        np.testing.assert_array_equal(values(whole.slice(chosen)), x[chosen])
    assert model(whole.slice(rows)) == model(BorrowedMatrix(x[rows], y[rows]))


def test_several_threads_spill_to_a_file_each():
    x = np.arange(9 << 20, dtype=np.float32).reshape(-1, 32)
    matrix = xgb.QuantileDMatrix(x, nthread=3)
    assert len(spill_files()) == 3
    np.testing.assert_array_equal(matrix.get_data().data, x.ravel())


def test_without_room_only_an_iterator_of_many_values_fails(monkeypatch):
    monkeypatch.setenv("TMPDIR", "absent")
    x, y = large()
    for small in (x[:100], Feed([{"data": x[:100]}])):
        np.testing.assert_array_equal(values(xgb.QuantileDMatrix(small)), x[:100])
    with pytest.raises(ValueError, match=r"values in absent: No such file(.|\n)*TMPDIR"):
        xgb.QuantileDMatrix(Feed([{"data": x}]))
    for kind, form in zip(KINDS, (np.asarray, present), strict=True):
        np.testing.assert_array_equal(values(kind(form(x), y)), x)


def test_values_stay_in_memory_under_a_limit_on_the_size_of_files():
    output = run_script("""
        import resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # as in a C++ program
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        print(xgb.QuantileDMatrix(np.ones((3000, 1000), np.float32)).num_nonmissing())
    """)
    assert int(output) == 3_000_000


def test_many_matrices_leave_the_program_half_of_its_descriptors():
    output = run_script("""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (20, 20))
        x = np.ones((2200, 1000), np.float32)
        matrices = [xgb.QuantileDMatrix(x) for _ in range(18)]
        files = [open(os.devnull) for _ in range(10)]
        print(*{matrix.num_nonmissing() for matrix in matrices})
    """)
    assert int(output) == 2_200_000


def test_raw_values_are_not_resident():
    output = run_script("""
        def peak():
            return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) << 10
        x = np.ones((1 << 18, 128), np.float32)
        before = peak()
        assert xgb.QuantileDMatrix(x, nthread=2).num_nonmissing() == x.size
        print((peak() - before) / x.nbytes)
    """)
    assert float(output) < 0.1


@pytest.mark.parametrize("kind", KINDS)
def test_later_trainings_do_not_read_the_raw_values(kind):
    x, y = large()
    matrix = kind(x, y, weight=np.abs(y))
    model(matrix)
    lose_raw_values()
    matrix.set_info(label=-y, weight=np.abs(y))
    assert model(matrix, max_depth=2) == model(BorrowedMatrix(x, -y, np.abs(y)), max_depth=2)
    with pytest.raises(ValueError, match="cannot read the matrix's values back"):
        model(matrix, max_bin=16)


def test_bins_follow_what_they_depend_on():
    x, y = numbers(600)
    matrix, given = xgb.QuantileDMatrix(x, y), {}
    changes = [
        {},
        {"weight": np.abs(y) ** 3},
        {"weight": [1, 50], "group": [100, 500]},
        {"group": [500, 100]},
        {"feature_types": ["c", "q", "c", "q", "q"]},
    ]
    for change in changes:
        matrix.set_info(**change)
        given |= change
        for max_bin in (4, 8, 4):
            assert model(matrix, max_bin=max_bin) == model(
                BorrowedMatrix(x, y, **given), max_bin=max_bin
            )


def test_bins_follow_the_columns_and_categories_of_a_continued_model():
    frame, y = mixed()
    few = frame[frame.town != frame.town.cat.categories[0]].iloc[:, ::-1]
    few = few.assign(town=few.town.cat.remove_unused_categories())
    start = fit(xgb.DMatrix(few, y[few.index]))
    matrix = xgb.QuantileDMatrix(frame, y)
    for earlier in (None, start, None):
        both = [
            xgb.train({}, rows, 2, xgb_model=earlier) for rows in (matrix, BorrowedMatrix(frame, y))
        ]
        assert both[0].save_raw() == both[1].save_raw()


def test_a_matrix_that_passed_as_numbers_is_checked_again_as_codes():
    matrix = xgb.DMatrix([[0.5], [1]], [0, 1])
    model(matrix)
    matrix.feature_types = ["c"]
    with pytest.raises(ValueError, match="a category's code is a whole number"):
        model(matrix)


def test_workers_reuse_bins_only_together():
    x, y = numbers(900)
    weight = np.where(np.arange(900) < 300, 1, np.abs(y) ** 3)
    own = xgb.QuantileDMatrix(x[:300], y[:300])
    alone = model(own, max_bin=8)

    def work(rank):
        def rows(end, **more):
            more = {name: given[300:end] for name, given in more.items()}
            return own if rank == 0 else xgb.QuantileDMatrix(x[300:end], y[300:end], **more)

        first = rows(600)
        sets = [first, first, rows(900), rows(900, weight=weight)]
        return [model(each, max_bin=8) for each in sets]

    plain = [(x[:600], y[:600])] * 2 + [(x, y), (x, y, weight)]
    expected = [model(xgb.DMatrix(*each), max_bin=8) for each in plain]
    assert python_jobs.results(2, work) == [expected] * 2
    assert model(own, max_bin=8) == alone


def test_threads_may_train_on_one_matrix_at_once():
    x, y = numbers(3000)
    matrix, sizes, start = xgb.QuantileDMatrix(x, y), [4, 8, 8, 16], threading.Barrier(4)

    def work(max_bin):
        start.wait()
        return {model(matrix, max_bin=max_bin) for _ in range(5)}

    found = [future.result() for future in python_jobs.on_threads(work, sizes)]
    assert found == [{model(BorrowedMatrix(x, y), max_bin=size)} for size in sizes]


@pytest.mark.parametrize("max_bin", [4, 256, 1000])
def test_a_binned_validation_set_has_exact_scores(max_bin):
    """Rows in C order are scored on their raw values, and those in any other layout on bins."""
    rng = np.random.default_rng(max_bin)
    x = np.column_stack([rng.normal(size=(3000, 3)), rng.integers(0, 6, 3000)]).astype(np.float32)
    x[:5, 0] = np.finfo(np.float32).max
    x[rng.random(x.shape) < [0, 0.3, 0.9, 0.1]] = np.nan
    y = np.isnan(x[:, 1:]).sum(axis=1) + np.nansum(np.sin(x), axis=1)
    odd = rng.choice(np.float32([np.nan, -3e38, 3.4028235e38, 50, -0.0, -0.5, 2.5, 6]), x.shape)
    valid = np.where(rng.random(x.shape) < 0.3, odd, x)
    sets = [(BorrowedMatrix(np.asarray(valid, order=order), y), order) for order in "CF"]
    history, rows = {}, xgb.DMatrix(x, y, feature_types=["q", "q", "q", "c"])
    xgb.train({"max_bin": max_bin}, rows, 20, sets, evals_result=history, verbose_eval=False)
    assert history["C"] == history["F"]
