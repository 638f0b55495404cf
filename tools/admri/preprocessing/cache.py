"""Prepared scans on disk, keyed by the scan's content and the settings.

An entry is one file: a line of JSON, a JPEG thumbnail, and the voxels as uncompressed 16-bit integers. It is
replaced atomically, so any number of runs and machines can share a cache without locks.
"""

import hashlib
import json
import os
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from admri.files import atomic_path, write_text
from admri.scans import scan_files

ALGORITHM_VERSION = 3
"""Part of every key. Raise it with any change that alters a recipe's output or a verdict."""

LEVELS = np.iinfo(np.uint16).max
_LONGEST_RECORD = 1 << 16
# File times are coarse, so a file changed this recently could change again and look the same.
_SETTLED_NS = 3_000_000_000


class DamagedEntryError(Exception):
    """A cache entry is missing, cut short or fails its checksum."""


def cache_folder(cache_dir: str | os.PathLike[str] | None) -> Path:
    """Return the folder that was given, else $ADMRI_CACHE_DIR, else the user's cache folder."""
    chosen = cache_dir or os.environ.get("ADMRI_CACHE_DIR") or user_cache_path("admri")
    return Path(chosen).expanduser().absolute()


def content_digest(scan: Path, folder: Path) -> str:
    """Return the SHA-256 of a scan's content, or "" if there is none. An unchanged scan is read only once."""
    files = scan_files(scan)
    if not files or not all(file.is_file() for file in files):
        return ""
    states = [file.stat() for file in files]
    marks = [(state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns) for state in states]
    memo = _sharded(folder / "digests", _hash([str(scan.absolute()), marks]))
    if digest := recall(memo):
        return digest

    parts = []
    for file in files:
        with file.open("rb") as stream:
            parts.append(hashlib.file_digest(stream, "sha256").hexdigest())
    digest = parts[0] if len(parts) == 1 else _hash(sorted(parts))
    if all(time.time_ns() - state.st_ctime_ns > _SETTLED_NS for state in states):
        remember(memo, digest)
    return digest


def recall(memo: Path) -> str | None:
    """Return the word that `remember` stored, or None if it is missing or damaged."""
    with suppress(OSError):
        word, _, check = memo.read_text(errors="replace").partition(" ")
        if check == _hash(word):
            return word
    return None


def remember(memo: Path, word: str) -> None:
    with suppress(OSError):  # a finished cache that is shared read-only is still of use
        write_text(memo, f"{word} {_hash(word)}")


@dataclass(frozen=True)
class Entry:
    """The place in the cache of one scan under one set of settings."""

    path: Path

    @classmethod
    def of(cls, folder: Path, digest: str, settings: dict[str, Any]) -> "Entry":
        return cls(_sharded(folder / "scans", _hash([ALGORITHM_VERSION, digest, settings])))

    def write(self, record: dict[str, Any], thumbnail: bytes, data: np.ndarray | None) -> None:
        """Store a JSON-able record, a picture, and voxels from 0 to 1."""
        voxels = (
            b"" if data is None else (data * np.float32(LEVELS) + np.float32(0.5)).astype("<u2").tobytes()
        )
        header = {
            "record": record,
            "shape": None if data is None else data.shape,
            "thumbnail": [len(thumbnail), zlib.crc32(thumbnail)],
            "voxels": [len(voxels), zlib.crc32(voxels)],
        }
        line = json.dumps(header, allow_nan=False).encode()
        with atomic_path(self.path) as partial, partial.open("wb") as file:
            file.writelines([b"%08x" % zlib.crc32(line), line, b"\n", thumbnail, voxels])

    def record(self) -> dict[str, Any] | None:
        """Return the record without reading the voxels, or None if the entry is missing or damaged."""
        try:
            return self._read(None)[0]["record"]
        except DamagedEntryError:
            return None

    def thumbnail(self) -> bytes:
        return self._read("thumbnail")[1].tobytes()

    def levels(self) -> np.ndarray:
        """Return the voxels as they are stored: whole numbers from 0 to LEVELS."""
        header, stored = self._read("voxels")
        return stored.view("<u2").reshape(header["shape"])

    def _read(self, part: str | None) -> tuple[dict[str, Any], np.ndarray]:
        try:
            with self.path.open("rb") as file:
                checksum, line = file.read(8), file.readline(_LONGEST_RECORD).rstrip(b"\n")
                if checksum != b"%08x" % zlib.crc32(line):
                    raise DamagedEntryError(self.path)
                header = json.loads(line)
                if (
                    file.tell() + header["thumbnail"][0] + header["voxels"][0]
                    != os.fstat(file.fileno()).st_size
                ):
                    raise DamagedEntryError(self.path)
                if part is None:
                    return header, np.empty(0)
                file.seek(header["thumbnail"][0] if part == "voxels" else 0, os.SEEK_CUR)
                stored = np.empty(header[part][0], np.uint8)
                file.readinto(stored.data)
        except OSError as error:
            raise DamagedEntryError(self.path) from error
        if zlib.crc32(stored.data) != header[part][1]:
            raise DamagedEntryError(self.path)
        return header, stored


def _hash(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _sharded(folder: Path, key: str) -> Path:
    return folder / key[:2] / key
