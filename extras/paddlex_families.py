"""Build the architectures that PaddleX has no ONNX for, small and with random weights, and validate their exports.

pip install '.[validate]' 'paddlex[ocr-core]' librosa matplotlib pycocotools 'typeguard<3'
pip install --no-deps paddledet==2.6.0 paddleseg==2.8.0 paddlespeech==1.5.0 ppvideo==2.3.1
python extras/paddlex_families.py [FAMILY ...]
"""

import importlib
import importlib.util
import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np
import paddle
from paddle import nn
from paddle.static import InputSpec

import fluid_onnx

RANDOM = np.random.default_rng(0)
CLASSES = 4


def within(name):
    """Import a module without its packages' `__init__`, which would ask for all that training needs."""
    *packages, _ = name.split(".")
    for package in itertools.accumulate(packages, "{}.{}".format):
        if package not in sys.modules:
            sys.modules[package] = importlib.util.module_from_spec(importlib.util.find_spec(package))
    return importlib.import_module(name)


def images(*shape):
    return RANDOM.uniform(-1, 1, shape).astype("float32")


def with_sizes(height, width, batch=2):
    sizes = np.float32([[height, width]] * batch)
    return {"image": images(batch, 3, height, width), "im_shape": sizes, "scale_factor": np.full_like(sizes, 0.5)}


class Detector(nn.Layer):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, image, im_shape, scale_factor):
        results = self.model({"image": image, "im_shape": im_shape, "scale_factor": scale_factor})
        return results["bbox"], results["bbox_num"], im_shape * 2  # Paddle saves no input that goes unused


def detector_parts():
    """The package is older than Paddle 3, and adds two operators in a way that no longer works."""
    parts = within("ppdet.modeling")
    parts.ops.prior_box = paddle.vision.ops.prior_box
    parts.ops.multiclass_nms = multiclass_nms
    return parts


def multiclass_nms(boxes, scores, background_label=-1, **settings):
    names = ("score_threshold", "nms_top_k", "keep_top_k", "nms_threshold", "normalized", "nms_eta")
    rows, index, counts = paddle._C_ops.multiclass_nms3(
        boxes, scores, None, *map(settings.get, names), background_label
    )
    return rows, counts, index


def channels(part):
    return [shape.channels for shape in part.out_shape]


def blazeface():
    parts = detector_parts()
    backbone = parts.BlazeNet(act="hard_swish")
    neck = parts.BlazeNeck([96, 96], "fpn_ssh")
    anchors = parts.layers.AnchorGeneratorSSD(
        [8.0, 16.0], [[1.0], [1.0]], min_sizes=[[16.0, 24.0], [32.0, 48.0]], max_sizes=[[], []], flip=False
    )
    head = parts.FaceHead(1, channels(neck), anchors)
    nms = parts.layers.MultiClassNMS(0.01, 500, 30, 0.3)
    finish = parts.BBoxPostProcess(1, parts.layers.SSDBox(), nms)
    return Detector(parts.BlazeFace(backbone, head, neck, finish)), with_sizes(64, 96)


def centernet():
    parts = detector_parts()
    backbone = parts.DLA()
    neck = parts.CenterNetDLAFPN(channels(backbone))
    head = parts.CenterNetHead(channels(neck)[0], CLASSES, 32, regress_ltrb=False)
    finish = parts.CenterNetPostProcess(20, regress_ltrb=False)
    return Detector(parts.CenterNet(backbone, neck, head, finish)), with_sizes(64, 64, batch=1)


def yolov3_dcn():
    parts = detector_parts()
    backbone = parts.backbones.resnet.ResNet(18, variant="d", return_idx=[1, 2, 3], dcn_v2_stages=[3])
    neck = parts.YOLOv3FPN(channels(backbone))
    head = parts.YOLOv3Head(channels(neck), num_classes=CLASSES)
    nms = parts.layers.MultiClassNMS(0.01, 100, 30, 0.45)
    finish = parts.BBoxPostProcess(CLASSES, parts.layers.YOLOBox(CLASSES), nms)
    return Detector(parts.YOLOv3(backbone, neck, head, finish)), with_sizes(64, 64)


def ppyoloe_r():
    parts = detector_parts()
    backbone = parts.CSPResNet(use_large_stem=True, use_alpha=True, width_mult=0.25, depth_mult=0.33)
    neck = parts.CustomCSPPAN(channels(backbone), [192, 96, 48], act="swish", spp=True, use_alpha=True, block_num=1)
    nms = parts.layers.MultiClassNMS(0.001, 2000, -1, 0.1, normalized=False)
    head = parts.PPYOLOERHead(channels(neck), CLASSES, nms=nms)
    return Detector(parts.YOLOv3(backbone, neck, head, None)), with_sizes(96, 96)


def pp_liteseg():
    backbone = within("paddleseg.models.backbones.stdcnet").STDCNet(layers=[2, 2, 2])
    return within("paddleseg.models.pp_liteseg").PPLiteSeg(CLASSES, backbone), {"x": images(2, 3, 64, 96)}


class Unwarper(nn.Layer):
    """UVDoc's own `forward` ends in NumPy."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, image):
        resized = nn.functional.interpolate(image, self.model.upsample_size, mode="bilinear", align_corners=True)
        places = self.model.head(paddle.concat(self.model.backbone(resized), 1))
        places = nn.functional.interpolate(places, paddle.shape(image)[2:], mode="bilinear", align_corners=True)
        return nn.functional.grid_sample(image, places.transpose([0, 2, 3, 1]), align_corners=True)


def uvdoc():
    module = importlib.import_module("paddlex.inference.models.image_unwarping.modeling.uvdoc")
    model = module.UVDocNet(module.UVDocConfig())
    model.upsample_size = [96, 64]
    return Unwarper(model), {"image": images(1, 3, 40, 30)}


class FormulaReader(nn.Layer):
    """PP-FormulaNet's own `forward` ends its loop in Python. This takes three of its steps."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, image, ids):
        encoded, scores = self.model._encode(image), []
        cache = [{} for _ in self.model.model.decoder.layers]
        for length in range(3):
            scores.append(self.model._decode_step(ids, encoded, cache, length))
            ids = scores[-1].argmax(-1)
        return paddle.concat(scores, 1)


def pp_formulanet():
    module = importlib.import_module("paddlex.inference.models.formula_recognition.modeling.pp_formulanet")
    vision = {"hidden_size": 48, "num_hidden_layers": 3, "image_size": 128, "mlp_dim": 64, "window_size": 3}
    text = {"vocab_size": 200, "decoder_layers": 2, "decoder_ffn_dim": 64}
    model = module.PPFormulaNet(module.PPFormulaNetConfig(vision_config=vision, text_config=text))
    return FormulaReader(model), {"image": images(1, 3, 128, 128), "ids": np.array([[2]])}


def yowo():
    sys.path += importlib.util.find_spec("ppvideo").submodule_search_locations  # where it imports itself from
    paddle.fluid = None  # imported for a kind of shortcut that this network does not have
    model = within("paddlevideo.modeling.backbones.yowo").YOWO(CLASSES)
    for layer in model.sublayers():
        if getattr(layer, "_act", None) == "leaky_relu":  # Paddle 3 crashes as it saves that inside a batch norm
            layer._act = None
            layer.register_forward_post_hook(lambda layer, inputs, output: nn.functional.leaky_relu(output, 0.02))
    return model, {"input": images(1, 3, 16, 64, 64)}


class Speaking(nn.Layer):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, text):
        return self.model.inference(text)[0]


def fastspeech2():
    within("paddlespeech.t2s.modules.activation")  # before the model imports that package whole
    module = within("paddlespeech.t2s.models.fastspeech2.fastspeech2")
    model = module.FastSpeech2(50, 20, adim=32, aheads=2, elayers=2, eunits=64, dlayers=2, dunits=64, postnet_chans=32)
    model.duration_predictor.linear.bias.set_value(np.float32([1.2]))  # so that each sound lasts a few frames
    return Speaking(model), {"text": RANDOM.integers(1, 50, 9)}


def pwgan():
    within("paddlespeech.t2s.modules.activation")  # before the model imports that package whole
    module = within("paddlespeech.t2s.models.parallel_wavegan.parallel_wavegan")
    model = module.PWGGenerator(layers=6, aux_channels=20, upsample_scales=[4, 5], use_weight_norm=False)
    return model, {"x": images(1, 1, 160), "c": images(1, 20, 12)}


FAMILIES = [blazeface, centernet, yolov3_dcn, ppyoloe_r, pp_liteseg, uvdoc, pp_formulanet, yowo, fastspeech2, pwgan]


def enliven(layer):
    """Many layers start as zeros or ones, which would hide their faults."""
    for tensor in layer.state_dict().values():
        values = tensor.numpy()
        if values.dtype == "float32" and values.size > 1 and values.min() == values.max():
            spread = 0.1 if values.ndim == 1 else values[0].size ** -0.5
            tensor.set_value(values + RANDOM.uniform(-spread, spread, values.shape).astype("float32"))


def validated(family, folder):
    paddle.seed(0)
    layer, feed = family()
    enliven(layer)
    layer.eval()
    specs = [InputSpec([None, *x.shape[1:]] if len(x) > 1 else x.shape, x.dtype, name) for name, x in feed.items()]
    paddle.jit.save(paddle.jit.to_static(layer, input_spec=specs, full_graph=True), str(folder / "model"))
    np.savez(folder / "inputs.npz", **feed)
    path = fluid_onnx.convert(folder / "model", folder / "out" / "model.onnx").path
    return fluid_onnx.validate(folder / "model", path, data=folder / "inputs.npz", batch_size=sys.maxsize)


def main(names):
    passed = True
    for family in FAMILIES:
        if family.__name__ in names or not names:
            with tempfile.TemporaryDirectory() as folder:
                result = validated(family, Path(folder))
            print(f"{family.__name__}: {result}\n", flush=True)
            passed &= result.passed
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
