"""Files that appear whole or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fluid_onnx.errors import OutputError

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_write(path: str | Path) -> Iterator[BinaryIO]:
    """Give a file that replaces `path` when the block ends well, and leaves no trace when it does not."""
    with atomic_writes([Path(path)]) as (file,):
        yield file


@contextmanager
def atomic_writes(paths: list[Path]) -> Iterator[list[BinaryIO]]:
    """Like `atomic_write`, for files in one folder that belong together: all are replaced, or none."""
    new_folders: list[Path] = []
    drafts: list[Path] = []
    try:
        targets = [writable_target(path) for path in paths]
        new_folders = [folder for folder in targets[-1].parents if not folder.exists()]
        targets[-1].parent.mkdir(parents=True, exist_ok=True)
        drafts = [_scratch_name(target) for target in targets]
        with ExitStack() as stack:
            yield [stack.enter_context(draft.open("xb")) for draft in drafts]
        _replace_all(drafts, targets)
        new_folders = []
    except OSError as error:
        raise OutputError(
            f"{paths[-1]}: cannot write it: {error.strerror or error}. "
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
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        kind = "a folder" if target.is_dir() else "not a regular file"
        raise OutputError(f"{path}: cannot write it: it is {kind}. Give the path of a file.")
    if target.exists() and not os.access(target, os.W_OK):  # renaming over it would work, but is not what was meant
        raise OutputError(f"{path}: cannot write it: it is read-only. Remove it, or choose another path.")
    return target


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
