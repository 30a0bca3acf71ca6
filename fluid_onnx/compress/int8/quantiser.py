"""onnxruntime's quantiser, behind one call."""

from __future__ import annotations

import logging
import os
import shutil
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx

from fluid.installing import require
from fluid_onnx.compress.int8.quantisable import Layers, restore_order
from fluid_onnx.compress.int8.zero_points import centre_zero_points
from fluid_onnx.errors import UnsupportedError, UsageError
from fluid_onnx.running.backends import Arrays
from fluid_onnx.write.destination import Destination
from fluid_onnx.write.serialise import Skeleton
from fluid_onnx.write.writer import write_single_file, write_with_external_data

PER_CHANNEL_OPSET = 13


class Quantiser:
    """Holds the float32 export in `scratch`. It and each result have a folder to themselves."""

    def __init__(self, skeleton: Skeleton, layers: Layers, scratch: Path, *, is_pair: bool) -> None:
        self._tools, self._layers, self._is_pair = _import_tools(), layers, is_pair
        self._opset = skeleton.proto.opset_import[0].version
        self.source = scratch / "float" / "model.onnx"
        # onnx will not write external data under a name that exists in the working directory.
        self._target = scratch / "int8" / f"{scratch.name}.onnx"
        if is_pair:
            write_with_external_data(skeleton, Destination(self.source, self.source.with_suffix(".data")))
        else:
            write_single_file(skeleton, self.source)

    def quantise(self, chosen: Collection[str], calibration: Sequence[Arrays] | None) -> Path:
        """Quantise those layers, statically if there are samples. The result replaces the last."""
        shutil.rmtree(self._target.parent, ignore_errors=True)
        self._target.parent.mkdir()
        chosen = {*chosen, *(name for layer, name in self._layers.activations.items() if layer in chosen)}
        # The quantiser rewrites Gemm as MatMul under another name.
        excluded = [name + end for name in self._layers.nodes if name not in chosen for end in ("", "_MatMul")]
        # With signed weights, sums saturate on x86 without VNNI, and older releases have no ConvInteger.
        unsigned = self._tools.QuantType.QUInt8
        options = {
            "op_types_to_quantize": list(self._layers.kinds),
            "nodes_to_exclude": excluded,
            "use_external_data_format": self._is_pair,
            "weight_type": unsigned,
        }
        with _calling_tools():
            if calibration is None:
                options.update(extra_options={"EnableSubgraph": True})
                self._tools.quantize_dynamic(self.source, self._target, **options)
            else:  # QLinearConv takes one zero point for all channels, so the ranges are symmetric
                options.update(activation_type=unsigned, per_channel=self._opset >= PER_CHANNEL_OPSET)
                options.update(extra_options={"WeightSymmetric": True})
                reader = SimpleNamespace(get_next=partial(next, iter(calibration), None))
                self._tools.quantize_static(self.source, self._target, reader, **options)
        model = onnx.load(self._target, load_external_data=False)
        restore_order(model.graph)
        centre_zero_points(model.graph, self._target.parent)
        self._target.write_bytes(model.SerializeToString())
        return self._target


def _import_tools() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime.quantization
    except ImportError as error:
        require("--int8", (error.name or "onnxruntime").partition(".")[0])  # What it imports differs by release.
        raise UsageError(f"--int8 needs onnxruntime's quantiser, which does not import ({error}).") from None
    return onnxruntime.quantization


@contextmanager
def _calling_tools() -> Iterator[None]:
    """Silence their advice, which does not apply here, and turn their many kinds of exception into one."""
    thread = threading.get_ident()

    def is_of_another_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread

    logging.root.addFilter(is_of_another_thread)
    try:
        with np.errstate(all="ignore"):  # they work out ranges even for tensors that stay float, such as masks
            yield
    except (OSError, MemoryError):
        raise
    except Exception as error:
        raise UnsupportedError(f"onnxruntime could not quantise the model: {type(error).__name__}: {error}") from error
    finally:
        logging.root.removeFilter(is_of_another_thread)
