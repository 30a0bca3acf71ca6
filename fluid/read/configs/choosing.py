"""Which config a model has: a file, its name, or the user's flags."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from fluid.errors import ModelError, UsageError
from fluid.pictures import transforms
from fluid.pictures.canvas import PictureError
from fluid.pictures.preparation import Preparation, picture_input
from fluid.program import Program
from fluid.read.configs.documents import read_lines, read_yaml
from fluid.read.configs.layouts import config_of
from fluid.read.configs.model_config import ModelConfig
from fluid.read.configs.old_downloads import config_by_name
from fluid.read.limits import LimitError
from fluid.read.locate import inference_programs

_NAMES = [f"{stem}{suffix}" for stem in ("inference", "infer_cfg", "deploy") for suffix in (".yml", ".yaml")]
PICTURE_FLAGS = ("picture_size", "mean", "std", "scale", "channel_order")
_PICTURE_ADVICE = "--picture_size HEIGHT,WIDTH, --mean and --std"


@dataclass(frozen=True, kw_only=True)
class ConfigOptions:
    """The keywords that converting and validating share."""

    config: bool | str | os.PathLike[str] = True  # whether to look for one, or its path
    dictionary: str | os.PathLike[str] | None = None
    picture_size: Sequence[int] | None = None
    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None
    scale: float | None = None
    channel_order: str | None = None

    @property
    def picture_flags(self) -> list[str]:
        return [f"--{name}" for name in PICTURE_FLAGS if getattr(self, name) is not None]

    def config_files(self, program: Program) -> list[Path]:
        """Those that are read, and so must not be overwritten."""
        return [Path(path) for path in (_config_file(program, self), self.dictionary) if path]


def load_config(program: Program, options: ConfigOptions) -> ModelConfig:
    if path := _config_file(program, options):
        with _naming(path, "Mend it, or give --no_config."):
            config = config_of(read_yaml(path), str(path))
    else:
        config = config_by_name(program) if options.config else ModelConfig()
    return _with_dictionary(_with_flags(config, program, options), program, options)


def _config_file(program: Program, options: ConfigOptions) -> Path | None:
    if not isinstance(options.config, bool):
        return Path(options.config)
    if not options.config:
        return None
    folder = program.path.parent
    with _naming(folder, "Give --no_config to do without its list of files."):
        present = {name.lower(): folder / name for name in sorted(os.listdir(folder))}
    found = next((present[name] for name in _NAMES if name in present), None)
    # Among several models, it does not say whose it is.
    is_ours = found and (found.stem == program.path.stem or len({p.stem for p in inference_programs(folder)}) <= 1)
    return found if is_ours else None


def needed_preparation(config: ModelConfig, program: Program, purpose: str) -> tuple[Preparation, str]:
    """The steps, and the input that takes their result. Raises UsageError if pictures cannot be prepared."""
    try:
        name = picture_input(program)
    except PictureError as error:
        raise UsageError(f"{program.path}: {purpose} cannot be used: {error}.") from None
    if config.obstacle:
        raise UsageError(
            f"{config.source}: {config.obstacle}, so {purpose} cannot be used. "
            f"Prepare the pictures yourself, or give {_PICTURE_ADVICE} to use those in place of the config's steps."
        )
    if not config.preparation:
        raise UsageError(
            f"{program.path}: no config says how to prepare pictures for it, which {purpose} needs. "
            f"Give --config FILE, or {_PICTURE_ADVICE}."
        )
    return config.preparation, name


@contextmanager
def _naming(path: Path, advice: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelError(f"{path}: it cannot be read ({error.strerror}). {advice}") from None
    except (ValueError, LimitError) as error:
        raise ModelError(f"{path}: {error}. {advice}") from None


def _with_flags(config: ModelConfig, program: Program, options: ConfigOptions) -> ModelConfig:
    if not options.picture_flags:
        return config
    flags = ", ".join(options.picture_flags)
    if config.preparation:
        warning = f"{flags} had no effect: the steps come from {config.source}. Add --no_config to use your own."
        return replace(config, warnings=(*config.warnings, warning))
    try:
        preparation = _preparation_from(options, program.variables[picture_input(program)].shape or ())
    except (ValueError, TypeError, PictureError) as error:
        raise UsageError(f"{program.path}: pictures cannot be prepared with {flags}: {error}.") from None
    return replace(config, preparation=preparation, obstacle=None)


def _preparation_from(options: ConfigOptions, declared: tuple[int, ...]) -> Preparation:
    channels_last = declared[3] in (1, 3) and declared[1] not in (1, 3)
    depth, *declared_size = (declared[3], *declared[1:3]) if channels_last else declared[1:]
    size = options.picture_size or (declared_size if min(declared_size) > 0 else None)
    mean, std = _per_channel(options.mean, 0), _per_channel(options.std, 1)
    if size and len(size) != 2:
        raise ValueError("--picture_size takes a height and a width")
    if depth == 1 and len(mean) + len(std) > 2:
        raise ValueError("the model takes grey pictures, so --mean and --std take one number")
    resize = [transforms.ResizeTo(size[0], size[1])] if size else []
    normalise = transforms.Normalise(1 / 255 if options.scale is None else options.scale, mean, std)
    return Preparation("grey" if depth == 1 else options.channel_order or "RGB", (*resize, normalise), channels_last)


def _per_channel(given: float | Sequence[float] | None, default: float) -> tuple[float, ...]:
    values = given if isinstance(given, Sequence) else [default if given is None else given]
    return tuple(map(float, values))


def _with_dictionary(config: ModelConfig, program: Program, options: ConfigOptions) -> ModelConfig:
    """Among several models, `--dictionary` is meant for those that read text."""
    if options.dictionary is None:
        return config
    if config.task not in (None, "text recognition"):
        return replace(config, notes=(*config.notes, f"--dictionary had no effect: the task is {config.task}."))
    with _naming(Path(options.dictionary), "--dictionary takes a text file with one entry a line."):
        return replace(config, task="text recognition", characters=read_lines(Path(options.dictionary)))
