"""The package's imports point one way, as the table in docs/architecture.md says."""

import ast
import graphlib
import re

from harness import ROOT

PACKAGE = ROOT / "python-package/treering"
FILES = {
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for file in PACKAGE.rglob("*.py")
}


def imports_of(module):
    """All of them: also those inside functions, and those that only a type checker follows."""
    file = FILES[module]
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = [package.rsplit(".", node.level - 1)[0]] if node.level else []
            origin = ".".join(start + ([node.module] if node.module else []))
            for alias in node.names:
                name = f"{origin}.{alias.name}"
                yield name if name in FILES or name == "treering._core" else origin


def graph():
    return {module: set(imports_of(module)) & FILES.keys() for module in FILES}


def part_of(module):
    return f"{module}.__init__".split(".")[1]


def test_no_module_imports_itself_by_way_of_others():
    order = list(graphlib.TopologicalSorter(graph()).static_order())
    assert order.index("treering.matrix") < order.index("treering.training")


def test_a_part_imports_only_those_in_lower_layers():
    text = (ROOT / "docs/architecture.md").read_text().partition("## The Python package")[2]
    rows = re.findall(r"^\| (\d+) \| (.*?) \|", text.partition("\n## ")[0], re.M)
    layers = {
        name.removesuffix("/"): int(layer)
        for layer, names in rows
        for name in re.findall(r"`(.*?)`", names)
    }
    assert layers.keys() == set(map(part_of, FILES))
    upward = [
        f"{module} imports {other}"
        for module, others in graph().items()
        for other in others
        if part_of(other) != part_of(module) and layers[part_of(other)] >= layers[part_of(module)]
    ]
    assert upward == []


def test_supervision_knows_no_scheduler():
    modules = [module for module in FILES if part_of(module) == "_supervision"]
    libraries = {name.partition(".")[0] for module in modules for name in imports_of(module)}
    assert "cloudpickle" in libraries
    assert not libraries & {"dask", "distributed"}
