"""Python's paths as URLs. Each script runs in the store's network namespace."""

import json
import signal
import textwrap

import pytest
from harness import make_table, wait_until

TEXT = make_table(500).to_csv(index=False).encode()
START = """
import os, sys
import treering as xgb
url = sys.argv[1]
"""


def run(bucket, text, **variables):
    return bucket.python(START + textwrap.dedent(text), **variables)


def test_every_path_may_be_a_url_also_beside_pyarrow_and_after_a_fork(bucket):
    bucket.put({"t.csv": TEXT})
    job = run(
        bucket,
        """
        import pyarrow.fs
        from treering.callback import TrainingCheckPoint

        theirs, root = pyarrow.fs.FileSystem.from_uri(url)
        rows = xgb.DMatrix(f"{url}/t.csv?ignore=town")
        assert rows.num_col() == 4
        options = {"checkpoint_dir": f"{url}/saved", "report": f"{url}/run.html"}
        callbacks = [TrainingCheckPoint(f"{url}/every/", interval=2)]
        booster = xgb.train({}, rows, 3, callbacks=callbacks, **options)
        booster.save_model(f"{url}/m.ubj")
        booster.dump_model(f"{url}/dump.txt")
        assert theirs.open_input_file(f"{root}/m.ubj").read() == booster.save_raw()
        assert xgb.train({}, rows, 1, xgb_model=f"{url}/m.ubj").num_boosted_rounds() == 4
        if (child := os.fork()) == 0:
            same = xgb.Booster(model_file=f"{url}/m.ubj").save_raw() == booster.save_raw()
            os._exit(0 if same else 1)
        assert os.waitpid(child, 0)[1] == 0
        assert xgb.Booster(model_file=f"{url}/every/model_2.ubj").save_raw() == booster.save_raw()
        """,
    )
    assert job.finish().stderr == ""
    tops = {key.split("/")[0] for key in bucket.keys()}  # noqa: SIM118
    assert tops == {"t.csv", "saved", "run.html", "every", "m.ubj", "dump.txt"}


def test_a_forked_child_exits_in_the_usual_way(bucket):
    bucket.put({"t.csv": TEXT})
    job = run(
        bucket,
        """
        xgb.DMatrix(f"{url}/t.csv")
        for uses_store in (False, True):
            if (child := os.fork()) == 0:
                sys.exit(xgb.DMatrix(f"{url}/t.csv").num_col() if uses_store else 7)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        """,
    )
    assert (job.finish().stdout, job.stderr) == ("7\n5\n", "")


def test_ctrl_c_ends_a_wait_and_the_process_exits_with_the_request_still_open(bucket):
    # The objects are opened side by side, so other threads than Python's own wait too.
    bucket.put({f"lake/{i}.csv": TEXT for i in range(4)})
    bucket.fail("^HEAD .*csv", "stall", forever=True)
    job = run(
        bucket,
        """
        try:
            xgb.DMatrix(f"{url}/lake")
        except KeyboardInterrupt:
            sys.exit(9)
        """,
        TREERING_STORE_TIMEOUT=10_000,
    )
    wait_until(lambda: len(bucket.faults_met()) >= 2)
    job.process.send_signal(signal.SIGINT)
    assert job.finish(9).stderr == ""


def test_credentials_may_be_corrected_and_no_error_shows_them(bucket):
    bucket.put({"t.csv": TEXT})
    job = run(
        bucket,
        """
        for path in (f"{url}/t.csv", f"{url}/t.csv?ignore=town&sig=xyzzy"):
            try:
                xgb.DMatrix(path)
            except ValueError as error:
                print(error)
        os.environ["AWS_SECRET_ACCESS_KEY"] = "some-secret"
        print(xgb.DMatrix(f"{url}/t.csv").num_row(), "rows")
        """,
        AWS_SECRET_ACCESS_KEY="xyzzy",
    ).finish()
    assert all(text in job.stdout for text in ("credentials", "a token in it", "500 rows"))
    assert "xyzzy" not in job.stdout


@pytest.mark.full
def test_dask_resumes_from_a_bucket(bucket):
    job = run(
        bucket,
        """
        import dask.array as da, numpy as np, treering.dask as dxgb
        from distributed import Client

        outputs = {"checkpoint_dir": f"{url}/saved", "report": f"{url}/run.json"}
        loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
        with Client(n_workers=2, processes=False, **loopback) as client:
            x = da.from_array(np.random.default_rng(0).random((400, 3)), chunks=(100, 3))
            rows = dxgb.DaskDMatrix(client, x, x[:, 0])
            for rounds in (3, 5):
                dxgb.train(client, {}, rows, rounds, **outputs)
        """,
    )
    job.finish()
    assert json.loads(bucket.get("run.json"))["resumed_from"] == 3
