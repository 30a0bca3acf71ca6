"""The ONNX runtimes behind one call: `load(backend, path)(feed)`.

Each is imported only when asked for, with its telemetry off, and computes in the file's own precision.
"""

from __future__ import annotations

import importlib
import os
import sys
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fluid_onnx.errors import UsageError, ValidationError

Arrays = dict[str, np.ndarray]
Runner = Callable[[Mapping[str, np.ndarray]], Arrays]

# Each backend's module, and the extra that installs it.
BACKENDS = {
    "onnxruntime": ("onnxruntime", "validate"),
    "openvino": ("openvino", "openvino"),
    "opencv": ("cv2", "opencv"),
}


def version(backend: str) -> str:
    return str(_import(backend).__version__).partition("-")[0]


def load(backend: str, path: str | Path, timeout: float | None = None, *, optimise: bool = True) -> Runner:
    """Return a function from inputs to outputs, both by name. A runtime's own exceptions pass through.

    Only onnxruntime can be stopped after `timeout` seconds, with a TimeoutError. The others can also take the process
    down with them: `runtime.Runtime` keeps them in one of their own. Only onnxruntime can be told not to `optimise`.
    """
    module = _import(backend)
    if backend == "onnxruntime":
        return _load_onnxruntime(module, str(path), timeout, optimise)
    return (_load_openvino if backend == "openvino" else _load_opencv)(module, str(path))


def _import(backend: str) -> Any:
    if backend not in BACKENDS:
        raise UsageError(f"--backend is '{backend}'. Choose one of {', '.join(BACKENDS)}.")
    module, extra = BACKENDS[backend]
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    if backend == "openvino":
        # OpenVINO reports its own import over the network, unless this module is missing.
        sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ValidationError(f"{backend} does not import ({error}). Run: pip install 'fluid-onnx[{extra}]'") from None


def _load_onnxruntime(onnxruntime: Any, path: str, timeout: float | None, optimise: bool) -> Runner:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]

    def run(feed: Mapping[str, np.ndarray]) -> Arrays:
        control = onnxruntime.RunOptions()
        control.log_severity_level = 4
        timer = threading.Timer(timeout or threading.TIMEOUT_MAX, setattr, (control, "terminate", True))
        timer.start()
        try:
            return dict(zip(names, session.run(None, dict(feed), control), strict=True))
        except Exception:
            if control.terminate:
                raise TimeoutError(f"no answer in {timeout:g} s") from None
            raise
        finally:
            timer.cancel()

    return run


def _load_openvino(openvino: Any, path: str) -> Runner:
    # Left alone, it computes in bfloat16 or float16 on processors that have them.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "EXECUTION_MODE_HINT": "ACCURACY"}
    core = openvino.Core()
    compiled = core.compile_model(core.read_model(path), "CPU", settings)
    names = _output_names(path)
    used = {name for port in compiled.inputs for name in port.get_names()}

    def run(feed: Mapping[str, np.ndarray]) -> Arrays:
        results = compiled({name: array for name, array in feed.items() if name in used})
        return {name: np.array(results[position]) for position, name in enumerate(names)}

    return run


def _load_opencv(cv2: Any, path: str) -> Runner:
    network = cv2.dnn.readNetFromONNX(path)
    names = _output_names(path)

    def run(feed: Mapping[str, np.ndarray]) -> Arrays:
        for name, array in feed.items():
            # A plain array of rank 3 would be taken for an image, whose last axis is its channels.
            network.setInput(cv2.Mat(array, wrap_channels=False), name)
        results = zip(names, network.forward(names), strict=True)
        # An empty tensor comes back as None.
        return {name: np.zeros(0, np.float32) if result is None else np.array(result) for name, result in results}

    return run


def _output_names(path: str) -> list[str]:
    import onnx

    return [output.name for output in onnx.load(path, format="protobuf", load_external_data=False).graph.output]
