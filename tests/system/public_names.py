"""Lists the names that the manual shows, which programs may rely on. Run it to update the list."""

import importlib
import inspect
import os
import re
import subprocess
import sys
import tempfile

from harness import BUILD, DMLC_SUBMIT, ROOT, STORED, TREERING, report, stored_job

LIST = STORED / "public-names.txt"
FOR_DEVELOPERS = {"architecture.md", "development.md", "simulator.md"}
MODULES = "callback collective config core dask plotting rabit sklearn tracker"


def output(*command):
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True
    ).stdout


def options():
    commands = re.findall(r"^  (\w+)  ", output(TREERING, "--help"), re.M)
    programs = {f"treering {name}": [TREERING, name] for name in commands}
    programs["dmlc-submit"] = [sys.executable, DMLC_SUBMIT]
    for name, command in programs.items():
        lines = re.findall(r"^  -.*?(?=  |$)", output(*command, "--help"), re.M)
        for option in re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", " ".join(lines)):
            yield f"{name} {option}"


def parameters():
    text = importlib.import_module("treering._core").document_parameters()
    for names, notes in re.findall(r"^\| (`.*?) \|.*\| (.*?) ?\|$", text.split("\n## ")[1], re.M):
        yield from (f"parameter {name}" for name in re.findall(r"`(.*?)`", names))
        if names == "`objective`":
            yield from (f"objective {name}" for name in re.findall(r"`(.*?)`", notes.split(";")[0]))


def variables():
    files = [file for top in ("src", "tracker") for file in (ROOT / top).rglob("*.cc")]
    text = "".join(file.read_text() for file in files)
    return [f"variable {name}" for name in re.findall(r'"((?:TREERING|DMLC)_[A-Z_]+)"', text)]


def report_keys():
    output(TREERING, "train", *stored_job(), "--valid", "train.csv", "--early-stopping", 1)
    run = report()
    yield from (f"report {key}" for key in run)
    yield from (f"report ranks.{key}" for key in run["ranks"][0])
    yield from (f"report phases.{key}" for key in run["phases"])


def compiled():
    """Without their arguments, since a new one with a default breaks no source."""
    libraries = [BUILD / f"libtreering{name}.so" for name in ("", "-collective", "-rabit")]
    symbols = output("nm", "--dynamic", "--demangle", "--defined-only", *libraries)
    headers = "".join(file.read_text() for file in (ROOT / "include").rglob("*.h"))
    declared = set(re.findall(r"\w+", re.sub("//.*", "", headers)))
    for name in re.findall(r" T ([\w:]+)(?:\[abi:\w+\])?(?:\(|$)", symbols, re.M):
        if declared.issuperset(name.split("::")) and "::State::" not in name:
            yield f"c++ {name}"


def arguments(name, function):
    """A positional one has its place in its name."""
    for place, one in enumerate(inspect.signature(function).parameters.values()):
        if one.kind is one.POSITIONAL_OR_KEYWORD and one.name != "self":
            yield f"{name} {place}:{one.name}"
        elif one.kind is one.KEYWORD_ONLY:
            yield f"{name} {one.name}"


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").startswith("treering")


def members(name, thing):
    if inspect.isfunction(thing):
        yield from arguments(name, thing)
    for owner in filter(is_ours, getattr(thing, "__mro__", ())):
        for key in vars(owner):
            if key.startswith("_") and not inspect.isfunction(vars(owner)[key]):
                continue
            if not key.startswith("_") or key.endswith("__"):
                yield f"{name}.{key}"
                if inspect.isfunction(method := getattr(thing, key, None)):
                    yield from arguments(f"{name}.{key}", method)


def python():
    seen = set()
    for path in ["treering", *(f"treering.{name}" for name in MODULES.split())]:
        module = importlib.import_module(path)
        for key in module.__all__:
            thing = getattr(module, key)
            yield f"python {path}.{key}"
            if id(thing) not in seen:
                seen.add(id(thing))
                yield from members(f"python {path}.{key}", thing)


def present():
    kinds = (options, parameters, variables, report_keys, compiled, python)
    return {name for kind in kinds for name in kind()}


def shown_in_manual(names):
    """Returns the names whose every part appears in the manual's examples or code spans."""
    pages = [page for page in (ROOT / "docs").glob("*.md") if page.name not in FOR_DEVELOPERS]
    text = "\n".join(page.read_text() for page in [ROOT / "README.md", *pages])
    code = " ".join(re.findall(r"```.*?```|`[^`]*`", text, re.S))
    word = r"(?<![\w-])--?[a-zA-Z][\w-]*|[a-zA-Z_]\w*"
    shown = {*re.findall(word, code), "__init__"}
    # The first word of a name only says what kind of thing it is.
    return {name for name in names if shown.issuperset(re.findall(word, name.split(" ", 1)[1]))}


def promised():
    """A line has a name and then, after a tab, its arguments."""
    for line in LIST.read_text().splitlines():
        name, _, rest = line.partition("\t")
        yield name
        yield from (f"{name} {word}" for word in rest.split())


def store(names):
    lines = {}
    for name in sorted(names):
        owner, _, word = name.rpartition(" ")
        if owner in lines and owner.startswith("python "):
            lines[owner].append(word)
        else:
            lines[name] = []
    LIST.write_text("".join(f"{k}\t{' '.join(v)}".strip() + "\n" for k, v in lines.items()))


if __name__ == "__main__":
    sys.path.insert(0, os.fspath(BUILD / "python"))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        store(shown_in_manual(present() | set(promised())))
