"""What real Paddle computes from a saved model.

Paddle has two ways to run one. The predictor, which deployments use, is the judge unless a case asks for the executor.
A judge that fails is never replaced by the other, since the two can disagree.
"""

import contextlib

import numpy as np

from tests.harness.installed import FLUID, framework, import_paddle, release

PREDICTOR, EXECUTOR = "predictor", "executor"


def run_paddle(folder, feed, judge=PREDICTOR):
    """Return the outputs and their LoDs. The model is loaded anew: in-place operators spoil it for another run."""
    if judge == EXECUTOR or release() == FLUID:  # Fluid's models were run by its executor
        return _run_executor(folder, feed)
    predictor = _load_predictor(folder)
    if _repeats_a_name(predictor):
        return _run_executor(folder, feed)
    return _run_predictor(predictor, feed)


@contextlib.contextmanager
def static_mode():
    """Switch to static graphs, and yield an empty scope for their variables."""
    paddle, scope = import_paddle(), framework().Scope()
    with contextlib.ExitStack() as stack:
        if release() != FLUID and paddle.in_dynamic_mode():
            paddle.enable_static()
            stack.callback(paddle.disable_static)
        stack.enter_context(framework().scope_guard(scope))
        yield scope


def _load_predictor(folder):
    from paddle import inference

    (program,) = (path for path in (folder / "model.json", folder / "model.pdmodel") if path.exists())
    parameters = folder / "model.pdiparams"
    config = inference.Config(str(program), str(parameters) if parameters.exists() else "")
    config.disable_glog_info()
    config.switch_ir_optim(False)
    config.disable_mkldnn()
    return inference.create_predictor(config)


def _repeats_a_name(predictor):
    """The predictor gives an empty tensor for a name that two inputs or outputs share."""
    names = predictor.get_input_names() + predictor.get_output_names()
    return len(set(names)) < len(names)


def _run_predictor(predictor, feed):
    for name in predictor.get_input_names():
        handle = predictor.get_input_handle(name)
        handle.copy_from_cpu(feed[name])
        if _lod(feed, name):
            handle.set_lod(_lod(feed, name))
    predictor.run()
    handles = [predictor.get_output_handle(name) for name in predictor.get_output_names()]
    # Without a sequence among the inputs, a LoD is only a leftover beside the counts that 2.x operators return.
    has_sequences = any(_lod(feed, name) for name in feed)
    return [handle.copy_to_cpu() for handle in handles], [handle.lod() if has_sequences else [] for handle in handles]


def _run_executor(folder, feed):
    paddle, place = import_paddle(), framework().CPUPlace()
    with static_mode() as scope:
        executor = framework().Executor(place)
        if release() == FLUID:
            program, names, fetches = paddle.fluid.io.load_inference_model(str(folder), executor)
        else:
            program, names, fetches = paddle.static.load_inference_model(str(folder / "model"), executor)
        tensors = {name: feed[name].copy() for name in names}
        for name in names:
            if _lod(feed, name):
                tensors[name] = framework().core.LoDTensor()
                tensors[name].set(feed[name], place)
                tensors[name].set_lod(_lod(feed, name))
        if release() == FLUID:
            return _fetch_from_scope(executor, program, tensors, fetches, scope)
        results = executor.run(program, tensors, fetches, return_numpy=False)
        return [np.array(result) for result in results], [result.lod() for result in results]


def _fetch_from_scope(executor, program, feed, fetches, scope):
    """Fluid's `fetch` forgets the shape and the dtype of an empty tensor, so read the variables themselves."""
    for fetch in fetches:
        fetch.persistable = True
    executor.run(program, feed, fetches, return_numpy=False)
    tensors = [scope.find_var(fetch.name).get_tensor() for fetch in fetches]

    def to_array(tensor, fetch):
        if 0 not in tensor.shape():
            return np.array(tensor)
        dtype = tensor._dtype() if tensor._is_initialized() else fetch.dtype
        return np.zeros(tensor.shape(), framework().data_feeder.convert_dtype(dtype))

    return list(map(to_array, tensors, fetches)), [tensor.lod() for tensor in tensors]


def _lod(feed, name):
    return [feed[key].tolist() for key in (f"{name}.lod", f"{name}.lod0", f"{name}.lod1") if key in feed]
