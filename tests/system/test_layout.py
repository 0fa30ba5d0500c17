"""Includes point one way, as docs/architecture.md says, and the build's own files fit together."""

import functools
import graphlib
import os
import re

from harness import ROOT, Process

FOLDERS = ["src", "tracker", "python-package", "include"]


@functools.cache
def layers():
    """For each folder, all that it may include."""
    text = (ROOT / "docs/architecture.md").read_text().partition("## Layout")[2].partition("## ")[0]
    direct = {}
    for folders, below in re.findall(r"^\| (`.*?) \|.*\| ?(.*?) ?\|$", text, re.M):
        names = [name.removeprefix("src/") for name in re.findall(r"`(.*?)`", folders)]
        direct |= dict.fromkeys(names, frozenset(re.findall(r"[\w/-]+", below)))
    allowed = {}
    for name in graphlib.TopologicalSorter(direct).static_order():
        allowed[name] = {name}.union(*(allowed[below] for below in direct[name]))
    return allowed


def layer_of(path):
    """The innermost folder of the table that holds the file."""
    name = str(path.relative_to(ROOT)).removeprefix("src/")
    return max((layer for layer in layers() if name.startswith(f"{layer}/")), key=len, default=name)


def code_of(file):
    return re.sub(r"// .*", "", file.read_text())


@functools.cache
def includes():
    suffixes = {".h", ".cc", ".inc", ".cu", ".cuh"}
    files = [file for name in FOLDERS for file in (ROOT / name).rglob("*")]
    return {
        file: {
            place / name
            for name in re.findall(r'^#include ["<](.*)[">]', file.read_text(), re.M)
            for place in (ROOT / "src", ROOT / "include", ROOT, file.parent)
            if (place / name).is_file()
        }
        for file in files
        if file.suffix in suffixes
    }


def test_a_folder_includes_only_those_below_it():
    allowed, graph = layers(), includes()
    assert {layer_of(file) for file in graph} == allowed.keys()
    upward = [
        f"{file.relative_to(ROOT)} includes {header.relative_to(ROOT)}"
        for file, headers in graph.items()
        for header in headers
        if layer_of(header) not in allowed[layer_of(file)]
    ]
    assert upward == []


def test_dialects_are_guessed_behind_one_header():
    folder = ROOT / "src/formats/sniff"
    used = {h for file, headers in includes().items() if file.parent != folder for h in headers}
    assert {header.name for header in used if header.parent == folder} == {"sniff.h"}


def test_readers_spell_no_flags():
    readers = [file for file in includes() if layer_of(file) in ("io", "formats", "dataset")]
    assert ROOT / "src/formats/roles.cc" in readers
    assert [file.name for file in readers if re.search(r'"[^"\n]*--[a-z]', code_of(file))] == []


def test_jenkins_only_calls_what_runs_by_hand():
    targets = {*re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)}
    targets |= {f"python-{file.stem}" for file in (ROOT / "requirements").iterdir()}
    steps = re.findall(r"sh '(?:\w+=\S+ )?(.*)'", (ROOT / "jenkins/Jenkinsfile").read_text())
    assert len(steps) == 7
    for program, *words in map(str.split, steps):
        assert targets > set(words) if program == "make" else os.access(ROOT / program, os.X_OK)


def test_missing_libraries_are_one_message_with_the_command_that_installs_them():
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "ZLIB")]
    errors = Process("cmake", "-S", ROOT, "-B", "here", *hidden).finish(status=1).stderr
    assert errors.count("CMake Error") == 1
    assert "apt-get install libfmt-dev zlib1g-dev\n" in errors


def test_no_header_includes_itself_by_way_of_others():
    headers = {file: others for file, others in includes().items() if file.suffix != ".cc"}
    order = list(graphlib.TopologicalSorter(headers).static_order())
    assert order.index(ROOT / "src/base/error.h") < order.index(ROOT / "src/learn/trainer.h")


def test_no_two_types_share_a_name():
    """The linker would silently give both the same inline members, such as one destructor."""
    places = {}
    for file in includes():
        scopes = []
        pattern = (
            r"^namespace ?([\w:]*) \{|^(\}  // namespace)|^(?:class|struct) ([\w:]+)[^;(<\n]*\{"
        )
        for scope, end, name in re.findall(pattern, file.read_text(), re.M):
            if name and "" not in scopes:
                places.setdefault("::".join([*scopes, name]), set()).add(file.name)
            elif not name:
                scopes = scopes[:-1] if end else [*scopes, scope]
    assert "treering::FieldReader" in places
    assert {name: files for name, files in places.items() if len(files) > 1} == {}
