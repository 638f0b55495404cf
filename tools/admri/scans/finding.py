"""Find the scans in a folder, and the files that make up each."""

import os
from collections.abc import Iterator
from pathlib import Path

from admri.errors import InputError
from admri.scans.dicom import is_dicom

SUFFIXES = (".nii.gz", ".nii", ".mgz", ".mgh", ".img.gz", ".img", ".hdr.gz", ".hdr")
FORMATS = "NIfTI (.nii, .nii.gz, .hdr/.img), Analyze, MGH (.mgz) and DICOM"
_OTHER_HALF = str.maketrans("imgIMGhdrHDR", "hdrHDRimgIMG")


def find_scans(path: str | os.PathLike[str]) -> list[Path]:
    """List the scan that `path` names, or every scan in and below a folder, sorted.

    A folder of DICOM files is one scan, and a .hdr/.img pair is listed by its .img.
    Hidden files and folders are skipped, and links are followed.

    Raises:
        InputError: The path does not exist, or the folder holds no scan.
    """
    path = Path(path)
    if not os.path.lexists(path):
        raise InputError(f"{path} does not exist. Give a scan, or a folder of scans.")
    if not path.is_dir():
        return [path]
    scans = sorted(_walk(path, ancestors=frozenset()))
    if not scans:
        raise InputError(f"{path} holds no scans. The formats read are {FORMATS}.")
    return scans


def scan_suffix(path: Path) -> str:
    """Return the name's image suffix in lower case, such as ".nii.gz", or "" if it has none."""
    return next((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), "")


def scan_stem(path: Path) -> str:
    """Return a scan's name without its image suffix."""
    name = path.name if path.name not in ("", "..") else path.resolve().name
    return name[: len(name) - len(scan_suffix(path))]


def scan_files(path: Path) -> list[Path]:
    """List the files that hold a scan: itself, its header and then its image, or a folder's DICOM files."""
    if path.is_dir():
        return sorted(file for file in _visible(path) if is_dicom(file))
    suffix = scan_suffix(path)
    if not suffix.startswith((".img", ".hdr")):
        return [path]
    stem = scan_stem(path)
    other = path.with_name(
        stem + path.name[len(stem) :][:4].translate(_OTHER_HALF) + path.name[len(stem) + 4 :]
    )
    return [path, other] if suffix.startswith(".hdr") else [other, path]


def _visible(folder: Path) -> list[Path]:
    return [entry for entry in folder.iterdir() if not entry.name.startswith(".")]


def _walk(folder: Path, *, ancestors: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in ancestors:  # a link that leads back up the tree
        return
    try:
        entries = _visible(folder)
    except OSError as error:
        raise InputError(f"{folder} cannot be listed ({error.strerror}). Check its permissions.") from error
    is_series = False
    for entry in entries:
        suffix = scan_suffix(entry)
        if entry.is_dir():
            yield from _walk(entry, ancestors=ancestors | {real})
        elif not suffix:
            is_series = is_series or is_dicom(entry)
        elif not (suffix.startswith(".hdr") and os.path.lexists(scan_files(entry)[1])):
            yield entry
    if is_series:
        yield folder
