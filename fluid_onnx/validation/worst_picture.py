"""What each side sees in the picture on which they differ most: its classes, text, boxes or mask."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from fluid.read.configs.model_config import ModelConfig
from fluid_onnx.running import answers
from fluid_onnx.running.backends import Arrays
from fluid_onnx.running.matching import BOX, CLASS, SCORE, is_detections, rows_by_image
from fluid_onnx.validation.verdict import Sighting, WorstPicture

_LONGEST_SIDE = 640  # of a picture in the report
_MOST_LINES = 30
_INK = (255, 0, 160)
_LEAST_TEXT_SIDE = 3  # pixels of the map; PaddleX drops smaller regions too


def compare_sightings(path: Path, rgb: np.ndarray, paddles: Arrays, ours: Arrays, config: ModelConfig) -> WorstPicture:
    return WorstPicture(str(path), _sighting(rgb, paddles, config), _sighting(rgb, ours, config))


def _sighting(rgb: np.ndarray, outputs: Arrays, config: ModelConfig) -> Sighting:
    zoom = min(_LONGEST_SIDE / max(rgb.shape[:2]), 1)
    size = [max(round(side * zoom), 1) for side in rgb.shape[1::-1]]
    view = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
    lines = _read_and_draw(view, zoom, outputs, config)
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"and {len(lines) - _MOST_LINES} more"]
    _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(view, cv2.COLOR_RGB2BGR))
    return Sighting(lines, jpeg.tobytes())


def _read_and_draw(view: np.ndarray, zoom: float, outputs: Arrays, config: ModelConfig) -> list[str]:
    first = np.asarray(next(iter(outputs.values())))
    may_detect = config.task == "detection" or (not config.task and len(outputs) > 1)  # or else it has six classes
    if may_detect and is_detections(first):
        return _boxes(view, zoom, rows_by_image(first, outputs)[0], config)
    if not first.size:
        return []
    if config.task == "text recognition" and first.ndim == 3:
        return _text(first[:1], config.characters)
    if config.task == "text detection" and first.ndim == 4:
        return _regions(view, first[0, 0] > config.threshold)
    if config.task == "segmentation" and first.ndim in (3, 4):
        return _mask(view, answers.mask(first[:1], view.shape[:2])[0], config.labels)
    if config.task in ("classification", None) and first.ndim == 2:
        (ids,), (scores,) = answers.top_k(first[:1], config.top_k)
        return [f"{_label(each, config.labels)}: {score:.5f}" for each, score in zip(ids, scores, strict=True)]
    return []


def _label(number: int, labels: Sequence[str]) -> str:
    return labels[number] if 0 <= number < len(labels) else f"class {number}"


def _text(scores: np.ndarray, characters: Sequence[str]) -> list[str]:
    (ids,), (length,), (score,) = answers.ctc(scores)
    text = answers.text_of(ids, characters) if characters else f"classes {ids[:length].tolist()}"
    return [text or "no text", f"score {score:.5f}"]


def _boxes(view: np.ndarray, zoom: float, rows: np.ndarray, config: ModelConfig) -> list[str]:
    lines = []
    for row in rows[(rows[:, SCORE] >= config.threshold) & np.isfinite(rows).all(1)]:
        left, top, right, bottom = np.clip(row[BOX] * zoom, -1, _LONGEST_SIDE).round().astype(np.int32).tolist()
        cv2.rectangle(view, (left, top), (right, bottom), _INK, 2)
        corners = ", ".join(f"{value:.1f}" for value in row[BOX])
        lines.append(f"{_label(int(row[CLASS]), config.labels)}: {row[SCORE]:.5f} at {corners}")
    return lines or [f"no box with a score of {config.threshold:g} or more"]


def _regions(view: np.ndarray, is_text: np.ndarray) -> list[str]:
    contours, _ = cv2.findContours(is_text.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    regions = [region for region in map(cv2.minAreaRect, contours) if min(region[1]) >= _LEAST_TEXT_SIDE]
    zoom = np.divide(view.shape[1::-1], is_text.shape[::-1])
    outlines = [(cv2.boxPoints(region) * zoom).round().astype(np.int32) for region in regions]
    cv2.polylines(view, outlines, True, _INK, 1)
    return [f"regions of text: {len(regions)}"]


def _mask(view: np.ndarray, classes: np.ndarray, labels: Sequence[str]) -> list[str]:
    colours = classes[..., np.newaxis] * np.array([151, 83, 211]) % 256  # Neighbouring classes get unlike colours.
    view[...] = (view + colours) // 2
    found, counts = np.unique(classes, return_counts=True)
    return [f"{_label(each, labels)}: {count / classes.size:.2%}" for each, count in zip(found, counts, strict=True)]
