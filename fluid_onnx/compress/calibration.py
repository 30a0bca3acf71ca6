"""Inputs on which to calibrate a compressed model and to measure its error."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fluid.program import Program
from fluid.read.picture_files import is_pictures, pictures_in, spread
from fluid_onnx.errors import UsageError
from fluid_onnx.graph.element_types import is_float
from fluid_onnx.running.backends import Arrays, Runner
from fluid_onnx.running.metadata import network_bounds, stored_preparation
from fluid_onnx.running.onnx_file import OnnxFile
from fluid_onnx.running.picture_data import PictureFeeder, naming_picture
from fluid_onnx.running.ports import Ports
from fluid_onnx.running.random_inputs import RandomInputs, Sizes
from fluid_onnx.running.user_data import read_arrays

SIZES = ((64, 64), (96, 128), (48, 320), (32, 32), (16, 16), (8, 8), (224, 224))
RANDOM_SAMPLES = 2
# The error of a few numbers is small or large by chance. So a model with small outputs gets more samples.
_ENOUGH_NUMBERS = 64
_SEEDS = 2
MOST_SAMPLES = 1024


def random_samples(program: Program, file: OnnxFile, run: Runner, most_bytes: float) -> list[Arrays]:
    """Inputs of the first sizes that the model takes. A cut's inner inputs cannot be made up, so it gets none."""
    if (bounds := network_bounds(file)) and bounds.inputs:
        feeder = _feeder(program, file)
        return [feeder.for_export(rgb) for rgb in feeder.made_up()[:RANDOM_SAMPLES]]
    binding = Ports(program, file, binds_outputs=not bounds)
    if not all(isinstance(source.value, str) for source in binding.inputs.values()):
        return []
    samples, numbers = [], 0
    for sample in _made_up(program, binding):
        if sum(array.nbytes for array in sample.values()) > most_bytes:
            continue
        try:
            results = run(sample)
        except Exception:  # the network does not take that size
            continue
        samples.append(sample)
        numbers += sum(np.size(result) for result in results.values())
        if len(samples) >= RANDOM_SAMPLES and numbers >= _ENOUGH_NUMBERS:
            break
    return samples


def _made_up(program: Program, binding: Ports) -> Iterator[Arrays]:
    for seed in range(_SEEDS):
        inputs = RandomInputs(program, binding.fixed_shapes(), 0, 1, seed=seed)
        batch = 1 if inputs.has_images else 2
        for height, width in SIZES:
            feed = inputs.feed(Sizes(batch, height, width, freed=True))
            yield {
                name: feed[str(value)].data if level is None else np.array(feed[str(value)].lod[level], np.int64)
                for name, (value, level) in binding.inputs.items()
            }


def calibration_samples(path: Path, program: Program, file: OnnxFile, run: Runner) -> list[Arrays]:
    if not is_pictures(path):
        return _array_samples(path, file, run)
    feeder, samples = _feeder(program, file), []
    for picture in spread(pictures_in(path)):
        with naming_picture(picture):
            samples.append(feeder.for_export(feeder.read(picture)))
        _try_out(samples[-1], picture, file, run)
    return samples


def _feeder(program: Program, file: OnnxFile) -> PictureFeeder:
    preparation = stored_preparation(file)
    assert preparation  # Without one, the conversion has stopped earlier.
    return PictureFeeder(program, file, preparation)


def _array_samples(path: Path, file: OnnxFile, run: Runner) -> list[Arrays]:
    """Arrays `x` hold samples along their first axis; arrays `x/0`, `x/1`, ... are whole inputs, of any sizes."""
    arrays = read_arrays(path)
    names = list(file.inputs)
    new_names = {old: new for new, old in file.renamed.items()}
    groups: dict[str, Arrays] = defaultdict(dict)
    for key, array in arrays.items():
        if len(names) == 1 and key.startswith("arr_"):  # numpy.savez(path, first, second)
            key = f"{names[0]}/{key}" if len(arrays) > 1 else names[0]
        name, _, group = (key, "", "") if new_names.get(key, key) in names else key.rpartition("/")
        if new_names.get(name, name) in names:
            groups[group][new_names.get(name, name)] = array
    if not groups or any(len(group) < len(names) for group in groups.values()):
        raise UsageError(
            f"{path}: each sample needs an array for each input ({', '.join(names)}), but the file holds "
            f"{', '.join(list(arrays)[:8]) or 'nothing'}. Name them x, or x/0, x/1, ... for samples of different sizes."
        )
    samples = [sample for key, group in groups.items() for sample in ([group] if key else _rows(group, file))]
    samples = samples[:: len(samples) // (MOST_SAMPLES + 1) + 1]
    for sample in samples:
        for name, array in sample.items():
            if is_float(array.dtype) and np.isnan(array).any():
                raise UsageError(f"{path}: a sample for '{name}' holds NaN, which has no range to calibrate on.")
        _try_out(sample, path, file, run)
    return samples


def _try_out(sample: Arrays, source: Path, file: OnnxFile, run: Runner) -> None:
    """Give the sample the types of the inputs, and make sure that the model takes it."""
    try:
        for name, array in sample.items():
            sample[name] = array.astype(file.input_dtype(name), casting="same_kind")
        run(sample)
    except Exception as error:
        shapes = ", ".join(f"{name}: {array.dtype}{list(array.shape)}" for name, array in sample.items())
        raise UsageError(f"{source}: the model does not take the sample {shapes}: {error}") from None


def _rows(group: Arrays, file: OnnxFile) -> list[Arrays]:
    shapes = [file.input_shape(name) or [] for name in group]
    counts = {array.shape[:1] for array in group.values()}
    if len(counts) > 1 or counts & {(), (0,)} or any(".lod" in name for name in group):
        return [group]
    ((count,),) = counts
    if all(array.ndim == len(shape) + 1 for array, shape in zip(group.values(), shapes, strict=True)):
        return [{name: array[row] for name, array in group.items()} for row in range(count)]
    step = max(shape[0] or 1 if shape else 1 for shape in shapes)
    starts = range(0, max(count - step + 1, 1), step)
    return [{name: array[start : start + step] for name, array in group.items()} for start in starts]
