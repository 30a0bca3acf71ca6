"""Whether a match proves anything. Noise can leave a model idle, and then a wrong file matches too."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from fluid_onnx.running.error_measures import is_exact, magnitude
from fluid_onnx.running.matching import CLASS, DETECTION_COLUMNS
from fluid_onnx.running.operator_traits import Trait
from fluid_onnx.running.ports import Ports
from fluid_onnx.validation.checkpoints import Checkpoint

NOTHING_DETECTED = "without detections"
# A share this near to 0 or 1 has lost what came before it, by the export's precision.
_UNSEEN_SHARE = {None: 1e-4, "fp16": 1e-2, "int8": 1e-1, "int4": 1e-1}


def idle_outputs(ports: Ports, runs: Sequence[Mapping[str, np.ndarray]], margin: float = 0) -> dict[str, str]:
    """Paddle's outputs that are idle in all these runs, and how. An absolute bound has a `margin` that hides more."""
    detects = any(Trait.SUPPRESSES.fits(operator) for operator in ports.program.block.walk())
    if detects and all(map(detects_nothing, runs)):
        return dict.fromkeys(runs[0], NOTHING_DETECTED)
    idle = {}
    for name in runs[0]:
        is_shares = ports.holds_shares(name)
        unseen = max(margin, _UNSEEN_SHARE[ports.file.precision] if is_shares else 0)
        if how := idleness([outputs[name] for outputs in runs if name in outputs], unseen):
            idle[name] = how
    return idle


def idleness(values: Sequence[np.ndarray], margin: float) -> str | None:
    """How a tensor's values fail to show an error before them, if they do. Errors up to `margin` pass unseen."""
    if not any(array.size for array in values):
        return "empty"
    if is_exact(values[0]):
        return None
    if all(np.isnan(array).all() for array in values):
        return "all NaN"
    if max(map(magnitude, values)) <= margin:
        return "all but zero"
    if not margin:
        return None
    # As a softmax is when it is certain. Exact zeros and ones are more likely a mask.
    distance = max(magnitude(np.minimum(np.abs(array), np.abs(array - 1))) for array in values)
    return "all but 0 or 1" if 0 < distance < margin else None


def detects_nothing(outputs: Mapping[str, np.ndarray]) -> bool:
    """Paddle gives no rows, one -1, or rows of the class -1."""
    if any(array.size == 0 for array in outputs.values()):
        return True
    floats = [array for array in outputs.values() if not is_exact(array)]
    detections = [rows for rows in floats if rows.shape[1:] in ((1,), (DETECTION_COLUMNS,))]
    return bool(detections) and all((rows[:, CLASS] == -1).all() for rows in detections)


def proven_share(checkpoints: Sequence[Checkpoint], lively: Collection[str]) -> float:
    """The share of these checkpoints' weights that had a visible effect. Without weights, 1 if anything had."""
    if not any(checkpoint.tensor in lively for checkpoint in checkpoints if checkpoint.starts):
        return 0
    sizes = checkpoints[0].ports.file.weight_sizes
    known = {checkpoint.tensor for checkpoint in checkpoints}
    proven = total = 0
    for checkpoint in checkpoints:
        if checkpoint.ports.reads_parameters(checkpoint.operators):
            size = sum(sizes[name] for name in checkpoint.weights)
            is_fed = not checkpoint.starts or any(name in lively or name not in known for name in checkpoint.starts)
            total += size
            proven += size if is_fed and checkpoint.tensor in lively else 0
    return proven / total if total else 1
