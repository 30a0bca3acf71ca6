"""The rules that keep the manual true."""

import re

import pytest

import fluid_onnx
from fluid_onnx import ops
from fluid_onnx.cli.ops import markdown
from tests.converting import ROOT, command

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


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
