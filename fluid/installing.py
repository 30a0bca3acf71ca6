"""Advice that a user can paste: commands that any shell takes, and that install only what is missing.

An extra would bring a CPU build over the GPU build that the user has, since the two have different names.
"""

from __future__ import annotations

import importlib.util
import re
import sys

from fluid.errors import UsageError

_PACKAGES = {
    "cv2": "opencv-python-headless",
    "paddle": "paddlepaddle",
    "PIL": "pillow",
}  # any other is named as its module is
_PLAIN_WORD = re.compile(r"[\w@+=:,./-]+")
_SPECIAL_IN_QUOTES = re.compile(r'["$`]|\\(?![\w .-])')  # a backslash in a Windows path stays single


def pasteable(*words: str) -> str:
    """The words as a command line. Double quotes are the only ones that both sh and cmd.exe know."""
    return " ".join(word if _PLAIN_WORD.fullmatch(word) else _quoted(word) for word in words)


def _quoted(word: str) -> str:
    # A name comes from the model, so it must not be able to end the quotes or to start a command.
    return '"' + _SPECIAL_IN_QUOTES.sub(r"\\\g<0>", word) + '"'


def missing_packages(*modules: str) -> list[str]:
    """Those to install, for each of the modules that no package has brought yet. Nothing is imported."""
    return [_PACKAGES.get(module, module) for module in modules if not _is_installed(module)]


def how_to_install(packages: list[str]) -> str:
    return f"Run: {pasteable('pip', 'install', *packages)}"


def require(purpose: str, *modules: str) -> None:
    if missing := missing_packages(*modules):
        raise UsageError(f"{purpose} needs {' and '.join(missing)}. {how_to_install(missing)}")


def _is_installed(module: str) -> bool:
    if module in sys.modules:
        return sys.modules[module] is not None
    return importlib.util.find_spec(module) is not None
