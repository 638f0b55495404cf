"""The mark in a header that says that a scan is synthetic."""

import os

import nibabel as nib

PHANTOM_MARK = "synthetic phantom"


def is_phantom(path: str | os.PathLike[str]) -> bool:
    """Tell from its header whether a file is a phantom, raw or preprocessed. An unreadable one is not."""
    try:
        header = nib.load(path).header
    except Exception:  # nibabel's readers fail in many ways; saying which is the scan reader's job
        return False
    return isinstance(header, nib.Nifti1Header) and PHANTOM_MARK.encode() in header["descrip"].item()
