"""Under any memory_limit the model keeps its bytes, or the job is refused at the start."""

import os
import re
import signal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from chaos.pauses import running_a_fifth_of_the_time
from harness import (
    TREERING,
    Process,
    kill_at,
    make_table,
    refusal,
    save,
    script,
    train,
    treering,
    wait_until,
)

ROWS = 200_000
PAGED = "and are paged from"
ONE_THREAD = "nthread=1"


def write_table(path, seed):
    """Plain columns, flags that are bundled, mostly empty columns and categories: 25 MB of bins."""
    rng = np.random.default_rng(seed)
    columns = {f"x{i}": rng.integers(0, 200, ROWS) for i in range(60)}
    columns |= {f"flag{i}": rng.integers(0, 2, ROWS) for i in range(8)}
    # The later rows have more values here, so that pages differ in their bundles.
    columns["drift"] = rng.integers(0, 1 + np.arange(ROWS) // 5000)
    for i in range(16):
        columns[f"rare{i}"] = np.where(rng.random(ROWS) < 0.2, rng.integers(1, 9, ROWS), np.nan)
    # It has all 256 bins. Only the validation rows have gaps in it, and values beyond its last cut.
    columns["full"] = rng.normal(size=ROWS).round(3)
    if seed > 0:
        columns["full"][-3000:] = rng.choice([np.nan, 50], 3000)
    town = rng.integers(0, 30, ROWS)
    score = columns["x0"] / 100 + columns["x59"] / 150 + columns["flag3"] + (town % 3 == 0)
    score += np.nan_to_num(columns["rare5"]) / 4 + columns["drift"] / 30 + rng.normal(size=ROWS)
    score += np.nan_to_num(columns["full"]).clip(-2, 2)
    columns |= {"town": np.char.add("town ", town.astype(str)), "label": np.digitize(score, [3, 4])}
    pl.DataFrame(columns, nan_to_null=True).write_csv(path)


def write_libsvm(path):
    """Over 65,535 bins, so that slots take four bytes."""
    rng = np.random.default_rng(2)
    lines = []
    for _ in range(5000):
        features = np.sort(rng.choice(1500, rng.integers(0, 120), replace=False))
        cells = " ".join(f"{i}:{rng.integers(1, 99)}" for i in features)
        lines.append(f"{(features < 30).sum() % 3} {cells}\n")
    path.write_text("".join(lines) * 12)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    write_table(folder / "train.csv", 0)
    write_table(folder / "valid.csv", 1)
    write_libsvm(folder / "train.svm")
    yield folder
    for file in folder.iterdir():
        file.unlink()


@pytest.fixture
def args(files):
    Path("pages").mkdir()
    return ["--data", files / "train.csv", "max_depth=4", ONE_THREAD]


def needed_mebibytes(*args):
    errors = refusal("train", *args, "memory_limit=1M")
    return int(re.search(r"next: raise memory_limit to (\d+)M or more", errors)[1])


@pytest.fixture
def tight(args):
    return [*args, f"memory_limit={needed_mebibytes(*args)}M"]


def scratch_files(process):
    folder = f"{Path.cwd()}/pages/"
    links = Path(f"/proc/{process.pid}/fd").iterdir()
    return [link for link in links if str(link.readlink()).startswith(folder)]


GROWTH = [
    ["max_depth=5", "subsample=0.7", "colsample_bytree=0.6"],
    ["grow_policy=lossguide", "max_depth=0", "max_leaves=14"],
    ["objective=multi:softprob", "max_depth=3"],
    ["grow_policy=lossguide", "max_leaves=9", "colsample_bynode=0.5", "subsample=0.5"],
    ["objective=reg:absoluteerror", "num_parallel_tree=2", "max_depth=3"],
]


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(3, 20))]
)
def test_the_model_is_the_same_under_any_limit(files, seed):
    rng = np.random.default_rng(seed)
    data = ["--data", files / "train.csv", "--valid", files / "valid.csv"]
    if seed % 3 == 1:
        data = ["--data", files / "train.svm", "--valid", files / "train.svm"]
    args = [*data, *GROWTH[seed % len(GROWTH)], "--rounds", 6]
    free = train(*args, TMPDIR="absent")  # so the validation rows stay in memory, as raw values
    assert PAGED not in free.stderr
    Path("pages").mkdir()
    workers = 1 + seed % 2
    args += ["--workers", workers, f"nthread={rng.integers(1, 3)}", "scratch_dir=pages"]
    limit = needed_mebibytes(*args) + rng.integers(0, 3)
    faults = kill_at(f"{rng.integers(workers)}:0:send:{rng.integers(150, 220)}")
    paged = train(*args, f"memory_limit={limit}M", **(faults if workers > 1 else {}))
    assert (paged.model, paged.stdout) == (free.model, free.stdout)
    assert paged.stderr.count(PAGED) == 1
    assert ("restarting it" in paged.stderr) == (workers > 1)
    assert not list(Path("pages").iterdir())


def test_the_amount_that_a_refusal_names_is_enough(args):
    measure = script("""
        import resource, subprocess, sys
        subprocess.run(sys.argv[1:], check=True)
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
    """)
    least = needed_mebibytes(*args)
    assert not Path("model.json").exists()
    for limit in (least, least + 12):
        job = Process(*measure, TREERING, "train", *args, "--rounds", 2, f"memory_limit={limit}M")
        assert int(job.finish().stdout.split()[-1]) <= limit * 1024
        assert PAGED in job.stderr


@pytest.mark.parametrize(("value", "shown"), [("2KB", "2K"), ("3Mi", "3M"), ("1.5 MiB", "2M")])
def test_a_limit_may_be_spelt_as_in_dask_and_kubernetes(value, shown):
    errors = refusal("train", "--data", save(make_table(50)), f"memory_limit={value}")
    assert f"memory_limit is {shown}," in errors


@pytest.mark.parametrize("value", ["lots", "-1G", "4GG", "0.1", "nan"])
def test_a_limit_is_a_size(value):
    errors = refusal("train", "--data", "absent.csv", f"memory_limit={value}")
    assert "must be a number of bytes, with K, M or G" in errors


def in_namespace(set_up, *args):
    shell = ["unshare", "-Urm", "sh", "-ec", f'{set_up}; exec "$@"', "sh"]
    return Process(*shell, TREERING, "train", *args, "--rounds", 2)


def test_the_default_limit_follows_the_cgroup(args):
    def in_cgroup(mebibytes, *more):
        set_up = "mount -t tmpfs none /sys/fs/cgroup; "
        set_up += f"echo {mebibytes << 20} >/sys/fs/cgroup/memory.max"
        return in_namespace(set_up, *args, *more).finish()

    expected = train(*args, "--rounds", 2).stdout
    for mebibytes, workers, is_paged in [(60, 1, False), (24, 1, True), (40, 2, True)]:
        job = in_cgroup(mebibytes, "--workers", workers)
        assert (job.stdout, PAGED in job.stderr) == (expected, is_paged)


# The rows' values take 69 MB of the disk, and the bins then take some 20 MB more.
@pytest.mark.parametrize(("size", "contents"), [("20m", "the rows' values"), ("72m", "the bins")])
def test_a_full_disk_is_an_error(tight, size, contents):
    job = in_namespace(f"mount -t tmpfs -o size={size} none pages", *tight, "scratch_dir=pages")
    expected = f"cannot keep {contents} in pages: No space left on device\n  next: name a folder"
    assert expected in job.finish(1).stderr
    assert not Path("model.json").exists()


def test_a_folder_in_memory_draws_a_warning(tight):
    job = in_namespace("mount -t tmpfs none pages", *tight, "scratch_dir=pages").finish()
    assert "pages is a file system in memory" in job.stderr


def test_a_folder_that_cannot_be_written_is_an_error(args):
    said = refusal("train", *args, "scratch_dir=absent")
    assert "'absent' as scratch_dir: No such file or directory\n  next:" in said
    job = in_namespace("ulimit -f 8000", *args, "scratch_dir=pages").finish(1)
    assert "in pages: File too large" in job.stderr


@pytest.mark.parametrize("damage", ["truncated", "zeroed"])
def test_a_disk_that_loses_bins_is_an_error(tight, damage):
    job = treering("train", *tight, "--rounds", 10**6, "scratch_dir=pages")
    job.wait_for(r"^\[0\]")
    (file,) = scratch_files(job.process)
    assert not list(Path("pages").iterdir())
    assert "pages/" not in Path(f"/proc/{job.process.pid}/maps").read_text()
    with file.open("r+b") as bins:
        if damage == "truncated":
            bins.truncate(1 << 20)
        else:
            os.pwrite(bins.fileno(), bytes(4096), 1 << 20)
    assert "cannot read the bins back from pages" in job.finish(1).stderr
    assert not Path("model.json").exists()


@pytest.mark.full
def test_rows_move_between_workers_that_page(args):
    limit = f"memory_limit={needed_mebibytes(*args) + 5}M"
    job = treering("train", *args, limit, "--rounds", 10**6, "--workers", 2)
    job.wait_for(r"^\[0\]")
    with running_a_fifth_of_the_time(job.worker(1)):
        last = int(job.wait_for(r"moved [\d,]+ rows before round (\d+)")[1]) + 3
        job.wait_for(rf"^\[{last}\]")
    job.process.send_signal(signal.SIGTERM)
    wait_until(lambda: job.process.poll() is not None)
    assert PAGED in job.stderr
    assert job.stdout.startswith(train(*args, "--rounds", last).stdout)


PYTHON = """
    import re, sys
    import numpy as np
    import treering as xgb

    x = np.random.default_rng(0).integers(0, 200, (200_000, 140), np.uint8)
    y = x[:, 0] / 9 + x[:, 139] / 7
    params = {"max_depth": 3, "nthread": 1}
    expected = xgb.train(params, xgb.DMatrix(x, y), 2).save_raw()

    def tightest(train):
        try:
            train({"memory_limit": "1M"})
        except ValueError as error:
            limit = re.search(r"raise memory_limit to (\\w+)", str(error))[1]
            return {"memory_limit": limit, "scratch_dir": "."}

    def check(train, more):
        assert train(more).save_raw() == expected
        print("next", file=sys.stderr, flush=True)

    data = xgb.DMatrix(x, y)
    on_matrix = lambda more: xgb.train(params | more, data, 2)
    tight = tightest(on_matrix)
    # The matrix keeps its bins, which must be made again whenever they do not suit the limit.
    for more in (tight, tight, {}, tight):
        check(on_matrix, more)
    del data
    fit = lambda more: xgb.XGBRegressor(n_estimators=2, **params, **more).fit(x, y).get_booster()
    model = fit(tightest(fit))
    assert model.get_dump() == xgb.Booster(model_file=expected).get_dump()
"""


def test_python_pages_and_keeps_its_bins():
    steps = Process(*script(PYTHON)).finish().stderr.split("next\n")
    assert [PAGED in step for step in steps] == [True, True, False, True, True]
