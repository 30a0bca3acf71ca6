"""Run saved models in real Paddle, as a script in a process of its own.

It runs under whichever interpreter has the Paddle that the user wants, back to Fluid 1.8 on Python 3.7, so it imports
nothing of this project. Requests and replies are lines of JSON; tensors travel as `.npy` files.
"""

from __future__ import annotations

import json
import os
import sys
import zlib  # noqa: F401  Paddle 2.6 brings its own zlib, which crashes Python's unless that is loaded first.
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

    Message = dict[str, Any]
    Tensors = dict[str, tuple[Any, list[list[int]]]]  # by name: the elements, and the offsets of each LoD level
    Model = Callable[[Tensors], Tensors]


def save_tensors(tensors: Tensors, stem: str) -> list[Message]:
    import numpy as np

    entries = []
    for number, (name, (data, lod)) in enumerate(tensors.items()):
        path = f"{stem}-{number}.npy"
        np.save(path, data, allow_pickle=False)
        entries.append({"name": name, "path": path, "lod": lod})
    return entries


def load_tensors(entries: list[Message]) -> Tensors:
    import numpy as np

    tensors = {}
    for entry in entries:
        tensors[entry["name"]] = (np.load(entry["path"], allow_pickle=False), entry["lod"])
        os.remove(entry["path"])
    return tensors


def serve(start: Callable[[], str], load: Callable[[Message], Model]) -> None:
    """Answer requests until the input ends. `start` imports the framework and gives its version."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever the framework prints goes to the log.

    def reply(**message: Any) -> None:
        replies.write("\n" + json.dumps(message) + "\n")
        replies.flush()

    try:
        reply(version=start())
    except Exception as error:
        reply(stage="start", error=f"{type(error).__name__}: {error}")
        return
    for line in sys.stdin:
        request, stage = json.loads(line), "load"
        try:
            feed = load_tensors(request["feed"])
            model = load(request)
            stage = "run"
            reply(results=save_tensors(model(feed), request["stem"]))
        except Exception as error:
            reply(stage=stage, error=str(error) or type(error).__name__)


def _start_paddle() -> str:
    import paddle

    return str(paddle.__version__)


def _load_in_executor(request: Message) -> Model:
    import numpy as np
    from paddle import fluid

    place, scope = fluid.CPUPlace(), fluid.Scope()
    executor = fluid.Executor(place)
    with fluid.scope_guard(scope):
        program, _, fetches = fluid.io.load_inference_model(
            request["folder"], executor, request["program"], request["params"]
        )

    def run(feed: Tensors) -> Tensors:
        tensors = {name: fluid.LoDTensor() for name in feed}
        for name, (data, lod) in feed.items():
            tensors[name].set(data, place)
            tensors[name].set_lod(lod)
        for variable in fetches:
            variable.persistable = True  # Read from the scope, since fetching loses an empty tensor's shape.
        executor.run(program, tensors, fetches, scope=scope, return_numpy=False)
        return {str(column): read(variable) for column, variable in enumerate(fetches)}

    def read(variable: Any) -> tuple[Any, list[list[int]]]:
        tensor = scope.find_var(variable.name).get_tensor()
        if 0 in tensor.shape():
            return np.zeros(tensor.shape(), fluid.data_feeder.convert_dtype(variable.dtype)), tensor.lod()
        return np.array(tensor), tensor.lod()

    return run


def _load_in_predictor(request: Message) -> Model:
    import paddle
    from paddle import inference

    params = os.path.join(request["folder"], request["params"]) if request["params"] else ""
    config = inference.Config(os.path.join(request["folder"], request["program"]), params)
    config.disable_glog_info()
    config.switch_ir_optim(False)
    # PIR runs these regardless, and they lose or overwrite fetched values that share their origin with another.
    for name in ("common_subexpression_elimination_pass", "constant_folding_pass", "inplace_pass"):
        config.delete_pass(name)
    if hasattr(config, "disable_mkldnn"):
        config.disable_mkldnn()
    predictor = inference.create_predictor(config)

    def run(feed: Tensors) -> Tensors:
        for name in predictor.get_input_names():
            data, lod = feed[name]
            handle = predictor.get_input_handle(name)
            handle.copy_from_cpu(data)
            if lod:
                handle.set_lod(lod)
        predictor.run()
        handles = [predictor.get_output_handle(name) for name in predictor.get_output_names()]
        return {str(column): (handle.copy_to_cpu(), handle.lod()) for column, handle in enumerate(handles)}

    def run_on_tensors(feed: Tensors) -> Tensors:
        """A handle takes bfloat16 for another type. Tensors do not, but have no offsets."""
        tensors = [paddle.to_tensor(feed[name][0], place=paddle.CPUPlace()) for name in predictor.get_input_names()]
        return {str(column): (result.numpy(), []) for column, result in enumerate(predictor.run(tensors))}

    return run_on_tensors if request.get("has_bfloat16") else run


def _load_in_paddle(request: Message) -> Model:
    # Loaded anew for each request: a reused predictor hands in-place operators stale memory.
    return (_load_in_executor if _start_paddle().startswith("1.") else _load_in_predictor)(request)


if __name__ == "__main__":
    # The modules beside this script must not shadow any that Paddle imports.
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(os.path.realpath(__file__))]
    serve(_start_paddle, _load_in_paddle)
