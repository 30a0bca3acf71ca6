"""What the tests of validation share: one Paddle process, exported networks, and ways to spoil them."""

import atexit
import functools

import onnx
from onnx import numpy_helper

from fluid.read.load import load_program
from fluid.run.reference import Paddle
from fluid_onnx import convert
from fluid_onnx.api.validating import validate_with
from fluid_onnx.running.onnx_file import bodies, graphs_within, origins
from fluid_onnx.validation.settings import ValidationOptions
from tests.harness import build, recorded
from tests.harness.building import save_case
from tests.harness.cases import load_family

RELEASES = ["1.8.5", "2.6.2", "3"]


@functools.cache
def shared_paddle():
    paddle = Paddle()
    atexit.register(paddle.__exit__)
    return paddle


class Export:
    """A saved model and its ONNX file."""

    def __init__(self, model, **conversion):
        self.model, self.onnx = model, model.parent / "export.onnx"
        self.program = load_program(model)
        convert(model, self.onnx, **conversion)

    def validate(self, **options):
        return validate_with(shared_paddle(), self.model, self.onnx, ValidationOptions(**options))

    def operator(self, *types, number=0):
        return [operator for operator in self.program.block.walk() if operator.type in types][number]

    def edit(self, change, **saving):
        model = onnx.load(self.onnx)
        change(model)
        onnx.save(model, self.onnx, **saving)

    def scale_weight(self, operator, factor=1.1, **saving):
        """Scale the largest weight that the operator's nodes read, in their subgraphs too."""

        def change(model):
            label = f"{operator.saved_type}.{operator.index}"
            graphs = list(graphs_within(model.graph))
            own = [node for graph in graphs for node in graph.node if label in origins(node)]
            own += [inner for node in own for body in bodies(node) for inner in body.node]
            read = {name for node in own for name in node.input}
            weights = [weight for graph in graphs for weight in graph.initializer if weight.name in read]
            weight = max(
                (w for w in weights if w.data_type in (w.FLOAT, w.FLOAT16)), key=lambda w: numpy_helper.to_array(w).size
            )
            array = numpy_helper.to_array(weight)
            weight.CopyFrom(numpy_helper.from_array((array * factor).astype(array.dtype), weight.name))

        self.edit(change, **saving)


def network(release, name, folder, **conversion):
    """Export a case of the family `diagnosed`."""
    if release != "3":
        return Export(recorded(release, "diagnosed", name, folder / "model").path, **conversion)
    save_case(load_family(release, "diagnosed")[name], folder / "model")
    return Export(folder / "model", **conversion)


def live(function, folder, conversion=None, **inputs):
    """Export a function of the installed Paddle."""
    return Export(build(function, folder / "model", **inputs).path, **(conversion or {}))
