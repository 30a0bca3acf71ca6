"""The rules that keep the project's parts apart."""

import ast
from collections import Counter

import pytest

from fluid_onnx.cli import COMMANDS, startup
from tests.converting import ROOT, python

# From the top down. A part imports only from itself and from those after it.
LAYERS = [
    "fluid_onnx.__main__",
    "fluid_onnx.compat",
    "fluid_onnx.cli",
    "fluid_onnx.api",
    "fluid_onnx.compress",
    "fluid_onnx.validation",
    "fluid_onnx.running",
    "fluid_onnx.write",
    "fluid_onnx.wrapping",
    "fluid_onnx.targets",
    "fluid_onnx.passes",
    "fluid_onnx.translate",
    "fluid_onnx.makers",
    "fluid_onnx.ops",
    "fluid_onnx.scope",
    "fluid_onnx.variables",
    "fluid_onnx.graph",
    "fluid_onnx.sequences",
    "fluid_onnx.support",
    "fluid_onnx.errors",
    "fluid.run",
    "fluid.read",
    "fluid.pictures",
    "fluid.installing",
    "fluid.aliases",
    "fluid.dataflow",
    "fluid.releases",
    "fluid.program",
    "fluid.attributes",
    "fluid.dtypes",
    "fluid.errors",
]
PACKAGES = ("fluid", "fluid_onnx")  # their own files only gather the public names
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_bytes())
    for package in PACKAGES
    for path in (ROOT / package).rglob("*.py")
}


def is_within(module, package):
    return f"{module}.".startswith(f"{package}.")


def imports(tree):
    """The full name of each thing imported, inside functions too. What only the type checker sees does not count."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            yield from imports(node)


def importers(*packages):
    return {
        module
        for module, tree in SOURCES.items()
        if any(is_within(name, package) for name in imports(tree) for package in packages)
    }


def layer_of(name):
    """None for what is not ours, or is a name that the package itself gives."""
    return next((place for place, layer in enumerate(LAYERS) if is_within(name, layer)), None)


def upward_imports(module, tree):
    own = layer_of(module)
    for name in imports(tree):
        place = layer_of(name)
        is_public_name = place is None and is_within(name, "fluid_onnx") and name != "fluid_onnx.__version__"
        if is_public_name or (place is not None and place < own):
            yield f"{module} imports {name}"


def test_every_module_is_in_a_layer():
    assert [module for module in SOURCES if layer_of(module) is None and module not in PACKAGES] == []


def test_imports_only_go_down():
    found = [upward_imports(module, tree) for module, tree in SOURCES.items() if module not in PACKAGES]
    assert [fault for faults in found for fault in faults] == []


@pytest.mark.parametrize(
    "source",
    [
        "import fluid_onnx.passes",
        "from fluid_onnx import passes",
        "from fluid_onnx import convert",
        "def late():\n    from fluid_onnx.passes.prune import prune",
    ],
)
def test_each_spelling_of_an_import_is_seen(source):
    assert list(upward_imports("fluid_onnx.graph.values", ast.parse(source)))


def test_paddle_and_onnx_stay_in_their_places():
    assert not [module for module in importers("onnx", "onnxruntime") if is_within(module, "fluid")]
    assert {module for module in importers("paddle") if not is_within(module, "fluid_onnx.api.export")} == {
        "fluid.run.runner",
        "fluid_onnx.compat.paddles_saving",
    }


def test_validating_a_file_loads_no_maker():
    done = python("-c", "import sys, fluid_onnx; fluid_onnx.validate; print(*sys.modules)")
    assert "fluid_onnx.validation.judging" in done.stdout.split()
    assert "fluid_onnx.ops" not in done.stdout.split()


def test_no_two_modules_have_one_name():
    commands = {f"fluid_onnx.cli.{name}" for name in COMMANDS}
    files = [module for module in SOURCES if not (ROOT / module.replace(".", "/")).is_dir()]
    names = Counter(module.rpartition(".")[2] for module in files if module not in {*commands, "fluid.errors"})
    assert [name for name, count in names.items() if count > 1] == []


def test_no_two_public_classes_have_one_name():
    names = Counter(node.name for tree in SOURCES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []


def test_conversion_uses_only_the_parts_of_onnx_that_the_commands_load():
    with_all_of_onnx = (
        "fluid_onnx.validation",
        "fluid_onnx.running",
        "fluid_onnx.api.onnx_inspection",
    )
    trees = [tree for module, tree in SOURCES.items() if not module.startswith(with_all_of_onnx)]
    accesses = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    used = {node.attr for node in accesses if getattr(node.value, "id", "") == "onnx"}
    assert {name for name in used if not name.endswith("Proto")} == set(startup.PARTS)
