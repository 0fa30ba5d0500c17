import os
import sys
from pathlib import Path

import buckets
import harness
import pytest

# The package as built, here and in the scripts that tests start.
sys.path.insert(0, str(harness.BUILD / "python"))
os.environ["PYTHONPATH"] = sys.path[0]
os.environ["TREERING_BUILD"] = str(harness.BUILD)  # absolute, since tests change their folder

# These need CuPy, PyTorch, JAX and a real GPU. jenkins/gpu-check.sh runs them.
collect_ignore_glob = ["python/test_real_gpu*.py"]


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked as full")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("full"):
        config.hook.pytest_deselected(
            items=[one for one in items if one.get_closest_marker("full")]
        )
        items[:] = [one for one in items if not one.get_closest_marker("full")]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    # The kill switch must load ahead of a sanitizer's runtime.
    monkeypatch.setenv("ASAN_OPTIONS", "verify_asan_link_order=0:" + os.getenv("ASAN_OPTIONS", ""))
    yield
    while harness.started:
        harness.started.pop().close()


@pytest.fixture(params=["shm", "tcp"])
def transport(request, monkeypatch):
    """Runs the test on each."""
    monkeypatch.setenv("TREERING_TRANSPORT", request.param)
    return request.param


@pytest.fixture(scope="session")
def make_bucket():
    with buckets.running_store() as make:
        yield make


@pytest.fixture
def bucket(make_bucket):
    """A new, empty bucket in MinIO."""
    return make_bucket()


@pytest.fixture
def long_job():
    """Lasts long enough to be disturbed from outside."""
    args = [
        "--data",
        harness.save(harness.make_table(20_000)),
        "--rounds",
        1000,
        "--report",
        "run.json",
    ]
    reference = harness.train(*args)
    Path("model.json").write_text("an older model")
    return args, reference
