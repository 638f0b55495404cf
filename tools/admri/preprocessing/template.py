"""The MNI152NLin2009cSym template, the space of every model input. Its notice is mni_template/COPYING."""

from functools import cache
from pathlib import Path

from admri.scans import Volume, read_scan

HEAD_FILE = Path(__file__).parent / "mni_template" / "head.nii.gz"


@cache
def head() -> Volume:
    """Return the whole 1 mm head, 193×229×193 in RAS order, with intensities from 0 to 99. Read-only."""
    return _read(HEAD_FILE)


@cache
def brain_mask() -> Volume:
    """Return 1 inside the brain and 0 outside, on the grid of `head`. Read-only."""
    return _read(HEAD_FILE.with_name("brain_mask.nii.gz"))


def _read(path: Path) -> Volume:
    volume = read_scan(path)
    volume.data.flags.writeable = volume.affine.flags.writeable = False  # every caller shares it
    return volume
