"""Files that appear whole or not at all, and never in place of an input."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from fluid_onnx.errors import OutputError

PathLike = str | os.PathLike[str]

_inputs: ContextVar[tuple[PathLike, ...]] = ContextVar("inputs", default=())


@contextmanager
def protecting(inputs: Iterable[PathLike | None]) -> Iterator[None]:
    """Within the block, nothing is written over these files, under any of their names."""
    token = _inputs.set((*_inputs.get(), *filter(None, inputs)))
    try:
        yield
    finally:
        _inputs.reset(token)


def refuse_input(path: Path) -> None:
    """Raise if `path` is a protected file, or the source of a loaded module, such as one that a plug-in imports."""
    for source in (*_inputs.get(), *(_module_files() if os.path.exists(path) else ())):
        if is_same_file(path, source):
            raise OutputError(f"{path}: writing it would overwrite the input {source}. Choose another path.")


def _module_files() -> list[str]:
    # Read from the dict, since asking a lazy module for an attribute would load it.
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    return [file for file in files if isinstance(file, str)]


def real_path(path: PathLike) -> Path:
    return Path(os.path.realpath(path))


def is_same_file(first: PathLike, second: PathLike) -> bool:
    """Through links of either kind. A file that is yet to be written counts too."""
    try:
        return os.path.samefile(first, second)
    except OSError:
        return real_path(first) == real_path(second)


@contextmanager
def atomic_write(path: str | Path) -> Iterator[BinaryIO]:
    """Give a file that replaces `path` when the block ends well, and leaves no trace when it does not."""
    with atomic_writes(Path(path), []) as (file,):
        yield file


@contextmanager
def atomic_writes(path: Path, companions: Sequence[Path]) -> Iterator[list[BinaryIO]]:
    """Like `atomic_write`, for a file and others in its folder that belong to it: all are replaced, or none.

    A companion that is a link becomes a file, since runtimes refuse data that lies outside the model's folder.
    """
    new_folders: list[Path] = []
    drafts: list[Path] = []
    try:
        main = writable_target(path)
        for companion in companions:
            writable_target(companion)
        targets = [main, *companions]
        new_folders = [folder for folder in main.parents if not folder.exists()]
        main.parent.mkdir(parents=True, exist_ok=True)
        drafts = [_scratch_name(target) for target in targets]
        with ExitStack() as stack:
            files: list[BinaryIO] = [stack.enter_context(draft.open("xb")) for draft in drafts]
            for draft, target in zip(drafts, targets, strict=True):
                _copy_access(target if target.exists() else main, draft)
            yield files
        _replace_all(drafts[::-1], targets[::-1])
        new_folders = []
    except OSError as error:
        raise OutputError(
            f"{path}: cannot write it: {error.strerror or error}. "
            "Check the folder's permissions and free space, or choose another path."
        ) from error
    finally:
        for draft in drafts:
            with suppress(OSError):
                draft.unlink()
        for folder in new_folders:
            with suppress(OSError):
                folder.rmdir()


def writable_target(path: Path) -> Path:
    """Follow links, so that a link stays a link."""
    refuse_input(path)
    target = real_path(path)
    if os.path.exists(target) and not target.is_file():
        kind = "a folder" if target.is_dir() else "not a regular file"
        raise OutputError(f"{path}: cannot write it: it is {kind}. Give the path of a file.")
    if os.path.exists(target) and not os.access(target, os.W_OK):  # renaming over it would work, but is not meant
        raise OutputError(f"{path}: cannot write it: it is read-only. Remove it, or choose another path.")
    return target


def _copy_access(earlier: Path, draft: Path) -> None:
    """Give the draft the owner and the mode of an earlier file, as far as the system lets us."""
    if not earlier.exists():
        return
    if sys.platform != "win32":
        status = earlier.stat()
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):  # apart, since only root may do the second
            with suppress(OSError):
                os.chown(draft, owner, group)
    with suppress(PermissionError):  # a file system without modes
        shutil.copymode(earlier, draft)


def _scratch_name(target: Path) -> Path:
    return target.with_name(f".fluid-onnx-{os.urandom(6).hex()}.tmp")


def _replace_all(drafts: list[Path], targets: list[Path]) -> None:
    """The last rename is the commit: until it succeeds, the earlier ones can be undone."""
    backups = {target: _scratch_name(target) for target in targets[:-1] if target.exists()}
    try:
        for draft, target in zip(drafts, targets, strict=True):
            if target in backups:
                os.replace(target, backups[target])
            os.replace(draft, target)
    finally:
        committed = not drafts[-1].exists()
        for draft, target in zip(drafts[:-1], targets, strict=False):
            backup = backups.get(target)
            if committed:
                if backup:
                    backup.unlink()
            elif backup and backup.exists():
                os.replace(backup, target)
            elif not backup and not draft.exists():
                target.unlink()
