"""Recognise DICOM files, and convert one series with dcm2niix."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import dcm2niix

from admri.scans.volume import ScanError


def is_dicom(path: Path) -> bool:
    """Tell by its first bytes whether a file is DICOM: the names vary by scanner, and many have no suffix."""
    if path.name.upper() == "DICOMDIR" or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return file.read(132)[128:] == b"DICM"
    except PermissionError:
        return path.suffix.lower() in (".dcm", ".ima")


@contextmanager
def converted(source: Path) -> Iterator[Path]:
    """Yield a temporary NIfTI file of the one series in a folder, or of one multi-frame file."""
    scope = ["-d", "0"] if source.is_dir() else ["-s", "y"]
    with TemporaryDirectory(prefix="admri-dicom-") as folder:
        # -g i ignores the user's ~/.dcm2nii.ini, which could turn on cropping or another format.
        options = ["-g", "i", *scope, "-b", "n", "-z", "n", "-f", "%s_%p", "-o", folder]
        run = dcm2niix.main(
            [*options, str(source.absolute())], capture_output=True, text=True, errors="replace"
        )
        log = (run.stdout + run.stderr).replace(folder, "").splitlines()
        images = sorted(Path(folder).glob("*.nii"))
        if any("Interslice distance varies" in line or "Missing images" in line for line in log):
            raise ScanError(
                "Its DICOM slices are unevenly spaced, so some are missing. Copy the series again."
            )
        if run.returncode or not images:
            cause = next((line.strip() for line in log if "Error" in line), "no image found")
            raise ScanError(
                f"dcm2niix could not convert it ({cause}). Give a folder with one whole series. "
                "If it is one, a file may be cut short: copy the series again."
            )
        if len(images) > 1:
            names = ", ".join(image.stem for image in images[:4])
            raise ScanError(
                f"It holds {len(images)} DICOM series or echoes ({names}). Put the T1 in a folder of its own."
            )
        yield images[0]
