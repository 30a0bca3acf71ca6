"""`--with_preprocessing` and `--with_postprocessing`: what they add to this model, if they can."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from fluid.program import Program
from fluid.read.configs.choosing import needed_preparation
from fluid.read.configs.model_config import ModelConfig
from fluid_onnx.api.conversion_options import ConversionOptions
from fluid_onnx.errors import UnsupportedError, UsageError
from fluid_onnx.graph.values import Dim
from fluid_onnx.support.constants import DECODERS, PICTURE_INPUT
from fluid_onnx.translate.given_shapes import checked_shapes
from fluid_onnx.translate.walk import Converted

if TYPE_CHECKING:
    from fluid.pictures.preparation import Preparation
    from fluid_onnx.wrapping.wrapper import Wrapper

_ANTIALIAS_OPSET = 18
_DECODERS_BY_TASK = {"classification": "top_k", "segmentation": "mask", "text recognition": "ctc"}
_NOTHING_TO_DECODE = {
    "detection": "the model gives its boxes itself",
    "text detection": "its map becomes boxes by tracing contours, which ONNX cannot do",
}


class WholeJob:
    """Raises at once, before the long part, if the model does not suit the flags."""

    def __init__(self, program: Program, config: ModelConfig, options: ConversionOptions) -> None:
        self._program, self._config, self._options = program, config, options
        self._shapes = checked_shapes(options.input_shape)
        self.notes: list[str] = []
        self._decoder = self._choose_decoder() if options.with_postprocessing else None
        self._preparation: Preparation | None = None
        if options.with_preprocessing:
            self._preparation, self._picture_input = needed_preparation(config, program, "--with_preprocessing")
            self._picture_shape = self._take_picture_shape()

    def network_options(self) -> ConversionOptions:
        """Those for converting the network that lies between the two."""
        if not self._preparation:
            return self._options
        least_opset = _ANTIALIAS_OPSET if self._preparation.uses_pillow else 0
        if self._options.first_opset < least_opset and not self._options.may_raise_opset:
            raise UsageError(
                f"--with_preprocessing needs opset {least_opset} to resize as Pillow does. Leave --opset_version out."
            )
        opset = least_opset if self._options.first_opset < least_opset else self._options.opset_version
        return replace(self._options, opset_version=opset, input_shape=self._network_shapes(self._preparation) or None)

    def wrap(self, converted: Converted) -> Wrapper | None:
        if not (self._preparation or self._decoder):
            return None
        from fluid.pictures.canvas import PictureError
        from fluid_onnx.wrapping.wrapper import Wrapper  # only now, so that a plain conversion starts no later

        wrapper = Wrapper(converted.model, converted.scope)
        if self._preparation:
            if converted.model.opset > self._options.first_opset and not converted.opset_reason:
                converted.opset_reason = "resizing as Pillow does"
            try:
                wrapper.add_preprocessing(self._preparation, self._picture_input, self._picture_shape)
            except PictureError as error:
                raise UnsupportedError(f"--with_preprocessing cannot be used: {error}.") from None
        if self._decoder:
            wrapper.add_postprocessing(self._decoder, self._config.top_k)
        return wrapper

    def _choose_decoder(self) -> str | None:
        asked, task = self._options.with_postprocessing, self._config.task or ""
        if isinstance(asked, str):
            return asked
        if task in _NOTHING_TO_DECODE:
            self.notes.append(f"--with_postprocessing added nothing: {_NOTHING_TO_DECODE[task]}.")
            return None
        if task not in _DECODERS_BY_TASK:
            raise UsageError(
                f"{self._program.path}: no config names a way to decode its output that is known here. "
                f"Give --with_postprocessing one of {', '.join(DECODERS)}."
            )
        return _DECODERS_BY_TASK[task]

    def _take_picture_shape(self) -> list[Dim]:
        shape = self._shapes.pop(PICTURE_INPUT, [-1, -1, -1, 3])
        if len(shape) != 4 or shape[3] != 3 or 0 in shape:
            raise UsageError(f"--input_shape: '{PICTURE_INPUT}' takes a batch, a height, a width and 3, not {shape}.")
        return shape

    def _network_shapes(self, preparation: Preparation) -> dict[str, list[Dim]]:
        """What the user fixes of the picture holds for the network's inputs too."""
        batch, height, width, _ = self._picture_shape
        declared = {name: list(self._program.variables[name].shape or ()) for name in self._program.inputs}
        shapes: dict[str, list[Dim]] = {}
        if batch != -1:
            shapes = {name: [batch, *shape[1:]] for name, shape in declared.items()}
        if isinstance(height, int) and isinstance(width, int) and min(height, width) > 0:
            own_batch, *_ = shapes.get(self._picture_input, declared[self._picture_input])
            shapes[self._picture_input] = [own_batch, *preparation.shape_for(height, width)[1:]]
        elif batch != -1:
            typical = zip(*preparation.typical_shapes(), strict=True)
            sizes = [each[0] if len(set(each)) == 1 else -1 for each in typical]
            shapes[self._picture_input] = [batch, *sizes[1:]]
        return shapes | self._shapes
