"""Tells what a file is from its first bytes, and what to do when it is not part of an inference model."""

from __future__ import annotations

import os
import re
from pathlib import Path

from fluid.errors import ModelError

FETCH_AGAIN = "Copy or download the model again, or save it again from Paddle."
HOW_TO_EXPORT = (
    "Export an inference model first: build the network, call net.set_state_dict(paddle.load(CHECKPOINT)) and "
    "net.eval(), then paddle.jit.save(net, 'out/model', input_spec=[paddle.static.InputSpec(SHAPE)]). "
    "For a static graph, use paddle.static.save_inference_model."
)

_HEAD_BYTES = 1024
_PATTERNS = {  # the first that matches counts
    "empty": rb"\Z",
    "lfs": rb"(\xef\xbb\xbf)?version https://git-lfs",
    "desc": rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f]\x08\x00\x10",  # block 0, and the tag of its parent
    "tensors": rb"\0{4}[\0-\x08]\0{7}",
    "archive": rb"PK\x03\x04|\x1f\x8b|BZh\d|\xfd7zXZ|7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd|.{257}ustar",
    "pickle": rb"\x80[\x02-\x05]|\(dp\d+\r?\n",
    "onnx": rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]",  # the IR version, and the tag of a later field
    "html": rb"(?i)\s*<(!doctype html|html|\?xml)",
}
_ADVICE = {
    "empty": f"the file is empty. {FETCH_AGAIN}",
    "lfs": "this is a Git LFS pointer, not the file that it stands for. Run `git lfs pull` in its repository.",
    "archive": "this is an archive. Give its own path as the model.",
    "onnx": "this is an ONNX model already. Give the Paddle model: its folder, or its .json or .pdmodel file.",
    "html": "this is a web page, probably from a download that failed. Download the file itself.",
    "checkpoint": f"this is a training checkpoint, which holds weights but no network. {HOW_TO_EXPORT}",
    "pickle": "this is a Python pickle, such as a training checkpoint, and is never opened. " + HOW_TO_EXPORT,
    "pre-2018": "this is the pickled format that Paddle wrote until early 2018, which is not supported. "
    "Save the model again with fluid.io.save_inference_model, in Paddle 0.12 or later.",
}


def kind_of(path: Path) -> str:
    """Return "desc" or "pir" for a program, "json", "tensors", a kind that `refuse_foreign` explains, or ""."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    kind = next((kind for kind, pattern in _PATTERNS.items() if re.match(pattern, head, re.DOTALL)), "")
    if kind == "pickle" and (path.name == "__model__" or b"program_desc_str" in head):
        return "pre-2018"
    if kind in ("pickle", "") and path.suffix.lower() in (".pdparams", ".pdopt", ".pdstates", ".pdema"):
        return "checkpoint"
    if kind:
        return kind
    ascii_text = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")  # in any of JSON's encodings
    if ascii_text.startswith((b"{", b"[")):
        return "pir" if re.search(rb'"base_code"\s*:|"program"\s*:\s*\{\s*"regions"', ascii_text) else "json"
    return ""


def kind_if_readable(path: Path) -> str:
    """Like `kind_of`, for a file that merely lies beside a model."""
    try:
        return kind_of(path) if os.path.isfile(path) else ""
    except OSError:
        return ""


def is_litter(name: str) -> bool:
    """Whether a file or folder is hidden, or is one of those that macOS puts beside the user's own."""
    return name.startswith(".") or name == "__MACOSX"


def refuse_foreign(path: Path) -> None:
    """Raise if the file is something that people mistake for a model's file."""
    advice = _ADVICE.get(kind_of(path))
    if advice:
        raise ModelError(f"{path}: {advice}")
