"""Reads a config's YAML, and a dictionary's lines. Neither is trusted."""

from __future__ import annotations

import re
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from fluid.read import limits

_Choice = TypeVar("_Choice")
_NULLS = ("", "~", "null", "Null", "NULL")
_TRUTHS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def read_yaml(path: Path) -> Any:
    """Every scalar stays text, so that the label `no` and the character `1` are what they look like.

    Raises OSError, LimitError or ValueError.
    """
    import yaml

    content = _small_file(path)
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # Neither builds objects. The first is 10 times faster.
    depth = aliases = 0
    try:
        for event in yaml.parse(content, loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            aliases += isinstance(event, yaml.AliasEvent)
            limits.check_count("levels", depth, limits.MAX_CONFIG_DEPTH)
            limits.check_count("aliases", aliases, limits.MAX_CONFIG_ALIASES)
        return yaml.load(content, loader)
    except yaml.MarkedYAMLError as error:
        line = f", in line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"it is not valid YAML: {error.problem}{line}") from None
    except yaml.YAMLError:
        raise ValueError("it is not text in UTF-8") from None


def read_lines(path: Path) -> tuple[str, ...]:
    """An entry may itself be a space, or a separator of Unicode's, so `splitlines` and `strip` will not do.

    Raises as `read_yaml` does."""
    try:
        text = _small_file(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("it is not text in UTF-8") from None
    lines = re.split(r"\r\n|\r|\n", text.rstrip("\r\n"))
    return tuple(line.rstrip(" \t") or line[:1] for line in lines)


def _small_file(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(limits.MAX_CONFIG_BYTES + 1)
    limits.check_count("bytes", len(content), limits.MAX_CONFIG_BYTES)
    if not content.strip():
        raise ValueError("the file is empty")
    return content


def parse_number(text: str) -> float:
    """Also a quotient, such as the `1./255.` that PaddleOCR hands to `eval`."""
    dividend, slash, divisor = text.partition("/")
    try:
        return float(dividend) / float(divisor) if slash else float(dividend)
    except (ValueError, ZeroDivisionError):
        raise ValueError(f"{reprlib.repr(text)} is not a number") from None


class Settings:
    """A mapping in a config. A value of the wrong kind raises ValueError, and one that is null is absent."""

    def __init__(self, mapping: Any) -> None:
        if not isinstance(mapping, dict) and mapping not in (None, *_NULLS):
            raise ValueError(f"{reprlib.repr(mapping)} stands where names and values belong")
        items = mapping.items() if isinstance(mapping, dict) else ()
        self._values = {key: value for key, value in items if value not in _NULLS}
        self.unread = set(self._values)

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def ignore(self, *keys: str) -> None:
        self.unread.difference_update(keys)

    def section(self, key: str) -> Settings:
        return Settings(self._get(key, dict, {}))

    def sections(self) -> list[Settings]:
        return [Settings(value) for value in self._values.values() if isinstance(value, dict)]

    def items(self, key: str) -> list[Any]:
        return list(self._get(key, list, []))

    def text(self, key: str, default: str = "") -> str:
        return str(self._get(key, str, default))

    def texts(self, key: str) -> tuple[str, ...]:
        items = self.items(key)
        if not all(isinstance(item, str) for item in items):
            raise ValueError(f"{key} must be a plain list")
        return tuple(items)

    def choice(self, key: str, choices: Mapping[str, _Choice], default: str) -> _Choice:
        text = self.text(key, default)
        if text.lower() not in choices:
            raise ValueError(f"{key} is {reprlib.repr(text)}, which is not known")
        return choices[text.lower()]

    def flag(self, key: str, default: bool) -> bool:
        return self.choice(key, _TRUTHS, str(default))

    def number(self, key: str, default: float) -> float:
        return parse_number(self.text(key)) if key in self else default

    def numbers(self, key: str, default: tuple[float, ...] = ()) -> tuple[float, ...]:
        """One number may stand for a list of one."""
        texts = [self.text(key)] if isinstance(self._values.get(key), str) else self.texts(key)
        return tuple(map(parse_number, texts)) or default

    def sizes(self, key: str, count: int, default: tuple[int, ...] = ()) -> tuple[int, ...]:
        """One size may stand for all."""
        numbers = self.numbers(key, default)
        if len(numbers) not in (1, count) or not all(float(number).is_integer() for number in numbers):
            raise ValueError(f"{key} must be {'a whole number' if count == 1 else f'{count} whole numbers'}")
        return tuple(map(int, numbers)) * (count // len(numbers))

    def size(self, key: str, default: int) -> int:
        return self.sizes(key, 1, (default,))[0]

    def _get(self, key: str, kind: type, default: Any) -> Any:
        self.unread.discard(key)
        value = self._values.get(key, default)
        if not isinstance(value, kind):
            raise ValueError(f"{key} cannot be {reprlib.repr(value)}")
        return value
