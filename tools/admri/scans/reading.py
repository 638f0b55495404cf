"""The gate through which every scan enters: a file becomes a checked volume, or is refused by name."""

import gzip
import math
import os
import zlib
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError

from admri.scans import dicom
from admri.scans.finding import FORMATS, scan_files, scan_suffix
from admri.scans.geometry import check_orientation, voxel_to_world
from admri.scans.volume import ScanError, Volume

MAX_VOXELS = 640**3
"""The largest scan that is read, about 1 GB as float32. Real heads reach 512³."""

_BAD_HEADER = (ImageFileError, HeaderDataError, WrapStructError, ValueError, KeyError, TypeError)
_BAD_STREAM = (EOFError, zlib.error, gzip.BadGzipFile)
_CHUNK = 1 << 22


def read_scan(path: str | os.PathLike[str], *, orientation: str | None = None) -> Volume:
    """Read a NIfTI, Analyze or MGH file, or a folder with one DICOM series.

    The array keeps the file's axis order. Voxels that are NaN or infinite become background (0).

    Args:
        path: The file or the series' folder.
        orientation: The direction in which each array axis runs, such as "LAS". It is used only for a file
            that leaves left and right unknown, so it is safe to give for a mixed folder.

    Raises:
        ScanError: The file is missing, damaged, too large, of unknown orientation, or not one 3D image.

    Example:
        >>> volume = read_scan("sub-01_T1w.nii.gz")
        >>> volume.data.shape, volume.spacing
        ((176, 256, 256), array([1., 1., 1.]))
    """
    path, orientation = Path(path), check_orientation(orientation)
    try:
        if path.is_dir() and not scan_files(path):
            raise ScanError("It is a folder with no DICOM files. Give a scan's file or one series' folder.")
        if path.is_dir() or (not scan_suffix(path) and dicom.is_dicom(path)):
            with dicom.converted(path) as image:
                return _read_file(image, orientation)
        return _read_file(path, orientation)
    except ScanError as error:
        raise ScanError(error.reason, path) from None
    except _BAD_STREAM as error:
        raise ScanError(f"It is truncated or damaged ({error}). Copy or download it again.", path) from error
    except _BAD_HEADER as error:
        cause = str(error).replace(str(path), path.name)
        raise ScanError(f"Its header is not valid ({cause}). Convert the scan again.", path) from error
    except OSError as error:
        raise ScanError(f"It cannot be read ({error.strerror or error}). Check the file.", path) from error


def _read_file(path: Path, orientation: str | None) -> Volume:
    files = scan_files(path)
    for file in files:
        _check_file(file, is_partner=file != path)
    try:
        image: Any = nib.load(path)
    except FileNotFoundError:  # The file is there, but nibabel respells a suffix such as .Nii.
        raise ScanError(f"Its suffix mixes letter cases. Rename it to end in {scan_suffix(path)}.") from None
    if not isinstance(image, nib.AnalyzeImage | nib.MGHImage):
        raise ScanError(f"It is a {type(image).__name__}, not a volume. Give the T1 scan.")
    shape = _checked_shape(image)
    has_directions = not isinstance(image, nib.MGHImage) or _mgh_has_directions(path)
    affine = voxel_to_world(image.header, orientation=orientation, has_directions=has_directions)
    data = _read_voxels(files[-1], image.dataobj).reshape(shape, order="F")
    if data.min() == data.max():
        raise ScanError(f"It is constant: every voxel is {data.flat[0]:g}. Convert the scan again.")
    return Volume(data, affine)


def _check_file(file: Path, *, is_partner: bool) -> None:
    """Tell a missing, an empty and a mislabelled file apart."""
    subject = f"Its other half, {file.name}," if is_partner else "It"
    if file.is_symlink() and not file.exists():
        raise ScanError(f"{subject} is a link to a missing file. In a DataLad data set, run `datalad get`.")
    if not file.exists():
        raise ScanError(f"{subject} does not exist. Check the path.")
    if not file.is_file() or not scan_suffix(file):
        raise ScanError(f"{subject} is not a scan. The formats read are {FORMATS}.")
    with file.open("rb") as stream:
        start = stream.read(32)
    if not start:
        raise ScanError(f"{subject} is empty. Copy or download it again.")
    if start.startswith((b"version https://git-lfs", b"/annex/objects/")):
        raise ScanError(f"{subject} is only a pointer to the scan. Run `git lfs pull` or `datalad get`.")
    is_bare_data = scan_suffix(file) == ".img"  # voxels can begin with any bytes
    if not is_bare_data and start.startswith(b"\x1f\x8b") != _is_compressed(file):
        content = "not gzip-compressed" if _is_compressed(file) else "gzip-compressed"
        raise ScanError(f"{subject} is named {scan_suffix(file)} but is {content}. Correct its suffix.")


def _is_compressed(file: Path) -> bool:
    return scan_suffix(file).endswith("gz")


def _open(file: Path) -> Any:
    return gzip.open(file) if _is_compressed(file) else file.open("rb")


def _checked_shape(image: Any) -> tuple[int, ...]:
    """Refuse from the header alone, before any voxel is read."""
    shape = tuple(int(size) for size in image.shape)
    written, dtype = "×".join(map(str, shape)), image.get_data_dtype()
    if dtype.kind not in "iuf":
        kind = "RGB colours" if dtype.names else "complex numbers"
        raise ScanError(f"Its voxels are {kind}. Give the scanner's greyscale magnitude image.")
    if len(shape) < 3 or min(shape[:3]) < 2:
        raise ScanError(f"It is 2D ({written}). Give the whole 3D scan.")
    if math.prod(shape[3:]) != 1:
        raise ScanError(f"It holds {math.prod(shape[3:])} volumes ({written}). Give one 3D T1 scan.")
    if math.prod(shape) > MAX_VOXELS:
        raise ScanError(
            f"Its header claims {written} voxels, and the limit is 640³ in all. "
            "If the header is right, downsample the scan."
        )
    return shape[:3]


def _mgh_has_directions(path: Path) -> bool:
    # nibabel replaces invalid directions by a default and clears the evidence, so read goodRASFlag itself.
    with _open(path) as stream:
        return int.from_bytes(stream.read(30)[28:], "big", signed=True) > 0


def _read_voxels(file: Path, proxy: Any) -> np.ndarray:
    """Read in chunks, so that memory follows what the file holds and not what its header claims."""
    voxels = np.empty(math.prod(map(int, proxy.shape)), np.float32)
    with _open(file) as stream, np.errstate(over="ignore", invalid="ignore"):
        stream.seek(proxy.offset)
        for start in range(0, voxels.size, _CHUNK):
            part = voxels[start : start + _CHUNK]
            stored = stream.read(part.size * proxy.dtype.itemsize)
            if len(stored) < part.size * proxy.dtype.itemsize:
                raise EOFError("it ends before its last voxel")
            part[:] = np.frombuffer(stored, proxy.dtype)
            if (proxy.slope, proxy.inter) != (1, 0):
                part[:] = part * np.float32(proxy.slope) + np.float32(proxy.inter)
            part[~np.isfinite(part)] = 0
        while stream.read(_CHUNK):  # gzip checks its CRC only at the end of the stream
            pass
    return voxels
