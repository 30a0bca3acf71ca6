"""Finds the plug-ins that installed packages declare."""

from __future__ import annotations

import glob
import os
import sys
from typing import TYPE_CHECKING

from fluid_onnx.support.constants import ENTRY_POINTS

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


def installed_plugins() -> list[EntryPoint]:
    # Importing importlib.metadata takes a twentieth of a conversion, and there are seldom any.
    if "importlib.metadata" not in sys.modules and not any(map(_may_declare_one, sys.path)):
        return []
    from importlib.metadata import entry_points

    return sorted(entry_points(group=ENTRY_POINTS), key=lambda point: point.name)


def _may_declare_one(folder: str) -> bool:
    if os.path.isfile(folder):  # an archive
        return True
    try:
        for name in glob.glob("*-[iI][nN][fF][oO]/entry_points.txt", root_dir=folder or None):
            with open(os.path.join(folder, name), "rb") as file:
                if ENTRY_POINTS.encode() in file.read():
                    return True
    except OSError:
        return True
    return False
