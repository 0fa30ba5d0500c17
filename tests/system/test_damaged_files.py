"""Models and checkpoints that contradict themselves, and names that look like syntax."""

import csv
import ctypes
import io
import json
import struct
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from harness import (
    STORED,
    TREERING,
    Process,
    predict,
    refusal,
    report,
    save,
    saved_rounds,
    stored_job,
    train,
    treering,
)

MOST_FEATURES = 2**27


class Model:
    """The stored model's JSON. Its first tree has 7 nodes, of which node 1 splits by category."""

    def __init__(self):
        self.document = json.loads((STORED / "format-1.json").read_text())
        self.learner = self.document["learner"]
        self.params = self.learner["learner_model_param"]
        self.objective = self.learner["objective"]
        self.forest = self.learner["gradient_booster"]["model"]
        self.tree = self.forest["trees"][0]

    def change(self, **parts):
        for part, values in parts.items():
            getattr(self, part).update(values)
        return self

    def without_names(self, features=3):
        self.learner.update(feature_names=[], feature_types=[])
        del self.forest["cats"]
        return self.change(params={"num_feature": str(features)})

    def with_trees(self, *trees):
        self.forest["gbtree_model_param"]["num_trees"] = str(len(trees))
        return self.change(
            forest={"trees": trees, "tree_info": [0] * len(trees), "iteration_indptr": []}
        )

    def save(self):
        Path("model.json").write_text(json.dumps(self.document))
        return "model.json"


def chain(features):
    """A split at 0.5 on each feature in turn. Split i has the leaf i on its left."""
    splits = len(features)
    size = 2 * splits + 1

    def by_node(of_splits, of_leaves):
        return [
            *(x for pair in zip(of_splits, of_leaves, strict=False) for x in pair),
            of_leaves[-1],
        ]

    return {
        "left_children": by_node(range(1, size, 2), [-1] * splits),
        "right_children": by_node(range(2, size, 2), [-1] * splits),
        "split_indices": by_node(features, [0] * splits),
        "split_conditions": by_node([0.5] * splits, range(splits + 1)),
        "default_left": [1] * size,
        "tree_param": {},
    } | dict.fromkeys(["loss_changes", "sum_hessian", "base_weights"], [1.0] * size)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"tree": {"left_children": [1, 0, 5, -1, -1, -1, -1]}}, "do not form a tree"),
        ({"tree": {"left_children": [1, 3, 3, -1, -1, -1, -1]}}, "do not form a tree"),
        ({"tree": {"left_children": [1, 3, 7, -1, -1, -1, -1]}}, "do not form a tree"),
        ({"tree": {"left_children": [1, 3, -1, -1, -1, -1, -1]}}, "only one child"),
        ({"tree": {"split_indices": [3, 1, 0, 0, 0, 0, 0]}}, "feature is out of range"),
        ({"tree": {"tree_param": {"num_nodes": "4000000000"}}}, "num_nodes"),
        ({"tree": dict.fromkeys(["left_children", "right_children"], [-1] * 7)}, "num_deleted"),
        ({"tree": {"sum_hessian": [1.0]}}, "wrong length"),
        ({"tree": {"categories": [0, 1, 3, 2**31]}}, "code is out of range"),
        ({"tree": {"categories_sizes": [2**31]}}, "categories are out of range"),
        ({"tree": {"categories_nodes": [3]}}, "categories are missing"),
        ({"tree": {"tree_param": {"size_leaf_vector": str(2**31)}}}, "too many categories"),
        ({"forest": {"tree_info": [0, 0, 1]}}, "output that the model does not have"),
        ({"forest": {"iteration_indptr": [0, 2**40, 3]}}, "rounds do not match"),
        ({"forest": {"iteration_indptr": [0, 0, 0, 3]}}, "fewer trees"),
        ({"params": {"num_feature": str(2**31)}}, "num_feature"),
        ({"params": {"num_class": str(2**31)}}, "num_class"),
        ({"params": {"num_class": "10000"}}, "num_class"),
        ({"params": {"num_target": "1000000"}}, "num_target"),
        ({"params": {"base_score": "[" * 100}}, "nests"),
    ],
    ids=str,
)
def test_a_model_that_contradicts_itself_is_refused(change, named):
    message = refusal("dump", "--model", Model().change(**change).save())
    assert "model.json" in message
    assert named in message


def test_counts_that_nothing_in_the_file_backs_are_refused():
    wide = Model().without_names(MOST_FEATURES)
    assert "num_feature is too large" in refusal("dump", "--model", wide.save())
    empty = Model().with_trees().change(params={"num_target": "1000000"})
    assert "num_target" in refusal("dump", "--model", empty.save())

    outputs = 50_000
    vectors = Model().change(params={"num_target": str(outputs)})
    vectors.tree.update(
        tree_param={"size_leaf_vector": str(outputs)},
        base_weights=[0] * 7 * outputs,
        categories=[0] * 10_000,
    )
    assert "too many categories" in refusal("dump", "--model", vectors.save())


def test_a_feature_cannot_be_split_both_ways():
    model = Model().without_names().change(tree={"split_indices": [1, 1, 0, 0, 0, 0, 0]})
    assert "split by value" in refusal("dump", "--model", model.save())


def test_a_huge_num_parallel_tree_is_not_trained_on():
    model = Model()
    model.forest["gbtree_model_param"]["num_parallel_tree"] = str(2**32 - 1)
    assert "num_parallel_tree" in refusal("train", *stored_job(), "--init-model", model.save())


def test_a_very_wide_model_predicts_but_refuses_contributions():
    last = MOST_FEATURES - 1
    model = Model().without_names(MOST_FEATURES).with_trees(chain([last, 5, 70]))
    model.change(params={"base_score": "0"}).save()
    rows = ["0 5:1", f"0 5:0 {last}:1", f"0 5:1 6:1 {last}:1", f"0 5:1 70:1 {last}:1"]
    Path("rows.libsvm").write_text("\n".join(rows) + "\n")
    assert predict("rows.libsvm").tolist() == [0, 1, 2, 3]
    args = ["--model", "model.json", "--data", "rows.libsvm", "--contribs"]
    assert "for each row" in refusal("predict", *args)


def test_a_very_deep_tree_needs_no_stack():
    depth = 20_000
    model = Model().without_names(300).with_trees(chain([i % 300 for i in range(depth)]))
    model.change(params={"base_score": "0"}).save()
    Path("rows.csv").write_text(",".join(["1"] * 300) + "\n")

    def on_a_small_stack(*args):
        script = 'ulimit -s 512 && exec "$@" --model model.json'
        return Process("sh", "-c", script, "sh", TREERING, *args)

    for form in ("text", "json", "dot"):
        assert on_a_small_stack("dump", "--format", form).finish().stdout.count("leaf") == depth + 1
    assert on_a_small_stack("predict", "--data", "rows.csv").finish().stdout == f"{depth}\n"
    explained = on_a_small_stack("predict", "--data", "rows.csv", "--contribs")
    assert "too deep" in explained.finish(status=2).stderr


def test_importance_beyond_float32_is_still_json():
    model = Model().change(tree={"loss_changes": [3e38] * 7})
    args = ["--model", model.save(), "--importance", "total_gain", "--format", "json"]
    assert json.loads(treering("dump", *args).finish().stdout)["x"] > 3e38


def test_names_stay_text_in_every_output():
    name = 'a"] \\N <b>&lt;\n0:leaf=9\t\x1b[2J\\'
    shown = r'a"] \N <b>&lt;\n0:leaf=9\t\x1b[2J' + "\\"
    words = [f"{name}{i}" for i in range(2)]
    save(pd.DataFrame({name: words * 20, "label": words * 20}))
    train("--data", "train.csv", "--rounds", 1, "objective=binary:logistic", "eta=1")

    def output(*args):
        return treering(*args, "--model", "model.json").finish().stdout

    (root,) = json.loads(output("dump", "--format", "json"))
    assert root["split"] == name
    (word,) = root["split_condition"]
    condition = f"{shown}:{{{shown}{words.index(word)}}}"
    assert output("dump").splitlines()[1].startswith(f"0:[{condition}] yes=")
    assert output("dump", "--importance", "weight") == f"{shown}\t1\n"
    assert json.loads(output("dump", "--importance", "weight", "--format", "json")) == {name: 1}

    svg = subprocess.check_output(
        ["dot", "-Tsvg"], input=output("dump", "--format", "dot").encode()
    )
    assert ElementTree.fromstring(svg).findtext(".//{http://www.w3.org/2000/svg}text") == condition
    classes = csv.reader(io.StringIO(output("predict", "--data", "train.csv", "--class")))
    assert list(classes) == [[word.replace("\x1b", r"\x1b")] for word in words * 20]


class Checkpoint:
    """The checkpoint of format 1, with the place of each number, such as `column.0.bins`."""

    def __init__(self):
        self.content = bytearray((STORED / "format-1.checkpoint").read_bytes()[:-8])
        self.places = {}
        self._at = len("treering checkpoint\n") + 4
        column = dict.fromkeys(["feature", "bins", "first_slot", "first_cut"], "I")
        column |= dict.fromkeys(["categorical", "has_missing", "bounded"], "B")
        node = {"left": "I", "right": "I", "feature": "I", "value": "f", "default_left": "B"}
        node |= {"categorical": "B", "first_category": "I", "category_count": "I"}
        node |= dict.fromkeys(["gain", "cover", "weight"], "f")
        tree = {"output": "I", "node": [node], "category": ["I"]}
        parts = {
            "identity": [{"name": ["B"], "value": ["B"]}],
            "set": [{"rows": "Q", "weight": "d", "scale": "d"}],
            "base_score": ["f"],
            "column": [column],
            "dense_columns": "I",
            "slots": "I",
            "cut": ["f"],
            "unused": ["I"],
            "round": [{"tree": [tree], "score": ["d"]}],
        }
        for name, form in parts.items():
            self._read(name, form)
        assert self._at == len(self.content)

    def _read(self, path, form):
        if isinstance(form, dict):
            for name, part in form.items():
                self._read(f"{path}.{name}", part)
        elif isinstance(form, list):
            self._read(path, "Q")
            for i in range(self[path]):
                self._read(f"{path}.{i}", form[0])
        else:
            self.places[path] = ("<" + form, self._at)
            self._at += struct.calcsize(form)

    def __getitem__(self, path):
        form, at = self.places[path]
        return struct.unpack_from(form, self.content, at)[0]

    def __setitem__(self, path, value):
        form, at = self.places[path]
        struct.pack_into(form, self.content, at, value)

    def save(self, name="round-000003.checkpoint"):
        checksum = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
        checksum.argtypes, checksum.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64
        content = bytes(self.content)
        Path("saved").mkdir(exist_ok=True)
        file = Path("saved", name)
        file.write_bytes(content + struct.pack("<Q", checksum(content, len(content))))
        return file


TREE = "round.0.tree.0"


@pytest.mark.parametrize(
    ("path", "value", "named"),
    [
        ("round", 2**60, "counts"),
        ("cut", 2**60, "counts"),
        ("set.0.weight", 0, "weights"),
        ("set.0.rows", 1, "rows"),
        ("base_score.0", float("nan"), "base score"),
        ("column.0.feature", 1, "features"),
        ("column.0.bins", 2**32 - 1, "bins"),
        ("column.0.first_cut", 2**31, "cuts"),
        ("column.1.first_slot", 2**31, "bins"),
        ("dense_columns", 4, "features"),
        ("slots", 2**31, "bins"),
        ("cut.0", 1e9, "out of order"),
        (f"{TREE}.output", 1, "outputs"),
        (f"{TREE}.node.1.left", 1, "do not form a tree"),
        (f"{TREE}.node.2.right", 2**31, "do not form a tree"),
        (f"{TREE}.node.0.feature", 2**31, "feature"),
        (f"{TREE}.node.0.feature", 1, "type"),
        (f"{TREE}.node.3.feature", 2**31, "leaf"),
        (f"{TREE}.node.3.value", float("inf"), "finite"),
        (f"{TREE}.node.1.category_count", 2**31, "categories"),
        (f"{TREE}.category.3", 2**31, "categories"),
    ],
)
def test_a_checkpoint_that_contradicts_itself_is_refused_and_kept(path, value, named):
    checkpoint = Checkpoint()
    checkpoint[path] = value
    file = checkpoint.save()
    message = refusal("train", *stored_job())
    assert named in message.partition("is damaged: ")[2]
    assert file.exists()


def test_a_checkpoint_without_a_bin_for_the_gaps_in_the_data():
    checkpoint = Checkpoint()
    checkpoint["column.2.has_missing"] = 0
    checkpoint["slots"] -= 1
    checkpoint.save()
    assert "missing values do not match" in refusal("train", *stored_job(), "--workers", 2)


def test_a_checkpoint_without_its_last_score():
    checkpoint = Checkpoint()
    checkpoint["round.2.score"] = 0
    del checkpoint.content[-8:]
    checkpoint.save()
    assert "scores do not match" in refusal("train", *stored_job())


def test_a_checkpoints_name_cannot_keep_later_ones_from_being_saved():
    file = Checkpoint().save("round-999999.checkpoint")
    assert f"{file} is damaged: it holds 3 rounds" in refusal("train", *stored_job())
    file.rename("saved/round-999.checkpoint")
    Checkpoint().save()
    train(*stored_job(), "--rounds", 5)
    assert report()["resumed_from"] == 3
    assert saved_rounds()[-1][1] == 5
