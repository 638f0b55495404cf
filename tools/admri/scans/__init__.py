"""Find scans and read them. Every scan enters admri through `read_scan`."""

from admri.scans.finding import find_scans, scan_files, scan_stem
from admri.scans.geometry import check_orientation
from admri.scans.in_memory import file_of
from admri.scans.reading import MAX_VOXELS, read_scan
from admri.scans.synthetic import PHANTOM_MARK, is_phantom
from admri.scans.volume import ScanError, Volume

__all__ = [
    "MAX_VOXELS",
    "PHANTOM_MARK",
    "ScanError",
    "Volume",
    "check_orientation",
    "file_of",
    "find_scans",
    "is_phantom",
    "read_scan",
    "scan_files",
    "scan_stem",
]
