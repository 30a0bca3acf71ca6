"""Which config a model has: a file, its name, or the user's flags.

Every conversion asks, and most have none. So what reads one is imported only then.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from fluid.errors import ModelError, UsageError
from fluid.program import Program
from fluid.read.configs.model_config import ModelConfig
from fluid.read.limits import LimitError
from fluid.read.locate import inference_programs

if TYPE_CHECKING:
    from fluid.pictures.preparation import Preparation

# Such as ch_ppocr_mobile_v2.0_cls_infer and en_PP-OCRv3_det_slim_infer.tar.
_OLD_DOWNLOAD = re.compile(r"(ppocr_|PP-OCRv|_mobile_v2\.0_)(?P<release>\d?).*?(?<=_)(?P<kind>det|cls|rec)_\w*?infer")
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
    config = _own_config(program, options)
    if options.picture_flags:
        from fluid.read.configs.picture_flags import with_picture_flags

        config = with_picture_flags(config, program, options)
    return config if options.dictionary is None else _with_dictionary(config, Path(options.dictionary))


def _own_config(program: Program, options: ConfigOptions) -> ModelConfig:
    if path := _config_file(program, options):
        from fluid.read.configs.documents import read_yaml
        from fluid.read.configs.layouts import config_of

        with _naming(path, "Mend it, or give --no_config."):
            return config_of(read_yaml(path), str(path))
    folder = Path(os.path.abspath(program.path)).parent.name
    if options.config and (match := _OLD_DOWNLOAD.search(folder)):
        from fluid.read.configs.old_downloads import config_of_old_download

        return config_of_old_download(program, folder, match["kind"], match["release"])
    return ModelConfig()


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
    from fluid.pictures.canvas import PictureError
    from fluid.pictures.preparation import picture_input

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


def _with_dictionary(config: ModelConfig, path: Path) -> ModelConfig:
    """Among several models, `--dictionary` is meant for those that read text."""
    from fluid.read.configs.documents import read_lines

    if config.task not in (None, "text recognition"):
        return replace(config, notes=(*config.notes, f"--dictionary had no effect: the task is {config.task}."))
    with _naming(path, "--dictionary takes a text file with one entry a line."):
        return replace(config, task="text recognition", characters=read_lines(path))
