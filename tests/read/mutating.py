"""Ways to damage a model's file. Each takes its bytes and a `random.Random`, and returns new bytes."""

import json

from fluid.read.desc import program_desc_class
from fluid_onnx.ops import node_maker

ODD_VALUES = [None, True, 0, -1, 5, 2**70, 0.5, float("nan"), "", "p", "\ud800", [], {}, [[]], [None], {"#": "NULL"}]
ODD_INTEGERS = [0, 1, -1, 2, 3, -7, 100, 2**31 - 1, -(2**31)]
ODD_FLOATS = [0.0, -1.0, 1e30, 1e-30, float("inf"), float("nan")]
ODD_SIZES = [-1, 0, 1, 3, 2**20]
ELEMENT_TYPES = {0: "bool", 2: "i32", 3: "i64", 4: "f16", 5: "f32", 6: "f64", 20: "ui8"}  # in each format
ATTRIBUTE_TYPES = 8  # the first of the protobuf format's: numbers, text, flags, and lists of each


def mutate_bytes(data, draw):
    data = bytearray(data)
    for _ in range(draw.randint(1, 3)):
        start = draw.randrange(len(data) + 1)
        removed, added = draw.choice([(1, 1)] * 6 + [(4, 4), (1, 0), (0, 1), (len(data), 1)])
        data[start : start + removed] = draw.choice([draw.randbytes(added), bytes([draw.randrange(20)]) * added])
    return bytes(data)


def places(node):
    """Each container in a JSON document, with each of its keys."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def mutate_json(data, draw):
    root = json.loads(data)
    (parent, key), (other, other_key) = draw.sample(list(places(root)), 2)
    if draw.random() < 0.2:
        del parent[key]
    else:
        parent[key] = draw.choice([draw.choice(ODD_VALUES), json.loads(json.dumps(other[other_key]))])
    return json.dumps(root).encode()


def odd_shape(draw):
    return draw.choices(ODD_SIZES, k=draw.randrange(6))


def odd_list(values, draw):
    length = len(values) + draw.choice([0, 0, 1, -1])
    return [draw.choice([value, value, *ODD_INTEGERS]) for value in [*values, 1][:length]]


def mutate_desc(data, draw):
    """Keep a protobuf program well formed, so that the damage reaches the makers."""
    message = program_desc_class().FromString(data)
    block = draw.choice([block for block in message.blocks if block.ops])
    op = draw.choice([op for op in block.ops if op.type not in ("feed", "fetch")] or block.ops)
    var = draw.choice(message.blocks[0].vars)
    slots = [*op.inputs, *op.outputs]
    way = draw.choice(["operator", "slot", "variable", "attribute", "attribute", "attribute"])
    if way == "operator":
        op.type = draw.choice(sorted(node_maker))
    elif way == "slot" and slots:
        draw.choice(slots).arguments[:] = [var.name] * draw.choice([0, 1, 1, 1, 2])
    elif way == "attribute" and op.attrs:
        mutate_attribute(op.attrs, draw)
    else:
        var.type.lod_tensor.tensor.dims[:] = odd_shape(draw)
        var.type.lod_tensor.tensor.data_type = draw.choice([5, draw.choice(list(ELEMENT_TYPES))])
    return message.SerializeToString()


def mutate_attribute(attrs, draw):
    attr = draw.choice([attr for attr in attrs if not attr.name.startswith("op_")] or attrs)
    way = draw.choice(["drop", "type", "value", "value", "value"])
    if way == "drop":
        attrs.remove(attr)
        return
    if way == "type":
        attr.type = draw.randrange(ATTRIBUTE_TYPES)
    attr.i = draw.choice(ODD_INTEGERS)
    attr.l = draw.choice(ODD_INTEGERS)
    attr.f = draw.choice(ODD_FLOATS)
    attr.b = not attr.b
    attr.s = attr.s[1:]
    for values in (attr.ints, attr.longs, attr.floats):
        values[:] = odd_list(values, draw)


def mutate_pir(data, draw):
    """Keep a PIR program well formed, so that the damage reaches the makers."""
    root = json.loads(data)
    nodes = [parent[key] for parent, key in places(root) if isinstance(parent[key], dict)]
    operands = [node for node in nodes if list(node) == ["%"]]
    inputs = [node for node in nodes if node.get("#") == "1.data"]
    attributes = [node["AT"] for node in nodes if "AT" in node and node["N"] not in ("stop_gradient", "persistable")]
    way = draw.choice(["operand", "input", "attribute", "attribute"])
    if way == "operand":
        operand = draw.choice(operands)
        operand["%"] = draw.randint(0, abs(operand["%"]))
    elif way == "input" and inputs:
        declared = draw.choice(inputs)["O"][0]["TT"]["D"]
        if draw.random() < 0.5:
            declared[0] = {"#": f"0.t_{draw.choice(list(ELEMENT_TYPES.values()))}"}
        else:
            declared[1] = odd_shape(draw)
    else:
        mutate_pir_attribute(draw.choice(attributes), draw)
    return json.dumps(root).encode()


def mutate_pir_attribute(attribute, draw):
    tag, value = attribute["#"], attribute.get("D")
    if tag == "0.a_array" and value:
        if draw.random() < 0.3:
            value.pop()
        else:
            mutate_pir_attribute(draw.choice(value), draw)
    elif tag == "1.a_intarray":
        attribute["D"] = odd_list(value, draw)
    elif isinstance(value, bool):
        attribute["D"] = not value
    elif isinstance(value, str):
        attribute["D"] = draw.choice(["bool", "int32", "float64"]) if tag == "1.a_dtype" else value[1:]
    else:
        attribute["D"] = draw.choice([0.0, -1.0, 0.5, 100.0, 1e30] if isinstance(value, float) else ODD_INTEGERS)
