"""Finds the pictures in a folder, and reads them as PaddleX does."""

from __future__ import annotations

import warnings
from pathlib import Path

import numpy as np

from fluid.errors import UsageError
from fluid.installing import require
from fluid.pictures.canvas import PictureError
from fluid.read.trees import files_under

SUFFIXES = (".bmp", ".dib", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp")
MOST_PICTURES = 200  # All are held in memory, prepared, with the model's answers.


def is_pictures(path: Path) -> bool:
    """Whether the path is meant as a picture or a folder of them, and not as a file of arrays."""
    return path.is_dir() or path.suffix.lower() in SUFFIXES


def pictures_in(path: Path) -> list[Path]:
    """In subfolders too."""
    found = [file for file in files_under(path) if file.suffix.lower() in SUFFIXES] if path.is_dir() else [path]
    if not found:
        raise UsageError(f"{path}: the folder holds no pictures. Their names must end in {', '.join(SUFFIXES)}.")
    return found


def spread(pictures: list[Path]) -> list[Path]:
    """As many as can be held, from all over the list: a data set is often sorted by class."""
    count = min(len(pictures), MOST_PICTURES)
    return [pictures[number * len(pictures) // count] for number in range(count)]


def require_libraries() -> None:
    require("Preparing pictures", "cv2", "PIL")


def read_picture(path: Path) -> np.ndarray:
    """As 8-bit RGB, turned as its EXIF says, and without transparency. Raises PictureError."""
    require_libraries()
    import cv2
    from PIL import Image

    from fluid.pictures.pixels import MAX_PIXELS, check_size

    try:
        # Only Pillow tells the size without decoding.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with Image.open(path) as header:
                check_size(header.height, header.width)
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)  # imread fails on some names in Windows
    except Image.DecompressionBombError:
        raise PictureError(f"it has more than {MAX_PIXELS:,} pixels") from None
    except (OSError, ValueError, cv2.error) as error:
        raise PictureError(getattr(error, "strerror", None) or "it is not a picture, or it is damaged") from None
    if pixels is None:
        raise PictureError("it is damaged, or in a format that OpenCV does not read")
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
