"""Configs of each layout, and the pictures and scores that PaddleX's answers are recorded for."""

from pathlib import Path

import numpy as np

RECORDING = Path(__file__).with_name("paddlex.npz")
# Odd sizes, a scrap, a line past PaddleX's widest, and one whose proportions round badly in float64.
SIZES = [(97, 150), (203, 120), (20, 31), (9, 700), (49, 343)]
SAMPLED = 200  # values are kept of each prepared picture
CHARACTERS = ["a", "1", "no", "中", "~"]
LABELS = ["cat", "no", "010", "fox", "owl", "bee", "elk"]
BGR = {"DecodeImage": {"channel_first": False, "img_mode": "BGR"}}
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


def picture(height, width):
    """RGB noise, which shows any shift or swap."""
    return np.random.default_rng([height, width]).integers(0, 256, (height, width, 3), np.uint8)


def sampled(array):
    """Some values from all over, and the last, which is padding if any is."""
    return array.ravel()[[*np.random.default_rng(0).integers(array.size, size=SAMPLED), -1]]


def scores(*shape):
    return np.random.default_rng(shape).random(shape).astype(np.float32)


def classifier(*resizing, name="PP-LCNet_x1_0"):
    normalise = {"NormalizeImage": {**IMAGENET, "scale": 1 / 255, "order": "", "channel_num": 3}}
    return {
        "Global": {"model_name": name},
        "PreProcess": {"transform_ops": [*resizing, normalise, {"ToCHWImage": None}]},
        "PostProcess": {"Topk": {"topk": 3, "label_list": LABELS}},
    }


def text_detector(name, resizing):
    normalise = {"NormalizeImage": {**IMAGENET, "scale": "1./255.", "order": "hwc"}}
    steps = [BGR, {"DetLabelEncode": None}, {"DetResizeForTest": resizing}, normalise, {"ToCHWImage": None}]
    return {
        "Global": {"model_name": name},
        "PreProcess": {"transform_ops": [*steps, {"KeepKeys": {"keep_keys": ["image"]}}]},
        "PostProcess": {"name": "DBPostProcess", "thresh": 0.3},
    }


def recogniser(characters=CHARACTERS):
    steps = [
        BGR,
        {"MultiLabelEncode": {"gtc_encode": "NRTRLabelEncode"}},
        {"RecResizeImg": {"image_shape": [3, 48, 320]}},
    ]
    return {
        "Global": {"model_name": "PP-OCRv4_mobile_rec"},
        "PreProcess": {"transform_ops": steps},
        "PostProcess": {"name": "CTCLabelDecode", "character_dict": characters},
    }


def detector(*steps):
    """PaddleX feeds `im_shape` because of this name."""
    return {"Global": {"model_name": "RT-DETR-L"}, "Preprocess": list(steps), "label_list": LABELS}


def segmenter(*steps):
    return {"Global": {"model_name": "PP-LiteSeg-T"}, "Deploy": {"transforms": list(steps)}}


def _resize(height, width, keep_ratio, interp):
    return {"type": "Resize", "target_size": [height, width], "keep_ratio": keep_ratio, "interp": interp}


_CROP = {"CropImage": {"size": 56}}
_PERMUTE = {"type": "Permute"}
_NORMALISE = {"type": "NormalizeImage", "is_scale": True, **IMAGENET}
_UNSCALED = {"type": "NormalizeImage", "is_scale": False, "mean": [123.0, 117.0, 104.0], "std": [127.5, 127.5, 127.5]}

CONFIGS = {
    "short side": classifier({"ResizeImage": {"resize_short": 64}}, _CROP),
    "oblong": classifier({"ResizeImage": {"size": [160, 80]}}),
    "pillow cubic": classifier(
        {"ResizeImage": {"resize_short": 64, "backend": "pil", "interpolation": "bicubic"}}, _CROP
    ),
    "pillow linear": classifier({"ResizeImage": {"size": 40, "backend": "pil", "interpolation": "bilinear"}}),
    "page": text_detector("PP-OCRv4_mobile_det", {"resize_long": 160}),
    "page by default": text_detector("PP-OCRv5_server_det", None),
    "seal": text_detector("PP-OCRv4_mobile_seal_det", {"resize_long": 96}),
    "page with a limit": text_detector("PP-OCRv3_mobile_det", {"limit_side_len": 64, "limit_type": "min"}),
    "page of one size": text_detector("PP-OCRv4_mobile_det", {"image_shape": [64, 96]}),
    "page of one height": text_detector("PP-OCRv4_mobile_det", {"image_shape": [64, 96], "keep_ratio": True}),
    "line": recogniser(),
    "boxes": detector(_resize(64, 96, False, 2), _NORMALISE, _PERMUTE),
    "boxes with a stride": detector(
        _resize(80, 133, True, 1), _UNSCALED, _PERMUTE, {"type": "PadStride", "stride": 32}
    ),
    "boxes on a square": detector(
        _resize(96, 96, True, 0), {"type": "Pad", "size": [96, 96], "fill_value": [114.0, 100.0, 90.0]}, _PERMUTE
    ),
    "boxes by area": detector(_resize(48, 48, False, 3), _NORMALISE, _PERMUTE),
    "warped": detector({"type": "WarpAffine", "keep_res": False, "input_h": 64, "input_w": 64}, _NORMALISE, _PERMUTE),
    "warped at its size": detector({"type": "WarpAffine", "keep_res": True}, _NORMALISE, _PERMUTE),
    "mask": segmenter({"type": "Resize", "target_size": [128, 64]}, {"type": "Normalize"}),
    "mask at its size": segmenter({"type": "Normalize", **IMAGENET}),
}
NOT_IN_ONNX = {"boxes by area": "'area'", "warped": "WarpAffine", "warped at its size": "WarpAffine"}
