"""The rules that keep the project's parts apart, and its manual true."""

import ast
import re

import pytest

import fluid_onnx
from fluid_onnx import ops
from fluid_onnx.cli import startup
from fluid_onnx.cli.ops import markdown
from tests.converting import ROOT, command

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def importers(package, *modules):
    found = set()
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) else []
            if any(f"{name}.".startswith(f"{module}.") for name in names for module in modules):
                found.add(path.relative_to(ROOT).as_posix())
    return found


def test_data_flows_one_way():
    assert not importers("fluid", "fluid_onnx", "onnx", "onnxruntime")
    assert importers("fluid", "paddle") == {"fluid/runner.py"}
    assert all(path.startswith("fluid_onnx/live/") for path in importers("fluid_onnx", "paddle"))
    assert not importers("fluid_onnx/graph", "fluid_onnx.makers", "fluid_onnx.passes", "fluid_onnx.scope")


def test_conversion_uses_only_the_parts_of_onnx_that_the_commands_load():
    paths = [path for path in (ROOT / "fluid_onnx").rglob("*.py") if path.parent.name not in ("validation", "int8")]
    trees = [ast.parse(path.read_text(encoding="utf-8")) for path in paths]
    accesses = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    used = {node.attr for node in accesses if getattr(node.value, "id", "") == "onnx"}
    assert {name for name in used if not name.endswith("Proto")} == set(startup.PARTS)


def test_makers_are_named_after_an_operator_that_they_make():
    names = {}
    for name, maker in ops.node_maker.items():
        names.setdefault(maker, set()).update(name.replace("pd_op.", prefix) + "_op" for prefix in ("", "pir_"))
    assert not {maker.__name__ for maker, allowed in names.items() if maker.__name__ not in allowed}


def test_the_page_of_operators_is_current(capsys):
    stale = "run: fluid-onnx ops --markdown > docs/operators.md"
    assert (ROOT / "docs" / "operators.md").read_text(encoding="utf-8") == markdown(), stale
    assert command(capsys, "ops")[1].splitlines()[-1] == f"{len(ops.node_maker)} operators"


def test_the_public_names_are_listed():
    page = (ROOT / "docs" / "python-api.md").read_text(encoding="utf-8")
    assert all(getattr(module, name) is not None for module in (fluid_onnx, ops) for name in module.__all__)
    assert not [name for name in (*fluid_onnx.__all__, *ops.__all__) if not re.search(rf"`{name}\b", page)]


def test_the_documented_helpers_exist():
    page = (ROOT / "docs" / "maker-reference.md").read_text(encoding="utf-8")
    helpers = set(re.findall(r"`scope\.([a-z_]+)\(", page))
    assert len(helpers) > 30
    assert not [name for name in helpers if not hasattr(ops.Scope, name)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert not [target for target in targets if not (page.parent / target).exists()]
