"""Times programs of awkward shapes at two sizes. Ten times the size should cost about ten times the time.

python extras/benchmarks/growth.py [NAME ...]
"""

from __future__ import annotations

import gc
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import numpy as np
import onnxruntime
import paddle

import fluid_onnx

REPEATS = 3


def bias_additions(x: Any, size: int) -> Any:
    for step in range(size):
        x = x + paddle.full([4], 1.0 + step % 7)
    return x


def layer_with_bias_additions(x: Any, size: int) -> Any:
    return bias_additions(paddle.matmul(x, paddle.ones([4, 4])), size)


def grown_concatenation(x: Any, size: int) -> Any:
    grown = x
    for step in range(size):
        grown = paddle.concat([grown, x * (2.0 + step)])
    return grown


def nested_loops(x: Any, size: int) -> Any:
    """Each loop grows a tensor of its own, from the input."""
    if size == 0:
        return paddle.tanh(x)

    def body(index: Any, grown: Any) -> Any:
        return index + 1, paddle.concat([grown, nested_loops(x, size - 1)])

    passes = paddle.shape(x)[0].astype("int64")
    return paddle.static.nn.while_loop(lambda index, _: index < passes, body, [paddle.zeros([], "int64"), x * 2])[1]


def overwritten_list(x: Any, n: Any) -> Any:
    parts = []
    for _ in range(n):
        parts.append(x * 2)
    for i in range(n):
        parts[i] = paddle.tanh(parts[n - 1 - i]) + x
    return paddle.stack(parts)


def popped_list(x: Any, n: Any) -> Any:
    parts, total = [], x * 2
    for _ in range(n):
        parts.append(x * 2)
    for _ in range(n):
        total = total * 0.5 + parts.pop().reshape(x.shape)
    return total


def list_appended_on_a_condition(x: Any, n: Any) -> Any:
    parts = [x * 2]
    for i in range(n):
        if i % 2 == 0:
            parts.append(x * 3)
    return paddle.stack(parts)


CONVERTED = {bias_additions: 300, layer_with_bias_additions: 300, grown_concatenation: 400, nested_loops: 3}
RUN = {overwritten_list: 2000, popped_list: 2000, list_appended_on_a_condition: 2000}


def best_time(work: Callable[[], object]) -> float:
    gc.freeze()  # or each full collection would search all of Paddle
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def time_to_convert(program: Callable[[Any, int], Any], size: int, folder: Path) -> float:
    paddle.enable_static()
    main = paddle.static.Program()
    with paddle.static.program_guard(main, paddle.static.Program()):
        x = paddle.static.data("x", [-1, 4])
        executor = paddle.static.Executor()
        paddle.static.save_inference_model(str(folder / "model"), [x], [program(x, size)], executor, program=main)
    paddle.disable_static()
    return best_time(lambda: fluid_onnx.convert(folder / "model.json", folder / "model.onnx"))


def time_to_run(program: Callable[[Any, Any], Any], size: int, folder: Path) -> float:
    specs = [paddle.static.InputSpec([-1, 4], "float32", "x"), paddle.static.InputSpec([], "int64", "n")]
    paddle.jit.save(paddle.jit.to_static(program, input_spec=specs, full_graph=True), str(folder / "model"))
    fluid_onnx.convert(folder / "model.json", folder / "model.onnx")
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", settings)
    return best_time(lambda: session.run(None, {"x": np.ones((2, 4), "float32"), "n": np.array(size, "int64")}))


def main() -> None:
    warnings.simplefilter("ignore")  # Paddle's, about models without parameters
    print(
        "| Program | Timed | Size | Time | At ten times the size | Ratio |\n| --- | --- | ---: | ---: | ---: | ---: |"
    )
    tables: list[tuple[str, Any, Any]] = [("converting", time_to_convert, CONVERTED), ("running", time_to_run, RUN)]
    for timed, measure, programs in tables:
        for program, size in programs.items():
            if sys.argv[1:] and program.__name__ not in sys.argv[1:]:
                continue
            with tempfile.TemporaryDirectory() as folder:
                small, large = (measure(program, each, Path(folder)) for each in (size, 10 * size))
            times = f"{1000 * small:,.0f} ms | {1000 * large:,.0f} ms | {large / small:.1f}"
            print(f"| {program.__name__.replace('_', ' ')} | {timed} | {size:,} | {times} |", flush=True)


if __name__ == "__main__":
    main()
