"""Save a case as an inference model with the installed Paddle."""

import contextlib
import importlib
import inspect
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

from tests.harness import inputs, installed, tensors
from tests.harness.cases import Example, make_case
from tests.harness.installed import FLUID, PIR, framework, import_paddle, quiet, release
from tests.harness.reference import run_paddle, static_mode


def build(function, folder, **inputs_and_options):
    """Save `function` in `folder` as `case` would, run it in Paddle, and return the `Example`."""
    return build_case(make_case(function, inputs_and_options), folder)


def build_case(case, folder):
    save_case(case, folder)
    return run_saved_case(case, folder)


def run_saved_case(case, folder):
    feeds = inputs.make_feeds(case.name, case.inputs)
    with quiet(), _judged_model(case, folder) as judged:
        expected, lods = zip(*(run_paddle(Path(judged), feed, case.judge) for feed in feeds))
    return Example(Path(folder), feeds, list(expected), list(lods), case.options.under(release()))


@contextlib.contextmanager
def _judged_model(case, folder):
    """The saved model, or its unfused formula, which gets the same weights if it asks for them in the same order."""
    if case.unfused is None:
        yield folder
        return
    with tempfile.TemporaryDirectory() as other:
        save_case(replace(case, function=case.unfused, unfused=None), other)
        yield other


def save_case(case, folder):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with quiet(), framework().unique_name.guard(), tensors.weights_of(case) as weights:
        if release() != FLUID:
            import_paddle().seed(1)
        try:
            with _with_gpu_operators(folder) if case.unfused else contextlib.nullcontext():
                (_save_traced if case.jit else _save_static)(case, folder, weights)
        finally:
            if release() == PIR:  # Older releases run in environments that lack this project.
                importlib.import_module("fluid_onnx.api.export.saving").forget_earlier_traces()
    for path in list(folder.iterdir()):
        if path.name.endswith(".pdiparams.info"):  # a pickle, which inference does not need
            path.unlink()
        elif path.name in ("__model__", "model.pdmodel"):
            _clear_callstacks(path)


def _with_gpu_operators(folder):
    """Imported late: older releases run in environments that lack this project."""
    return importlib.import_module("tests.harness.gpu_operators").saving_gpu_operators(folder)


def _save_traced(case, folder, weights):
    paddle = import_paddle()
    paddle.jit.ignore_module([inputs, installed, tensors])
    model = case.function if inspect.signature(case.function).parameters else case.function()
    if isinstance(model, paddle.nn.Layer):
        model.eval()
        for parameter in model.parameters():
            parameter.set_value(weights.value(parameter.name, parameter.numpy()))
    order = [name for name in inspect.signature(getattr(model, "forward", model)).parameters if name in case.inputs]
    names = order if len(order) == len(case.inputs) else case.inputs
    specs = [paddle.static.InputSpec(case.inputs[name].shape, case.inputs[name].dtype, name) for name in names]
    paddle.jit.save(paddle.jit.to_static(model, input_spec=specs, full_graph=True), str(folder / "model"))


def _save_static(case, folder, weights):
    paddle, place = import_paddle(), framework().CPUPlace()
    static = paddle.fluid if release() == FLUID else paddle.static
    with static_mode() as scope:
        main, startup = static.Program(), static.Program()
        if release() == FLUID:
            startup.random_seed = 1
        with static.program_guard(main, startup):
            feeds = {
                name: static.data(name, list(each.shape), each.dtype, each.lod_level)
                for name, each in case.inputs.items()
            }
            fetches = flatten(case.function(**feeds))
            if release() == PIR:
                _hoist_parameters(main.global_block(), main.global_block())
            executor = static.Executor(place)
            parameters = main.global_block().all_parameters()
            if startup.global_block().ops:
                executor.run(startup)
            for parameter in parameters:
                tensor = scope.var(parameter.name).get_tensor()
                tensor.set(weights.value(parameter.name, np.array(tensor)), place)
            _save_program(main, feeds, fetches, executor, folder)


def _save_program(program, feeds, fetches, executor, folder):
    paddle = import_paddle()
    assign = paddle.fluid.layers.assign if release() == FLUID else paddle.assign
    fetches = [assign(each) if _needs_copy(each, fetches[:index]) else each for index, each in enumerate(fetches)]
    feeds = _needed(program, feeds, fetches)
    if release() == PIR:
        program.set_is_test_attr()
    if release() == FLUID:
        with _scale_only_where_possible(paddle.fluid.layers):
            paddle.fluid.io.save_inference_model(str(folder), list(feeds), fetches, executor, program)
    else:
        with _scale_only_where_possible(paddle):
            prefix = str(folder / "model")
            paddle.static.save_inference_model(prefix, list(feeds.values()), fetches, executor, program=program)


def _hoist_parameters(block, top):
    """PIR declares a parameter in the block that made it, and saves only those of the outermost."""
    for op in list(block.ops):
        if op.name() == "builtin.parameter" and block is not top:
            op.move_before(top.ops[0])
        for inner in op.blocks():
            _hoist_parameters(inner, top)


def _needs_copy(fetch, earlier):
    """Whether Paddle would fail to save this fetch, or would save another in its place."""
    if release() != PIR:
        return fetch.is_data or fetch.persistable
    # It takes any `scale` by 1 for its own, and so saves `x + 1` as `x` where x is an input.
    is_scale = fetch.get_defining_op().name() == "pd_op.scale"
    origin = fetch.get_defining_op().operand_source(0) if is_scale else fetch
    return origin.has_name or any(fetch.is_same(other) for other in earlier)


def _needed(program, feeds, fetches):
    """Paddle refuses to save an input that no output depends on."""
    if release() != PIR:
        pruned = program._prune_with_input(list(feeds), fetches).global_block()
        return {name: feed for name, feed in feeds.items() if pruned.has_var(name)}
    from paddle.static import pir_io

    copies = import_paddle().pir.IrMapping()
    pruned = program.clone(copies)
    pir_io.pir_prune_with_input(pruned, [], [copies.look_up(fetch) for fetch in fetches])
    names = {op.attrs()["name"] for op in pruned.global_block().ops if op.name() == "pd_op.data"}
    return {name: feed for name, feed in feeds.items() if name in names}


@contextlib.contextmanager
def _scale_only_where_possible(module):
    """Paddle puts a `scale` by 1 before each fetch, even for the types that `scale` has no kernel for."""
    scale = module.scale

    def scale_or_skip(x, *arguments, **keywords):
        dtype = framework().data_feeder.convert_dtype(x.dtype)
        return scale(x, *arguments, **keywords) if dtype in ("float32", "float64", "int32", "int64") else x

    with mock.patch.object(module, "scale", scale_or_skip):
        yield


def flatten(results):
    if results is None:
        raise ValueError("the case returned None in place of a tensor")
    if isinstance(results, (list, tuple)) or inspect.isgenerator(results):
        return [tensor for each in results for tensor in flatten(each)]
    return [results]


def _clear_callstacks(path):
    """They hold the paths of the machine that saved the model."""
    messages = importlib.import_module(framework().__name__ + ".proto.framework_pb2")
    program = messages.ProgramDesc.FromString(path.read_bytes())
    for attribute in (attribute for block in program.blocks for op in block.ops for attribute in op.attrs):
        if attribute.name == "op_callstack":
            attribute.ClearField("strings")
    path.write_bytes(program.SerializeToString())
