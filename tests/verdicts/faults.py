"""Faults to plant in an ONNX model. Each changes one place, and returns the Paddle operators that may be blamed for it.

A weight may be the result of an operator, which is then the first to differ, so its name is returned too.
A fault returns nothing where the model has no place for it.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from fluid_onnx.running.onnx_file import FEWEST_WEIGHTS, graphs_within, origins

CARRIERS = {"Cast", "DequantizeLinear"}  # They only bring a weight to the node that uses it.
FLOATS = {onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE}
LEVELS = {onnx.TensorProto.INT8, onnx.TensorProto.UINT8}
BOX_MAKERS = ("yolo_box", "box_coder")


def weight_off_by_a_thousandth(model, random):
    return _change_a_weight(model, random, FLOATS, lambda array: array * 1.001)


def layer_zeroed(model, random):
    return _change_a_weight(model, random, FLOATS | LEVELS, np.zeros_like)


def pad_moved(model, random):
    padded = [(node, pads) for node, pads in _attributes(model, "pads") if pads.ints[0] > 0]
    if not padded:
        return None
    node, pads = _one_of(padded, random)
    pads.ints[0] -= 1
    pads.ints[len(pads.ints) // 2] += 1
    return set(origins(node))


def epsilon_changed(model, random):
    found = _attributes(model, "epsilon")
    if not found:
        return None
    node, epsilon = _one_of(found, random)
    epsilon.f = max(100 * epsilon.f, 1e-3)
    return set(origins(node))


def axis_swapped(model, random):
    """The axis of a softmax, or else the two last axes of a weight where they are equally long."""
    softmaxes = [(node, axis) for node, axis in _attributes(model, "axis") if "Softmax" in node.op_type and axis.i]
    if softmaxes and random.random() < 0.5:
        node, axis = _one_of(softmaxes, random)
        axis.i -= 1
        return set(origins(node))

    def is_square(weight):
        return len(weight.dims) > 1 and weight.dims[-1] == weight.dims[-2] > 1

    return _change_a_weight(model, random, FLOATS | LEVELS, lambda array: array.swapaxes(-1, -2), is_square)


def boxes_off_by_a_pixel(model, random):
    """Where they are decoded, or else in the detections that the model gives."""
    graph = model.graph
    types = {value.name: value.type.tensor_type for value in (*graph.value_info, *graph.output)}
    outputs = {value.name for value in graph.output}
    places = []
    for position, node in enumerate(graph.node):
        tensor = types.get(node.output[0])
        if not tensor or tensor.elem_type not in FLOATS or not tensor.shape.dim or not origins(node):
            continue
        columns = tensor.shape.dim[-1].dim_value
        is_decoded = columns == 4 and origins(node)[0].startswith(BOX_MAKERS) and ":" not in node.output[0]
        is_detections = columns == 6 and len(tensor.shape.dim) == 2 and node.output[0] in outputs
        if is_decoded or is_detections:
            places.append((position, node, tensor.elem_type, [0] * (columns - 4) + [1] * 4))
    if not places:
        return None
    position, node, element_type, shift = _one_of(places, random)
    graph.initializer.append(helper.make_tensor("pixel", element_type, [len(shift)], shift))
    moved = helper.make_node("Add", ["unmoved", "pixel"], [node.output[0]], f"{origins(node)[0]}/moved")
    node.output[0] = "unmoved"
    graph.node.insert(position + 1, moved)
    return set(origins(node))


FAULTS = [weight_off_by_a_thousandth, layer_zeroed, pad_moved, epsilon_changed, axis_swapped, boxes_off_by_a_pixel]


def _change_a_weight(model, random, element_types, change, suits=lambda weight: True):
    weights = [
        weight
        for graph in graphs_within(model.graph)
        for weight in graph.initializer
        if weight.data_type in element_types and np.prod(weight.dims) >= FEWEST_WEIGHTS and suits(weight)
    ]
    weights = [weight for weight in weights if _users(model, weight.name)]
    if not weights:
        return None
    weight = _one_of(weights, random)
    array = numpy_helper.to_array(weight)
    weight.CopyFrom(numpy_helper.from_array(np.ascontiguousarray(change(array), array.dtype), weight.name))
    return _users(model, weight.name) | {weight.name}


def _users(model, tensor):
    found = set()
    for node in _nodes(model):
        if tensor in node.input:
            found.update(origins(node))
            if node.op_type in CARRIERS:
                found.update(_users(model, node.output[0]))
    return found


def _nodes(model):
    return [node for graph in graphs_within(model.graph) for node in graph.node]


def _attributes(model, name):
    nodes = [node for node in _nodes(model) if origins(node)]
    return [(node, attribute) for node in nodes for attribute in node.attribute if attribute.name == name]


def _one_of(choices, random):
    return choices[random.integers(len(choices))]
