"""No module above the platform imports itself through others, even in a function or for type checking."""

import ast
import graphlib

import pytest

from workbench.core.resources import ROOT

PACKAGES = ("course", "labs", "ui", "experiments")


def sources():
    found = {}
    for package in PACKAGES:
        for path in (ROOT / "workbench" / package).rglob("*.py"):
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
            found[name] = path.read_text("utf-8")
    return found


def imports_in(source, modules):
    imported = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            imported.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "A relative import would be missed."
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                imported.add(submodule if submodule in modules else node.module)
    return imported & set(modules)


def a_cycle_among(modules):
    graph = {name: imports_in(source, modules) for name, source in modules.items()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def test_no_modules_import_each_other():
    modules = sources()
    assert "workbench.course.simulator" in modules
    assert a_cycle_among(modules) == []


@pytest.mark.parametrize(
    "back", ["import p.a", "def later():\n    from p.a import name", "if TYPE_CHECKING:\n    from p import a"]
)
def test_a_cycle_is_found_however_its_import_is_written(back):
    assert set(a_cycle_among({"p.a": "from p.b import name", "p.b": back})) == {"p.a", "p.b"}


def test_labs_and_the_course_reach_the_platform_only_through_its_public_calls():
    for package in ("course", "labs", "ui", "experiments", "evals"):
        for path in (ROOT / "workbench" / package).rglob("*.py"):
            nodes = ast.walk(ast.parse(path.read_text("utf-8")))
            assert "internals" not in {node.attr for node in nodes if isinstance(node, ast.Attribute)}, path
