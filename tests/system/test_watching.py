"""The progress bar, the closing summary, the reports and the trace."""

import hashlib
import json
import re
import signal
import termios
from html.parser import HTMLParser
from pathlib import Path

import pytest
from harness import (
    TREERING,
    Process,
    make_table,
    refusal,
    report,
    save,
    start_by_hand,
    train,
    treering,
    wait_until,
)
from screens import BAR, Terminal

STAGES = ["starting", "reading", "binning", "recovering", "training"]
STEPS = ["gradients", "histograms", "partitioning", "margins", "metrics", "output"]


@pytest.mark.parametrize("workers", [[], ["--workers", 2]])
def test_a_terminal_gets_a_bar_that_leaves_nothing_behind(workers):
    args = ["--data", save(make_table(2000)), "--valid", "train.csv", "--rounds", 30]
    terminal = Terminal(TREERING, "train", *args, *workers).finish()
    bars = BAR.findall(terminal.raw)
    assert list(dict.fromkeys(bar.split()[0] for bar in bars)) == ["reading", "binning", "training"]
    assert re.fullmatch(r"training \[[#.]{16}\] \d+/30, \d+ s left, valid-rmse \d\.\d{5}", bars[-1])
    assert "\x1b" not in terminal.screen
    assert train(*args).stdout in terminal.screen


@pytest.mark.parametrize(
    ("args", "options"),
    [([], {"TERM": "dumb"}), ([], {"redirect": "| cat"}), (["verbosity=0"], {})],
)
def test_there_is_no_bar_where_it_would_be_in_the_way(args, options):
    raw = (
        Terminal(
            TREERING, "train", "--data", save(make_table(100)), "--rounds", 2, *args, **options
        )
        .finish()
        .raw
    )
    assert "[1]\ttrain-rmse" in raw
    assert "\x1b" not in raw


@pytest.mark.parametrize("workers", [[], ["--workers", 1]])
def test_an_error_takes_the_bar_away(workers):
    terminal = Terminal(
        TREERING, "train", "--data", save(make_table(100)), "objective=reg:gamma", *workers
    ).finish(2)
    assert BAR.search(terminal.raw)
    assert "\x1b" not in terminal.screen
    assert "treering: error" in terminal.screen


@pytest.mark.parametrize("workers", [[], ["--workers", 2]])
def test_so_does_a_signal(workers):
    # Without round lines on the terminal, each of which would erase it.
    args = ["--data", save(make_table(2000)), "--rounds", 10**6, *workers]
    terminal = Terminal(TREERING, "train", *args, redirect=">/dev/null")
    wait_until(lambda: "training [" in terminal.raw)
    terminal.job.process.terminate()
    assert "\x1b" not in terminal.finish(128 + signal.SIGTERM).screen


@pytest.mark.parametrize("workers", [[], ["--workers", 2]])
def test_a_terminal_that_is_stopped_does_not_stop_the_training(workers):
    args = ["--data", save(make_table(2000)), "--rounds", 1000, *workers]
    terminal = Terminal(TREERING, "train", *args, redirect=">log")
    wait_until(lambda: "training [" in terminal.raw)
    terminal.flow(termios.TCOOFF)
    wait_until(lambda: Path("model.json").exists() and "[999]" in Path("log").read_text())
    terminal.flow(termios.TCOON)
    assert "\x1b" not in terminal.finish().screen


def test_the_summary_and_the_report_account_for_each_rank():
    table = save(make_table(3000))
    job = train("--data", table, "--rounds", 20, "--workers", 3, "--report", "run.json")
    run = report()
    assert [(rank["rank"], rank["rounds"]) for rank in run["ranks"]] == [(i, 20) for i in range(3)]
    assert sum(rank["rows"] for rank in run["ranks"]) == 3000
    for rank in run["ranks"]:
        phases = rank["phases"]
        assert [name for name in STAGES + STEPS if phases[name] <= 0] == ["recovering"]
        assert sum(phases[name] for name in STEPS) == pytest.approx(phases["training"])
        assert 0 < rank["seconds_waiting"] < sum(phases[name] for name in STAGES)
        assert 0 < 20 * rank["seconds_per_round"] < phases["training"]
        assert rank["bytes_sent"] > 0
    slowest = max(run["ranks"], key=lambda rank: rank["seconds_per_round"])
    assert (run["slowest_rank"], run["faults"]) == (slowest["rank"], [])
    for line in [
        f"training {run['phases']['training']:.2f} s",
        f"waiting for peers: {run['seconds_waiting']:.2f} s",
        f"slowest: rank {slowest['rank']} on {slowest['host']}",
        "faults survived: 0",
        hashlib.sha256(job.model).hexdigest()[:16],
    ]:
        assert line in job.stderr


def test_fingerprints_follow_the_rows_and_not_the_files_or_workers():
    def fingerprints(*args):
        train("--rounds", 1, "--report", "run.json", "--valid", "held=train.csv", *args)
        return report()["fingerprints"]

    table = make_table(500)
    first = fingerprints("--data", save(table))
    assert fingerprints("--data", save(table, "other.tsv", sep="\t"), "--workers", 3) == first
    table.loc[250, "size"] += 1
    changed = fingerprints("--data", save(table, "other.csv"))["sets"]
    assert [name for name in changed if changed[name] != first["sets"][name]] == ["train"]


def after_a_kill(*args):
    job = treering("train", "--data", save(make_table(20_000)), "--workers", 3, *args)
    job.wait_for(r"^\[3\]")
    job.worker(0).kill()
    return job.finish()


def test_a_fault_is_in_the_summary_the_report_and_the_trace():
    job = after_a_kill("--rounds", 1000, "--report", "run.json", "--trace", "trace.json")
    assert re.search(r"faults survived: 1\n +at [\d.]+ s, rank 0: it was killed", job.stderr)
    run = report()
    assert [fault["rank"] for fault in run["faults"]] == [0]
    replaced, *survivors = run["ranks"]
    assert all(rank["phases"]["recovering"] > 0 for rank in survivors)
    assert all(replaced["started"] > rank["started"] for rank in survivors)

    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events if event["ph"] == "i"] == ["fault"]
    for rank in run["ranks"]:
        spans = [one for one in events if one["ph"] == "X" and one["pid"] == rank["rank"] + 1]
        rounds = [span["args"]["round"] for span in spans if span["name"] == "round"]
        assert (len(rounds), rounds[-1]) == (rank["rounds"], 999)
        assert {span["name"] for span in spans} > set(STEPS)
        # Perfetto drops a span that overlaps another without lying inside it.
        open_until = []
        for span in sorted(spans, key=lambda span: (span["ts"], -span["dur"])):
            open_until = [end for end in open_until if end > span["ts"]]
            assert all(span["ts"] + span["dur"] <= end for end in open_until)
            open_until.append(span["ts"] + span["dur"])


def test_the_wait_for_a_frozen_worker_counts_as_waiting():
    args = ["--data", save(make_table(20_000)), "--rounds", 1000, "--report", "run.json"]
    job = treering("train", *args, "--workers", 2, "--timeout", 4)
    job.wait_for(r"^\[3\]")
    job.worker(1).suspend()
    job.finish()
    assert report()["ranks"][0]["seconds_waiting"] > 2.5


def test_a_trace_that_cannot_be_written_does_not_cost_the_model():
    args = ["--data", save(make_table(100)), "--rounds", 200, "gamma=1e30", "--trace", "trace.json"]
    args += ["--workers", 2]
    limit = len(train(*args).model)
    assert Path("trace.json").stat().st_size > limit
    for name in ("model.json", "trace.json"):
        Path(name).unlink()
    job = Process("prlimit", f"--fsize={limit}", TREERING, "train", *args).finish()
    assert "there is no trace" in job.stderr
    assert (Path("model.json").stat().st_size, Path("trace.json").exists()) == (limit, False)


def test_faults_outlive_the_tracker(long_job):
    args = [*long_job[0], "--rounds", 3000]
    tracker, variables, workers = start_by_hand(args, "--timeout", 300)
    workers[1].process.kill()
    workers[1] = treering("train", *args, DMLC_TASK_ID=1, **variables)
    tracker.wait_for(r"recovered in")
    workers[0].process.suspend()  # so that the job is still there for the next tracker
    tracker.process.kill()
    tracker.process.wait()
    port = variables["DMLC_TRACKER_PORT"]
    again = treering("tracker", "--workers", 2, "--timeout", 300, "--port", port)
    again.wait_for("taking over")
    workers[1].process.suspend()  # until the other has found it too
    workers[0].process.resume()
    address = f"127.0.0.1:{port}"
    wait_until(lambda: "expected" not in treering("status", address).finish().stdout)
    workers[1].process.resume()
    for process in [*workers, again]:
        process.finish()
    assert [fault["rank"] for fault in report()["faults"]] == [1, None]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)

    def of_class(self, name):
        classes = [(tag, attrs.get("class", "").split()) for tag, attrs in self.elements]
        return [tag for tag, names in classes if name in names and tag != "i"]


def test_the_page_has_the_curves_the_features_and_the_timeline():
    metrics = ["eval_metric=mae", "eval_metric=rmse"]
    after_a_kill("--rounds", 1500, "--valid", "train.csv", "--report", "run.HTML", *metrics)
    page = Page("run.HTML")
    assert len(page.of_class("curve")) == 4
    assert {"size", "count", "gappy", "colour", "town"} < set(page.texts)
    assert [len(page.of_class(name)) for name in ("reading", "recovering", "fault")] == [3, 2, 1]
    assert hashlib.sha256(Path("model.json").read_bytes()).hexdigest() in page.texts


@pytest.mark.parametrize("start", [[], ["--init-model", "start.json"]], ids=len)
def test_the_page_shows_the_best_rounds_scores_beside_its_number(start):
    table = make_table(700)
    args = ["--data", save(table[:500]), "--valid", save(table[500:], "valid.csv")]
    Path("start.json").write_bytes(train(*args, "--rounds", 2).model)
    args += [*start, "--rounds", 500, "--early-stopping", 5]
    train(*args, "--report", "run.html")
    train(*args, "--report", "run.json")
    best, texts = report()["best_iteration"], Page("run.html").texts
    assert f"best round: {best}" in texts
    for name, scores in report()["metrics"].items():
        score = scores[best - report()["first_round"]]
        assert f"{score:.5f}" != f"{scores[-1]:.5f}"
        assert f"{name.partition('-')[0]}: {score:.5f}" in texts


def test_names_stay_text_in_a_page_that_loads_nothing():
    name = "\"'><img/src=x>&lt;"
    table = make_table(300).rename(columns={"size": name, "town": "é" * 50})
    args = ["--data", save(table), "--valid", "<script>=train.csv", "--model", "<b>.json"]
    treering("train", *args, "--report", "run.html").finish()
    page = Page("run.html")
    assert name in page.texts
    assert "é" * 30 + "…" in page.texts
    assert not {"script", "img", "b", "link"} & {tag for tag, _ in page.elements}
    assert not [attrs for _, attrs in page.elements if {"src", "href"} & attrs.keys()]


@pytest.mark.parametrize(
    "args",
    [
        ["--rounds", 0],
        ["--rounds", 1],
        ["gamma=1e30"],
        ["disable_default_eval_metric=1"],
        ["objective=binary:logistic", "eval_metric=auc", "--valid", "zeros.csv"],
    ],
)
def test_a_run_with_little_to_show_still_gives_a_page_and_a_trace(args):
    table = make_table(100, classes=2)
    save(table.assign(label=0), "zeros.csv")
    job = train("--data", save(table), "--report", "run.html", "--trace", "trace.json", *args)
    assert not re.search(r"\b-?(nan|inf)\b", str(Page("run.html").elements) + job.stderr)
    assert json.loads(Path("trace.json").read_text())["traceEvents"]


@pytest.mark.parametrize("path", ["train.csv", "model.json", "run.json"])
def test_a_trace_overwrites_nothing(path):
    args = ["--data", save(make_table(50)), "--report", "run.json", "--trace", path]
    assert "would overwrite" in refusal("train", *args)
