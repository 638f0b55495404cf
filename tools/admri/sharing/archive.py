"""A packed bundle as a zip with one folder in it, which is how MONAI's tools expect one."""

import shutil
import zlib
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from admri.errors import InputError
from admri.sharing.checksums import CHECKSUMS_FILE, check_size, copy_checked, damaged, files_in, not_packed

_PLAIN_FILE = 0o100644 << 16


def write_archive(bundle: Path, archive: Path, *, name: str) -> None:
    """Zip a folder as `name`, with no dates or owners, so that equal bundles give equal bytes."""
    with ZipFile(archive, "w") as zipped:
        for file in files_in(bundle):
            entry = ZipInfo(f"{name}/{file}")
            entry.compress_type, entry.external_attr = ZIP_DEFLATED, _PLAIN_FILE
            with (bundle / file).open("rb") as original, zipped.open(entry, "w") as packed:
                shutil.copyfileobj(original, packed)


def unpack_archive(archive: Path, bundle: Path, *, source: str) -> None:
    """Check a zip and write its files into the new folder `bundle`. `source` is what messages call it."""
    check_size(archive.stat().st_size, source=source)
    try:
        with ZipFile(archive) as zipped:
            entries = _entries(zipped, source)

            def open_file(file: str) -> IO[bytes]:
                if file not in entries:
                    raise FileNotFoundError(file)
                return zipped.open(entries[file])

            copy_checked(open_file, bundle, source=source)
    # RuntimeError is an encrypted entry, or one with a feature that Python lacks.
    except (BadZipFile, EOFError, RuntimeError, UnicodeDecodeError, zlib.error) as error:
        raise damaged(source, f"it is not a whole, plain zip ({str(error)[:80]})") from error
    if unlisted := entries.keys() - files_in(bundle):
        raise damaged(source, f"it holds {min(unlisted)!a}, which {CHECKSUMS_FILE} does not list")


def _entries(zipped: ZipFile, source: str) -> dict[str, ZipInfo]:
    """Return the zip's files by their path in the bundle, going by its directory alone."""
    entries = zipped.infolist()
    check_size(sum(entry.file_size for entry in entries), source=source)
    lists = [entry.filename for entry in entries if entry.filename.partition("/")[2] == CHECKSUMS_FILE]
    if not lists:
        raise not_packed(source)
    top = lists[0].removesuffix(CHECKSUMS_FILE)
    for entry in entries:
        parts = entry.filename.replace("\\", "/").split("/")
        if not entry.filename.startswith(top) or not parts[0] or ".." in parts:
            raise InputError(
                f"{source} holds {entry.filename!a}, which lies outside the bundle's folder. "
                "Do not unpack it; ask its author for a zip from `admri pack`."
            )
        # Python puts no bound on what the other methods expand to in memory.
        if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise BadZipFile("it is not compressed with deflate")
    return {entry.filename.removeprefix(top): entry for entry in entries if not entry.is_dir()}
