"""Save the operators of GPU builds with a CPU build of Paddle 3, which refuses any that it has no kernel for.

Paddle's own Python functions still choose the arguments. Each result is first a `depend` operator, which keeps the
operands alive. In the saved file those give way to the real operator, laid out as Paddle's C++ headers declare it.
"""

import contextlib
import json
from unittest import mock

from extras.tables.pir_headers import classes, read_class
from fluid.read.pir_json import attribute_nodes
from fluid.run.rewrite_pir import attribute, results_of
from tests.harness.installed import import_paddle

NAMES = """
    depthwise_conv2d_bias depthwise_conv3d_bias fast_ln fast_rms_norm flash_attn flash_attn_qkvpacked
    flash_attn_unpadded flash_attn_v3 flashmask_attention fused_bias_act fused_bias_dropout_residual_layer_norm
    fused_rms_norm_ext fused_rotary_position_embedding max_with_index memory_efficient_attention min_with_index
    rms_norm top_p_sampling weight_only_linear
"""
_MOST_RESULTS = 10
_KINDS = {bool: "0.a_bool", int: "0.a_i64", float: "0.a_f32", str: "0.a_str"}


@contextlib.contextmanager
def saving_gpu_operators(folder):
    """Within the block, a static program may use them, and is saved as `model.json` in the folder."""
    paddle, calls = import_paddle(), []
    with contextlib.ExitStack() as stack:
        for name in NAMES.split():
            stack.enter_context(mock.patch.object(paddle._C_ops, name, _stand_in(name, calls)))
        yield
    path = folder / "model.json"
    document = json.loads(path.read_text())
    block = document["program"]["regions"][0]["blocks"][0]
    block["ops"] = list(_with_real_operators(block["ops"], calls))
    path.write_text(json.dumps(document))


def _stand_in(name, calls):
    def call(*arguments):
        paddle, header = import_paddle(), read_class(classes()[name])
        names = [operand for operand in header.operands if operand not in header.attrs] + list(header.attrs)
        given = dict(zip(names, arguments, strict=True))
        operands = [given.pop(operand) for operand in header.operands]
        operands = [paddle.full([1], each, "int64") if isinstance(each, int) else each for each in operands]
        calls.append((name, [each is not None for each in operands], given, len(header.results)))
        # `depend` takes tensors of one type. The first is a label, for the call and the result.
        copies = [paddle._C_ops.cast(each, paddle.float32) for each in operands if each is not None]
        labels = [paddle.full([], (len(calls) - 1) * _MOST_RESULTS + place) for place in range(len(header.results))]
        results = [paddle._C_ops.depend(operands[0], [label, *copies]) for label in labels]
        return results[0] if len(results) == 1 else tuple(results)

    return call


def _with_real_operators(operations, calls):
    makers = {result["%"]: op for op in operations for result in results_of(op)}
    real = {}
    for op in operations:
        if op["#"] != "1.depend":
            yield op
            continue
        label, *copies = (makers[each["%"]] for each in makers[op["I"][1]["%"]]["I"])
        number, place = divmod(int(attribute_nodes(label)["value"]["D"]), _MOST_RESULTS)
        if number not in real:
            real[number] = _operation(*calls[number], (copy["I"][0] for copy in copies))
            yield real[number]
        real[number]["O"][place] = op["O"][0]


def _operation(name, are_given, attributes, result_count, operands):
    return {
        "#": f"1.{name}",
        "I": [next(operands) if is_given else {"%": 0} for is_given in are_given],
        "O": [{"%": 0, "TT": {"#": "NULL"}}] * result_count,
        "A": [attribute(key, _KINDS.get(type(value), "1.a_intarray"), value) for key, value in attributes.items()],
    }
