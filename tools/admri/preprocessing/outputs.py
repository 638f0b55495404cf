"""The files that `admri preprocess` writes for one scan, and names for them that never collide."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np

from admri.files import atomic_path, write_text
from admri.preprocessing.prepared import Job, PreparedScan
from admri.scans import PHANTOM_MARK, Volume, is_phantom, scan_stem

THUMBNAIL_FOLDER = "qc_thumbnails"
_MAKER = "admri"


@dataclass(frozen=True)
class Outputs:
    """Where one scan's files go: `base` is relative to `folder`, and ends in the recipe's name."""

    folder: Path
    base: Path

    @property
    def image(self) -> Path:
        return self.folder / f"{self.base}.nii.gz"

    @property
    def affine(self) -> Path:
        return self.folder / f"{self.base}_affine.txt"

    @property
    def thumbnail(self) -> Path:
        return self.folder / THUMBNAIL_FOLDER / f"{self.base}.jpg"

    def are_current(self, scan: PreparedScan) -> bool:
        """Tell whether an earlier run wrote these files from the same content and settings."""
        if scan.status != "ok":
            return False
        return self.affine.is_file() and self.thumbnail.is_file() and stamp_of(self.image) == _stamp(scan.job)

    def write(self, scan: PreparedScan) -> None:
        if picture := scan.thumbnail():
            with atomic_path(self.thumbnail) as partial:
                partial.write_bytes(picture)
        if scan.status == "ok" and scan.affine is not None:
            write_text(self.affine, "".join(" ".join(f"{x:.6f}" for x in row) + "\n" for row in scan.affine))
            # Last, because its stamp marks the scan as done.
            volume = Volume(scan.load(), scan.job.preprocessing.grid.affine)
            words = _stamp(scan.job) + [PHANTOM_MARK] * is_phantom(scan.job.location)
            volume.save(self.image, description=" ".join(words), dtype=np.uint16)
        elif scan.job.cached() and stamp_of(self.image):
            # It passed once, and quality control now rejects it. A scan that merely cannot be read has no
            # verdict in the cache, and keeps an output that may be the only good copy.
            self.image.unlink()
            self.affine.unlink(missing_ok=True)


def plan_outputs(jobs: Sequence[Job], names: Mapping[Path, Path], folder: Path) -> list[Outputs]:
    """Mirror the input's folders, and add a tag to any name that another scan has too.

    Args:
        jobs: The scans to name.
        names: The path below the input folder of every scan in this run, on any rank.
        folder: The output folder.
    """

    def plain(name: Path) -> Path:
        return name.with_name(scan_stem(name))

    claims = Counter(str(plain(name)).casefold() for name in names.values())
    planned = []
    for job in jobs:
        name = names[job.source]
        outputs = Outputs(folder, Path(f"{plain(name)}_{job.preprocessing.recipe}"))
        if claims[str(plain(name)).casefold()] > 1 or _belongs_to_another(outputs.image, job):
            outputs = Outputs(folder, Path(f"{plain(name)}-{_tag(job)}_{job.preprocessing.recipe}"))
        planned.append(outputs)
    return planned


def stamp_of(image: Path) -> list[str]:
    """Return the stamp in the header of an image that admri wrote, and [] for any other file or none."""
    with suppress(Exception):  # whatever is wrong with the file, it is not a finished output
        description = nib.Nifti1Image.from_filename(image).header["descrip"].item().decode()
        words = description.removesuffix(PHANTOM_MARK).split()
        if len(words) == 4 and words[0] == _MAKER:
            return words
    return []


def _stamp(job: Job) -> list[str]:
    """Hashes of the scan's path, of its content, and of the content with the settings."""
    return [_MAKER, _tag(job), job.digest[:16], job.entry.path.name[:16]]


def _tag(job: Job) -> str:
    return hashlib.sha256(bytes(job.location.parent.resolve() / job.location.name)).hexdigest()[:8]


def _belongs_to_another(image: Path, job: Job) -> bool:
    """Tell whether an earlier run wrote this image from a scan with another path and other content."""
    theirs, ours = stamp_of(image), _stamp(job)
    return bool(theirs) and theirs[1] != ours[1] and theirs[2] != ours[2]
