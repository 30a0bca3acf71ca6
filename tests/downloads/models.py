"""Small models, with configs and in archives, as the toolkits publish them."""

import io
import tarfile
import zipfile

import cv2
import onnx
import yaml

from fluid.read.desc import program_desc_class
from tests.downloads.configs import picture
from tests.tiny_models import add_op, add_var, write

ANY_PICTURE = (-1, 3, -1, -1)


def echo(folder, document=None, **inputs):
    """A model whose outputs are its inputs, so that an export shows just what was put around it."""
    message = program_desc_class()()
    message.version.version = 2006002
    block = message.blocks.add(idx=0, parent_idx=-1)
    block.vars.add(name="feed", persistable=True).type.type = 9
    block.vars.add(name="fetch", persistable=True).type.type = 10
    for column, (name, shape) in enumerate((inputs or {"image": ANY_PICTURE}).items()):
        add_var(block, name, shape)
        add_var(block, f"{name}_out", shape)
        add_op(block, "feed", {"X": "feed"}, {"Out": name}, col=column)
        add_op(block, "scale", {"X": name}, {"Out": f"{name}_out"}, scale=1.0, bias=0.0)
        add_op(block, "fetch", {"X": f"{name}_out"}, {"Out": "fetch"}, col=column)
    return with_config(write(folder, {"inference.pdmodel": message}), document)


def with_config(folder, document, name="inference.yml"):
    if document:
        (folder / name).write_text(yaml.safe_dump(document, allow_unicode=True), encoding="utf-8")
    return folder


def files_of(folder, prefix=""):
    return {prefix + file.name: file.read_bytes() for file in folder.iterdir()}


def pack(path, files):
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return path
    with tarfile.open(path, "w:gz" if path.suffix.lower().endswith("gz") else "w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def encoded(rgb, suffix=".png"):
    return cv2.imencode(suffix, rgb[..., ::-1])[1].tobytes()


def picture_folder(folder, *sizes):
    return write(folder, {f"{height}x{width}.png": encoded(picture(height, width)) for height, width in sizes})


def metadata_of(path):
    return {entry.key: entry.value for entry in onnx.load(path).metadata_props}
