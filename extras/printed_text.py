"""Generated lines and pages of text, clean and worn, prepared as PP-OCR's networks take them."""

from __future__ import annotations

import string

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

WORDS = (
    "account address amount balance between bridge carbon church customer delivery discount engine express factory "
    "garden harbour invoice journey kitchen library machine market number office order package payment quantity "
    "receipt reference river school service station street subtotal system ticket total village weight window yellow"
)
PAGE = (480, 640)


def phrase(random: np.random.Generator) -> str:
    word = str(random.choice(WORDS.split()))
    word = [word, word.title(), word.upper()][random.integers(3)]
    return word + "".join(random.choice(list(string.digits), random.integers(2, 6)))


def printed(text: str, height: int, random: np.random.Generator) -> np.ndarray:
    """Dark on light, in the font that Pillow brings."""
    font = ImageFont.load_default(height * 0.75)
    picture = Image.new("L", (int(font.getlength(text)) + height // 2, height), int(random.integers(200, 256)))
    ImageDraw.Draw(picture).text((height // 4, 0), text, int(random.integers(0, 60)), font)
    return np.asarray(picture)


def worn(grey: np.ndarray, shrink: float, random: np.random.Generator) -> np.ndarray:
    """Small, blurred and noisy, as in a poor scan."""
    small = cv2.resize(grey, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    blurred = cv2.GaussianBlur(small, (0, 0), random.uniform(0.5, 0.8))
    return (blurred + random.normal(0, random.uniform(5, 12), blurred.shape)).clip(0, 255).astype(np.uint8)


def line(height: int, is_worn: bool, random: np.random.Generator) -> tuple[np.ndarray, str]:
    text = phrase(random)
    grey = printed(text, 48, random)
    grey = worn(grey, random.uniform(0.22, 0.3), random) if is_worn else grey
    grey = cv2.resize(grey, (min(round(grey.shape[1] * height / len(grey)), 320), height))
    padded = np.pad(grey / 127.5 - 1, [(0, 0), (0, 320 - grey.shape[1])])
    return np.repeat(padded[None, None], 3, 1).astype(np.float32), text


def page(is_worn: bool, random: np.random.Generator) -> np.ndarray:
    grey = np.full(PAGE, 235, np.uint8)
    for top in range(8, PAGE[0] - 40, 44):
        for left in (int(random.integers(0, 40)), int(random.integers(330, 370))):
            words = printed(phrase(random), int(random.integers(16, 33)), random)[:, : PAGE[1] - left]
            grey[top : top + len(words), left : left + words.shape[1]] = np.minimum(words + (255 - words.max()), 235)
    grey = cv2.resize(worn(grey, 0.6, random), PAGE[::-1]) if is_worn else grey
    mean, std = np.reshape([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], (2, 1, 3, 1, 1))
    return ((grey / 255 - mean) / std).astype(np.float32)
