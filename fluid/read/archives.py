"""Takes a model out of a tar or zip archive, into a folder that lasts only while the model is in use."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from fluid.errors import FluidOnnxError, ModelError
from fluid.read import limits
from fluid.read.sniff import FETCH_AGAIN, is_litter, kind_if_readable

SUFFIXES = (".tar.gz", ".tgz", ".tar", ".zip")
_MOST_PADDING = 1 << 24  # after a tar's last member


class Unpacked(NamedTuple):
    path: Path  # where to read what the user named
    archive: Path | None = None
    folder: Path | None = None  # that holds the archive's members

    def shown(self, text: object) -> str:
        """The text, with paths as the user knows them: `det.tar/inference.json`."""
        return str(text).replace(str(self.folder), str(self.archive)) if self.archive else str(text)


class _Member(NamedTuple):
    name: str
    size: int
    content: IO[bytes] | None  # None for a folder, a link or a device, which are never made


def archive_in(path: str | os.PathLike[str]) -> Path | None:
    """The archive that the path is, or leads into."""
    given = Path(os.path.expanduser(path))
    existing = next((each for each in (given, *given.parents) if os.path.exists(each)), given)
    return existing if kind_if_readable(existing) == "archive" else None


@contextmanager
def unpacked(path: str | os.PathLike[str]) -> Iterator[Unpacked]:
    """A path that is in no archive is given back as it is. Errors in the block name the archive, not the folder."""
    archive = archive_in(path)
    if archive is None:
        yield Unpacked(Path(path))
        return
    import tempfile

    with tempfile.TemporaryDirectory(prefix="fluid-onnx-") as scratch:
        folder = Path(scratch, archive.name)  # The name may be all that tells which model this is.
        _extract(archive, folder)
        inner = Path(os.path.expanduser(path)).relative_to(archive)
        opened = Unpacked(folder / inner, archive, folder)
        try:
            yield opened
        except FluidOnnxError as error:
            error.args = (opened.shown(error.args[0]), *error.args[1:])
            raise


def _extract(archive: Path, folder: Path) -> None:
    import lzma
    import tarfile
    import zipfile
    import zlib

    most_bytes = limits.most_unpacked_bytes(archive.stat().st_size)
    total = 0
    folder.mkdir()
    try:
        with archive.open("rb") as file:
            is_zip = file.read(2) == b"PK"
        for count, member in enumerate(_zip_members(archive) if is_zip else _tar_members(archive), 1):
            total += member.size
            limits.check_count("members", count, limits.MAX_MEMBERS)
            limits.check_count("bytes when unpacked", total, most_bytes)
            _write(member, folder, archive)
    except limits.LimitError as error:
        raise ModelError(f"{archive}: {error}. If you trust it, unpack it yourself and give the folder.") from None
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError) as error:
        cause = str(error).splitlines()[0].rstrip(":") if str(error) else "it ends early"
        raise ModelError(
            f"{archive}: it is damaged, or is no tar or zip archive ({cause}). "
            f"Unpack any other kind yourself. {FETCH_AGAIN}"
        ) from None
    except (OSError, RuntimeError) as error:  # as for a full disk, a wrong checksum or a password
        raise ModelError(f"{archive}: it cannot be unpacked: {getattr(error, 'strerror', None) or error}.") from None


def _zip_members(archive: Path) -> Iterator[_Member]:
    import zipfile

    with zipfile.ZipFile(archive) as opened:
        for entry in opened.infolist():
            name = entry.filename.replace("\\", "/")  # as PowerShell writes them
            with opened.open(entry) as content:
                yield _Member(name, entry.file_size, None if name.endswith("/") else content)


def _tar_members(archive: Path) -> Iterator[_Member]:
    import tarfile

    with tarfile.open(archive) as opened:
        for entry in opened:
            yield _Member(entry.name, entry.size, opened.extractfile(entry) if entry.isfile() else None)
        if opened.fileobj:
            opened.fileobj.read(_MOST_PADDING)  # gzip tests its checksum only at the very end


def _write(member: _Member, folder: Path, archive: Path) -> None:
    """Only plain files are made, so no link can lead a later member astray."""
    parts = [part for part in PurePosixPath(member.name).parts if part != "/"]
    target = Path(os.path.normpath(folder.joinpath(*parts)))
    if not target.is_relative_to(folder):
        raise ModelError(f"{archive}: the member {member.name!r} leads outside the archive. {FETCH_AGAIN}")
    if member.content and not is_litter(target.name):
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as file:
            shutil.copyfileobj(member.content, file)
