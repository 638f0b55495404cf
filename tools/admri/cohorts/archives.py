"""Scans inside zip archives, named like `visit.zip/T1/T1.nii.gz`."""

import hashlib
import shutil
import zipfile
import zlib
from pathlib import Path

from admri.errors import InputError
from admri.files import atomic_path

_MAX_BYTES = 4 * 640**3  # the largest scan that is read, as float32


def archive_of(path: Path) -> Path | None:
    """Return the zip file that a path leads into, or None for an ordinary path."""
    if ".zip" not in str(path).lower():
        return None
    return next((up for up in path.parents if up.suffix.lower() == ".zip" and up.is_file()), None)


def unpacked(path: Path, *, cache: Path) -> Path:
    """Return an ordinary path as it is, and for a scan in a zip a copy in the cache, which is made once.

    Raises:
        InputError: The archive is damaged or lacks the scan.
    """
    if (archive := archive_of(path)) is None:
        return path
    status = archive.stat()
    key = hashlib.sha256(f"{path} {status.st_size} {status.st_mtime_ns}".encode()).hexdigest()
    copy = cache / "unpacked" / key[:2] / key / path.name
    if copy.exists():
        return copy
    name = path.relative_to(archive).as_posix()
    try:
        with zipfile.ZipFile(archive) as opened:
            if (size := opened.getinfo(name).file_size) > _MAX_BYTES:
                raise InputError(f"It unpacks to {size / 1e9:.1f} GB, which is too large for one scan.")
            with opened.open(name) as member, atomic_path(copy) as partial, partial.open("wb") as file:
                shutil.copyfileobj(member, file)
    except KeyError:
        raise InputError(f"{archive.name} holds no {name}. Check the path.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{archive.name} cannot be unpacked ({error}). Download it again.") from error
    return copy
