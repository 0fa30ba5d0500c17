"""Runs the commands and examples of the README and docs/, on one machine with many names.

A block whose first line names a file, as in ```python fit.py, is saved for the commands to use.
"""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from harness import BUILD, ROOT, TREERING, Process, make_table, train
from hosted_jobs import LAX_MPI, SCRIPT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# These build or run the tests, take an hour, or need a system that has tests of its own.
NOT_RUN = re.compile(
    r"(make|cmake|ctest|nvcc|pip|docker|sudo|srun|torchrun) "
    r"|(jenkins|tests|benchmarks|scripts|\.venv)/|.*kubectl|.*s3://|python benchmarks/"
)
NOT_RUN_IN_PYTHON = re.compile(r"shap\.plots|import cupy")  # not among the tests' packages

# What the examples in Python take as given.
GIVEN = """
import numpy as np, pandas as pd, treering, treering as xgb
table = pd.read_csv("train.csv")
frame, price = table[["size", "count", "gappy"]], table.price
y, w = price, table.w
valid = xgb.DMatrix(frame, price)
frame.assign(price=price).to_parquet("valid.parquet")
paths = ["part.parquet"]
frame.assign(y=y).to_parquet(paths[0])
xgb.train({}, valid, 5, evals=[(valid, "v")], early_stopping_rounds=2).save_model("model.json")

def start_workers(args):
    import subprocess, sys
    code = f"from treering import collective as c\\nwith c.CommunicatorContext(**{args}): pass"
    for _ in range(2):
        subprocess.Popen([sys.executable, "-c", code])
"""
GIVEN_FOR_DASK = """
import dask.array, distributed, os
os.mkdir("sales")
frame.assign(price=price).to_parquet("sales/0.parquet")
cluster = distributed.LocalCluster(n_workers=2, processes=False, protocol="tcp", host="127.0.0.1",
                                   scheduler_port=8786, dashboard_address=None)
client = first_client = distributed.Client(cluster)
parameters = {"max_depth": 2}
X, y = (dask.array.from_array(part.to_numpy(), chunks=100) for part in (frame, price))
"""
# By page: what comes before and after its C++.
AROUND_CPP = {
    "cpp.md": (
        "#include <treering/learner.h>\nint main() {\n"
        "std::vector<float> values{1, 2, 3, 4}, labels{0, 3}; std::size_t columns = 2;",
        "}",
    ),
    "collective.md": (
        """#include <dmlc/io.h>
        #include <vector>
        struct Model : dmlc::Serializable {
          void Load(dmlc::Stream*) override {}
          void Save(dmlc::Stream*) const override {}
          std::size_t size() const { return 3; }
          void update(const std::vector<double>&) {}
          void save() const {}
        };
        void fill(std::vector<double>&, const Model&) {}""",
        "",
    ),
}


def blocks(page, language):
    """Pairs of a file's name, which may be empty, and the text."""
    return re.findall(rf"^```{language} ?(\S*)\n(.*?)^```", page.read_text(), re.M | re.S)


def commands(page):
    """For each block, the lines that are run."""
    for _, text in blocks(page, "sh"):
        lines = [] if "#SBATCH" in text else re.sub(r"\\\n", "", text).splitlines()
        if lines := [line for line in lines if not NOT_RUN.match(line)]:
            yield "\n".join(lines).replace("--cluster=kubernetes", "--cluster=kubernetes --dry-run")


def examples(page):
    return [text for name, text in blocks(page, "python") if not name]


def pages_with(find):
    return pytest.mark.parametrize("page", [p for p in PAGES if any(find(p))], ids=lambda p: p.name)


@pytest.fixture
def reader(site):
    """Runs a command as a reader would, who has the files that the pages speak of."""
    (machine,) = site.machines(1)
    machine.set_hosts("127.0.0.1 localhost scheduler", f"{machine.ipv4()} node-0 node-a a b c d")
    table = make_table(200).drop(columns=["colour", "town"])
    table = table[["label", "size", "count", "gappy"]].assign(id=table.index, w=1, date=20260101)
    table = table.assign(price=table.label.abs() + 1, late=table.index % 2)
    Path("parts").mkdir()
    for name in ["train.csv", "test.csv", "march.csv", "parts/0.csv"]:
        table.to_csv(name, index=False)
    table[["size"]].assign(**{"from": 1, "to": table.price}).to_csv("patients.csv", index=False)
    Path("train.libsvm").write_text("".join(f"{i % 3} 0:{i} 2:{i % 7}\n" for i in range(50)))
    Path("rank.libsvm").write_text("1 qid:1 0:1\n0 qid:1 0:2\n")
    Path("train.py").write_text(SCRIPT)
    Path("hosts").write_text("a slots=4\nb slots=4\n")
    Path("secret").write_text("a secret")
    for name, target in [("build", BUILD), ("tracker", ROOT / "tracker")]:
        Path(name).symlink_to(target)
    # test_ssh.py has the real one.
    Path("ssh").write_text('#!/bin/sh\nfor last; do :; done\nexec sh -c "$last"\n')
    Path("ssh").chmod(0o755)
    folders = [Path.cwd(), BUILD, ROOT / "tracker", Path(sys.executable).parent, os.environ["PATH"]]
    variables = {"PATH": ":".join(map(str, folders)), "MY_SETTING": 1, "MPLBACKEND": "agg"}
    return lambda *command: machine.run(*command, **variables, **LAX_MPI).finish()


@pages_with(commands)
def test_the_commands_run(page, reader):
    for name, text in blocks(page, "python"):
        if name:
            Path(name).write_text(text)
    model = train("--data", "train.csv", "--label", "price", "--rounds", 2).model
    Path("sales/year=2025").mkdir(parents=True)
    pd.read_csv("train.csv").to_parquet("sales/year=2025/0.parquet")
    for script in commands(page):
        Path("model.json").write_bytes(model)
        shutil.rmtree("saved", ignore_errors=True)
        reader("bash", "-ec", script.replace("=/mnt/scratch", "=.") + "\nwait")


def test_the_commands_on_buckets_run(bucket):
    bucket.put({"sales/0.parquet": make_table(200).rename(columns={"label": "price"}).to_parquet()})
    scripts = [text for page in PAGES for _, text in blocks(page, "sh")]
    lines = [line for text in scripts for line in text.splitlines() if "s3://" in line]
    assert lines
    for line in lines:
        bucket.treering(*line.replace("s3://lake", bucket.url).split()[1:]).finish()
    assert "model.json" in bucket.keys()  # noqa: SIM118


@pages_with(examples)
def test_the_examples_in_python_run(page, reader):
    code = "\n".join(text for text in examples(page) if not NOT_RUN_IN_PYTHON.search(text))
    code = code.replace('"/shared/', '"').replace('"/scratch/', '"')
    given = GIVEN
    if "dxgb" in code:
        given += GIVEN_FOR_DASK
        # Or Dask may hang at exit, when a client dials the cluster that it has just closed.
        code += "client.close(), first_client.close(), cluster.close()"
    if page.name == "README.md":
        given += "labels = table.late\n"
    reader(sys.executable, "-c", given + code)


@pages_with(lambda page: blocks(page, "cpp"))
def test_the_examples_in_cpp_run(page):
    before, after = AROUND_CPP[page.name]
    Path("main.cc").write_text("\n".join([before, *(t for _, t in blocks(page, "cpp")), after]))
    libraries = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-ltreering", "-ltreering-collective"]
    Process("c++", "-std=c++20", f"-I{ROOT}/include", "main.cc", *libraries).finish()
    Process(TREERING, "run", "-np", 2, "--", "./a.out").finish()


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_the_readme_leads_to_every_page():
    broken, listed = [], set()
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
            target = (page.parent / path).resolve() if path else page
            listed |= {target} if page == PAGES[0] else set()
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
    assert set(PAGES[1:]) - listed == set()


def test_the_manual_has_each_key_of_the_report():
    Path("train.csv").write_text("x,label\n1,2\n")
    train("--data", "train.csv", "--report", "run.json")
    run = json.loads(Path("run.json").read_text())
    manual = (ROOT / "docs/watching.md").read_text()
    assert [key for key in [*run, *run["ranks"][0]] if f"`{key}`" not in manual] == []
