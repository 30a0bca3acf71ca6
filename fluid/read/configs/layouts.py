"""The three layouts of a config: `PreProcess.transform_ops`, `Preprocess` and `Deploy.transforms`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from fluid.read.configs import step_readers
from fluid.read.configs.documents import Settings
from fluid.read.configs.model_config import ModelConfig, Task

_TASKS_BY_DECODER: dict[str, Task] = {
    "ClsPostProcess": "classification",
    "CTCLabelDecode": "text recognition",
    "DBPostProcess": "text detection",
}


def config_of(document: Any, source: str) -> ModelConfig:
    """Raises ValueError for a document that is malformed. A step that cannot be followed is only an `obstacle`."""
    top = Settings(document)
    name = top.section("Global").text("model_name")
    config = ModelConfig(source=source, name=name or None, shapes=_shapes(top))
    if "Preprocess" in top:
        threshold = top.number("draw_threshold", config.threshold)
        config = replace(config, task="detection", labels=top.texts("label_list"), threshold=threshold)
        return _with_steps(config, _typed_steps(top.items("Preprocess")), step_readers.DETECTION_STEPS)
    if "Deploy" in top:
        config = replace(config, task=None if name == "STFPM" else "segmentation")
        steps = top.section("Deploy").items("transforms")
        return _with_steps(config, _typed_steps(steps), step_readers.SEGMENTATION_STEPS) if steps else config
    config = _with_decoder(config, top.section("PostProcess"))
    steps = top.section("PreProcess").items("transform_ops")
    return _with_steps(config, _named_steps(steps), step_readers.TRANSFORM_OPS) if steps else config


def _with_decoder(config: ModelConfig, decoder: Settings) -> ModelConfig:
    labels = next((part.texts("label_list") for part in (decoder, *decoder.sections()) if "label_list" in part), ())
    return replace(
        config,
        task="classification" if "Topk" in decoder else _TASKS_BY_DECODER.get(decoder.text("name")),
        labels=labels,
        characters=decoder.texts("character_dict"),
        top_k=max(decoder.section("Topk").size("topk", config.top_k), 1),
        threshold=decoder.number("thresh", 0.3),
    )


def _with_steps(
    config: ModelConfig, listed: Iterator[tuple[str, Settings]], readers: Mapping[str, step_readers.StepReader]
) -> ModelConfig:
    try:
        return replace(config, preparation=step_readers.read_steps(listed, readers, config.name or ""))
    except ValueError as error:
        return replace(config, obstacle=str(error))


def _typed_steps(items: list[Any]) -> Iterator[tuple[str, Settings]]:
    """As in `- {type: Resize, interp: 2}`."""
    for settings in map(Settings, items):
        yield settings.text("type", "without a type"), settings


def _named_steps(items: list[Any]) -> Iterator[tuple[str, Settings]]:
    """As in `- ResizeImage: {size: 224}`."""
    for item in items:
        if not isinstance(item, dict) or len(item) != 1:
            raise ValueError("each of transform_ops must be one name with its settings")
        ((name, settings),) = item.items()
        yield name, Settings(settings)


def _shapes(top: Settings) -> dict[str, list[tuple[int, ...]]]:
    """Those that PaddleX lists for TensorRT."""
    backends = top.section("Hpi").section("backend_configs")
    listed = backends.section("paddle_infer").section("trt_dynamic_shapes")
    return {name: [_shape(sizes) for sizes in listed.items(name)] for name in sorted(listed.unread)}


def _shape(sizes: Any) -> tuple[int, ...]:
    is_plain = isinstance(sizes, list) and all(isinstance(size, str) for size in sizes)
    if not is_plain or not all(size.removeprefix("-").isdecimal() for size in sizes):
        raise ValueError("trt_dynamic_shapes must hold lists of sizes")
    return tuple(map(int, sizes))
