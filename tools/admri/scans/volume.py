"""A scan in memory, and the error for one that cannot be used."""

from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np

from admri.errors import InputError
from admri.files import atomic_path


class ScanError(InputError):
    """One scan cannot be used. The others in its folder or cohort are not affected.

    Attributes:
        reason: The cause and the remedy without the file's name, for tables that have a column for that.
    """

    def __init__(self, reason: str, path: Path | None = None) -> None:
        super().__init__(reason if path is None else f"{path}: {reason}")
        self.reason = reason


@dataclass(frozen=True, eq=False)
class Volume:
    """A 3D image and its place in the world.

    Attributes:
        data: Finite float32 intensities.
        affine: The 4×4 map from voxel indices to RAS millimetres.
    """

    data: np.ndarray
    affine: np.ndarray

    @property
    def spacing(self) -> np.ndarray:
        """The voxel's size along each array axis, in millimetres."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    def save(self, path: Path, *, description: str = "", dtype: type = np.float32) -> None:
        """Write a NIfTI file atomically, with both qform and sform. An integer type gets a scale factor."""
        image = nib.Nifti1Image(self.data, self.affine, dtype=dtype)
        image.set_qform(self.affine, code="aligned")
        image.header.set_xyzt_units("mm")
        image.header["descrip"] = description
        with atomic_path(path) as partial:
            image.to_filename(partial)
