"""The ONNX runtimes behind one call: `load(backend, path)(feed)`.

Each is imported only when asked for, with its telemetry off, and computes in the file's own precision.
"""

from __future__ import annotations

import importlib
import os
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fluid_onnx.errors import UsageError, ValidationError

if TYPE_CHECKING:  # The commands list the backends before they import NumPy.
    import numpy as np

Arrays = dict[str, "np.ndarray"]
Runner = Callable[[Mapping[str, "np.ndarray"]], Arrays]


class Loading(NamedTuple):
    path: str
    timeout: float | None
    optimise: bool
    threads: int  # 0 leaves it to the runtime


@dataclass(frozen=True, kw_only=True)
class Backend:
    name: str
    install: str  # the command that does
    module: str = ""
    load: Callable[[Any, Loading], Runner] | None = None  # given the module
    server: Callable[[], list[str]] | None = None  # for one outside Python: the command that serves it
    can_be_stopped: bool = False  # or else it is kept in a process of its own, as it may hang or crash
    can_skip_optimising: bool = False
    returns_sequences: bool = False
    takes_open_sizes: bool = False  # everywhere that ONNX allows them
    describes_empty_tensors: bool = True  # or else they come back without their shape and type
    telemetry_modules: tuple[str, ...] = ()  # it reports its own import over the network, unless these are missing

    def imported(self) -> Any:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        for name in self.telemetry_modules:
            sys.modules.setdefault(name, None)  # type: ignore[arg-type]
        try:
            return importlib.import_module(self.module)
        except ImportError as error:
            raise ValidationError(f"{self.name} does not import ({error}). Run: {self.install}") from None


def named(backend: str) -> Backend:
    if backend not in BACKENDS:
        raise UsageError(f"--backend is '{backend}'. Choose one of {', '.join(BACKENDS)}.")
    return BACKENDS[backend]


def version(backend: str) -> str:
    return str(named(backend).imported().__version__).partition("-")[0]


def load(
    backend: str, path: str | Path, timeout: float | None = None, *, optimise: bool = True, threads: int = 0
) -> Runner:
    """Return a function from inputs to outputs, both by name. A runtime's own exceptions pass through.

    One that `can_be_stopped` raises TimeoutError after `timeout` seconds.
    """
    chosen = named(backend)
    assert chosen.load, "only a `Runtime` runs one that is outside Python"
    return chosen.load(chosen.imported(), Loading(str(path), timeout, optimise, threads))


def _load_onnxruntime(onnxruntime: Any, loading: Loading) -> Runner:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = loading.threads
    if not loading.optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        # This order takes a tensor's shape at once. The default may keep every tensor until the end to do that.
        options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    # An arena never gives memory back, and keeps all of it for as long as one result lives.
    options.enable_cpu_mem_arena = False
    session = onnxruntime.InferenceSession(loading.path, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]

    def run(feed: Mapping[str, np.ndarray]) -> Arrays:
        control = onnxruntime.RunOptions()
        control.log_severity_level = 4
        timer = threading.Timer(loading.timeout or threading.TIMEOUT_MAX, setattr, (control, "terminate", True))
        timer.start()
        try:
            return dict(zip(names, session.run(None, dict(feed), control), strict=True))
        except Exception:
            if control.terminate:
                raise TimeoutError(f"no answer in {loading.timeout:g} s") from None
            raise
        finally:
            timer.cancel()

    return run


def _load_unfused(onnxruntime: Any, loading: Loading) -> Runner:
    return _load_onnxruntime(onnxruntime, loading._replace(optimise=False))


def _load_openvino(openvino: Any, loading: Loading) -> Runner:
    import numpy as np

    # Left alone, it computes in bfloat16 or float16 on processors that have them.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "EXECUTION_MODE_HINT": "ACCURACY"}
    core = openvino.Core()
    compiled = core.compile_model(core.read_model(loading.path), "CPU", settings)
    names = _output_names(loading.path)
    used = {name for port in compiled.inputs for name in port.get_names()}

    def run(feed: Mapping[str, np.ndarray]) -> Arrays:
        results = compiled({name: array for name, array in feed.items() if name in used})
        return {name: np.array(results[position]) for position, name in enumerate(names)}

    return run


def _load_opencv(cv2: Any, loading: Loading) -> Runner:
    import numpy as np

    network = cv2.dnn.readNetFromONNX(loading.path)
    names = _output_names(loading.path)

    def run(feed: Mapping[str, np.ndarray]) -> Arrays:
        for name, array in feed.items():
            # A plain array of rank 3 would be taken for an image, whose last axis is its channels.
            network.setInput(cv2.Mat(array, wrap_channels=False), name)
        results = zip(names, network.forward(names), strict=True)
        # An empty tensor comes back as None.
        return {name: np.zeros(0, np.float32) if result is None else np.array(result) for name, result in results}

    return run


def _web_server() -> list[str]:
    """Node looks for the package in the Python environment, then from the current folder up, then in NODE_PATH."""
    return ["node", str(Path(__file__).with_name("web_server.cjs")), sys.prefix, os.getcwd()]


def _output_names(path: str) -> list[str]:
    import onnx

    return [output.name for output in onnx.load(path, format="protobuf", load_external_data=False).graph.output]


ONNXRUNTIME = Backend(
    name="onnxruntime",
    module="onnxruntime",
    install="pip install onnxruntime",
    load=_load_onnxruntime,
    can_be_stopped=True,
    can_skip_optimising=True,
    returns_sequences=True,
    takes_open_sizes=True,
)
OPENVINO = Backend(
    name="openvino",
    module="openvino",
    install="pip install openvino",
    load=_load_openvino,
    telemetry_modules=("openvino_telemetry",),
)
OPENCV = Backend(
    name="opencv",
    module="cv2",
    install="pip install opencv-python-headless",
    load=_load_opencv,
    describes_empty_tensors=False,
)
WEB = Backend(
    name="web",
    install="npm install onnxruntime-web",
    server=_web_server,
    can_skip_optimising=True,
    takes_open_sizes=True,
)
# It computes just what the nodes say. onnxruntime's fusions may not, in a quantised file that is for another runtime.
UNFUSED = replace(ONNXRUNTIME, load=_load_unfused)
BACKENDS = {backend.name: backend for backend in (ONNXRUNTIME, OPENVINO, OPENCV, WEB)} | {"unfused": UNFUSED}

# It runs every export, so it tells a fault of the file from a fault of another runtime.
DEFAULT_BACKEND = ONNXRUNTIME.name
