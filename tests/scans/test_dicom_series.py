import struct

import numpy as np
import pytest

from admri.scans import ScanError, read_scan

SLICES, ROWS, COLUMNS = 8, 12, 10
MARK = (5, 2, 7)  # slice, row, column


def element(group, number, kind, value):
    if isinstance(value, str):
        value = value.encode() + (b"\0" if kind == "UI" else b" ") * (len(value) % 2)
    elif isinstance(value, int):
        value = struct.pack("<H", value)
    length = struct.pack("<2xI" if kind == "OW" else "<H", len(value))
    return struct.pack("<HH2s", group, number, kind.encode()) + length + value


def write_series(folder, *, series=1, skip=None):
    """Write axial slices 3 mm apart, with 2 mm pixels and the first at (10, 20, 30) in DICOM's LPS."""
    folder.mkdir(exist_ok=True)
    voxels = np.ones((SLICES, ROWS, COLUMNS), "<u2")
    voxels[MARK] = 500
    for index in set(range(SLICES)) - {skip}:
        elements = [
            (0x02, 0x10, "UI", "1.2.840.10008.1.2.1"),
            (0x08, 0x18, "UI", f"1.2.{series}.{index + 1}"),
            (0x08, 0x60, "CS", "MR"),
            (0x18, 0x50, "DS", "3"),
            (0x20, 0x0E, "UI", f"1.2.{series}"),
            (0x20, 0x11, "IS", str(series)),
            (0x20, 0x13, "IS", str(index + 1)),
            (0x20, 0x32, "DS", f"10\\20\\{30 + 3 * index}"),
            (0x20, 0x37, "DS", "1\\0\\0\\0\\1\\0"),
            (0x28, 0x02, "US", 1),
            (0x28, 0x10, "US", ROWS),
            (0x28, 0x11, "US", COLUMNS),
            (0x28, 0x30, "DS", "2\\2"),
            (0x28, 0x100, "US", 16),
            (0x28, 0x101, "US", 16),
            (0x28, 0x103, "US", 0),
            (0x7FE0, 0x10, "OW", voxels[index].tobytes()),
        ]
        content = bytes(128) + b"DICM" + b"".join(element(*fields) for fields in elements)
        (folder / f"IM{series}{index * 5 % SLICES}").write_bytes(content)
    return folder


def test_a_series_puts_each_voxel_where_the_scanner_did(tmp_path):
    folder = write_series(tmp_path / "my series")
    write_series(folder / "another below it", series=2)
    before = sorted(tmp_path.rglob("*"))
    volume = read_scan(folder)
    brightest = np.unravel_index(volume.data.argmax(), volume.data.shape)
    in_ras = [-(10 + 2 * MARK[2]), -(20 + 2 * MARK[1]), 30 + 3 * MARK[0], 1]
    np.testing.assert_allclose(volume.affine @ [*brightest, 1], in_ras, atol=1e-3)
    assert sorted(tmp_path.rglob("*")) == before


def test_two_series_in_a_folder_are_refused(tmp_path):
    write_series(write_series(tmp_path), series=2)
    with pytest.raises(ScanError, match="2 DICOM series"):
        read_scan(tmp_path)


def test_a_missing_slice_is_refused(tmp_path):
    with pytest.raises(ScanError, match="some are missing"):
        read_scan(write_series(tmp_path, skip=3))


def test_one_slice_is_not_a_scan(tmp_path):
    with pytest.raises(ScanError, match=r"IM10: It is 2D"):
        read_scan(write_series(tmp_path) / "IM10")


def test_files_that_only_look_like_dicom_are_refused(tmp_path):
    (tmp_path / "1.dcm").write_bytes(bytes(128) + b"DICM" + bytes(500))
    with pytest.raises(ScanError, match="dcm2niix could not convert"):
        read_scan(tmp_path)
