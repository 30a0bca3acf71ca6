"""Imports only the makers, and the parts of `onnx`, that a conversion uses.

The `__init__` of `onnx` loads `ml_dtypes`, which takes longer than all the rest of converting ResNet-50. So a command
puts it off until something asks for more. It does so only in a process of its own, with nobody else's code to run.
"""

from __future__ import annotations

import argparse
import atexit
import gc
import importlib
import importlib.util
import os
import sys
from typing import Any

from fluid_onnx.support import process
from fluid_onnx.support.installed import installed_plugins

PARTS = ("defs", "checker", "shape_inference")
RARELY = 200_000  # new objects between searches for garbage, of which a conversion makes little
SHORT_WAIT = 0.0005  # seconds. The thread that hashes the model waits this long for the interpreter, twice a chunk


def import_lightly(args: argparse.Namespace) -> None:
    needs_all = any(
        getattr(args, flag, None)
        for flag in ("plugin", "validate", "int8", "int4", "calibration", "max_error", "keep_float")
    )
    if args.owns_process and not (needs_all or "onnx" in sys.modules or installed_plugins()):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's idle threads spin, and slow its import
        gc.set_threshold(RARELY)
        sys.setswitchinterval(SHORT_WAIT)
        process.loads_makers_on_demand = True
        _import_parts_of_onnx()
        atexit.register(gc.freeze)  # searching the graph for garbage as Python exits would take a tenth of the time


def _import_parts_of_onnx() -> None:
    spec = importlib.util.find_spec("onnx")
    if spec is None or spec.loader is None:
        return
    package, loader = importlib.util.module_from_spec(spec), spec.loader
    sys.modules["onnx"] = package

    def load_the_rest(name: str) -> Any:
        del package.__getattr__
        loader.exec_module(package)
        return getattr(package, name)

    try:
        messages = importlib.import_module("onnx.onnx_pb")
        vars(package).update((name, item) for name, item in vars(messages).items() if not name.startswith("_"))
        for part in PARTS:
            importlib.import_module(f"onnx.{part}")
    except (ImportError, AttributeError):  # a release that is laid out otherwise
        loader.exec_module(package)
    else:
        package.__getattr__ = load_the_rest  # type: ignore[method-assign]
