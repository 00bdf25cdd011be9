"""Users' files, on disk or in a zip.

A zip counts as a folder: `scan.zip/series/1.dcm` names a member. Members are read in place and never unpacked.
"""

from __future__ import annotations

import errno
import os
import stat
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO
from weakref import finalize

from ..core.errors import LungNoduleError, ReadError
from . import limits

PathLike = str | os.PathLike[str]


def absolute(path: PathLike) -> Path:
    # Links stay as they are: a link's name and neighbours are the user's, and its target's may be a store's.
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Turn any failure to read `path` into an error that names it. Parsers fail on damaged input in every way."""
    try:
        yield
    except LungNoduleError:
        raise
    except FileNotFoundError as error:
        raise ReadError(f"{error.filename or path} does not exist.") from error
    except MemoryError as error:
        raise ReadError(f"There is not enough memory to open {path}.") from error
    except Exception as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())[:200] or type(error).__name__
        raise ReadError(f"{path} cannot be read as {what}: {cause.rstrip('.')}.") from error


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def on_disk(path: Path) -> Path:
    """The zip that holds `path`, else `path` itself."""
    if ".zip" not in str(path).lower():
        return path
    return next(filter(is_zip, path.parents), path)


def is_file(path: Path) -> bool:
    holder = on_disk(path)
    return path.is_file() if holder == path else path in _archive(holder)[1]


def is_folder(path: Path) -> bool:
    return path.is_dir() or is_zip(path) or (on_disk(path) != path and not is_file(path))


def open_file(path: Path) -> BinaryIO:
    holder = on_disk(path)
    if holder == path:
        if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would wait for ever
            raise ReadError(f"{path} is not a file.")
        return path.open("rb")
    archive, members = _archive(holder)
    if path not in members:
        raise FileNotFoundError(errno.ENOENT, "No such file", str(path))
    return BufferedReader(archive.open(members[path]))  # type: ignore[type-var]


def size_of(path: Path) -> int:
    holder = on_disk(path)
    return path.stat().st_size if holder == path else _archive(holder)[1][path].file_size


def list_files(folder: Path, *, deep: bool = True) -> list[Path]:
    """The files in a folder or zip, in order, without hidden ones."""
    holder = on_disk(folder)
    if is_zip(holder):
        inside = (
            file for file in _archive(holder)[1] if (file.is_relative_to(folder) if deep else file.parent == folder)
        )
        return sorted((file for file in inside if not any(map(_is_hidden, file.relative_to(folder).parts))), key=str)
    found: list[str] = []
    waiting, seen = [str(folder)], set()
    while waiting:
        current = waiting.pop()
        if (real := os.path.realpath(current)) in seen:  # links can form a loop
            continue
        seen.add(real)
        try:
            with os.scandir(current) as entries:
                for entry in entries:
                    if _is_hidden(entry.name):
                        continue
                    if entry.is_dir():
                        waiting += [entry.path] if deep else []
                    else:
                        found.append(entry.path)
                    if len(found) + len(seen) > limits.MAX_FILES:
                        raise ReadError(f"{folder} holds more than the limit of {limits.MAX_FILES:,} files.")
        except PermissionError:
            if current == str(folder):
                raise
    return [Path(file) for file in sorted(found)]


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def close_archives() -> None:
    """Let go of the last zip. Windows cannot move or delete a file that is open."""
    _open_archive.cache_clear()


def _archive(path: Path) -> tuple[zipfile.ZipFile, dict[Path, zipfile.ZipInfo]]:
    status = path.stat()
    return _open_archive(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=1)
def _open_archive(path: Path, size: int, changed: int) -> tuple[zipfile.ZipFile, dict[Path, zipfile.ZipInfo]]:
    with reading(path, "a zip"):
        archive = zipfile.ZipFile(path)
    # Another thread may still be reading when the cache lets go, so the file closes with the archive's last user.
    finalize(archive, archive.fp.close)  # type: ignore[union-attr]
    members = [member for member in archive.infolist() if not member.is_dir()]
    if len(members) > limits.MAX_FILES:
        raise ReadError(f"{path} holds more than the limit of {limits.MAX_FILES:,} files.")
    expanded = sum(member.file_size for member in members)
    allowed = min(limits.MAX_ZIP_BYTES, max(size * limits.MAX_ZIP_RATIO, 2**28))
    if expanded > allowed:
        raise ReadError(f"{path} expands to {expanded / 2**20:,.0f} MiB, past the limit of {allowed / 2**20:,.0f} MiB.")
    if any(member.flag_bits & 1 for member in members):
        raise ReadError(f"{path} is protected by a password. Unpack it first.")
    return archive, {path.joinpath(*_plain_parts(member.filename)): member for member in members}


def _plain_parts(name: str) -> list[str]:
    """A member's name without the parts that would lead out of the zip."""
    return [part.replace(":", "_") for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")]
