from pathlib import Path

import pytest

from admri.errors import InputError
from admri.scans import find_scans, scan_stem

DICOM = bytes(128) + b"DICM"


def tree(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


def test_each_scan_is_listed_once_in_order(tmp_path):
    scans = ["a/T1.NII.GZ", "a/deep/b.mgz", "lone.hdr", "pair.img", "z.nii"]
    others = ["pair.hdr", "labels.csv", "._z.nii", ".git/x.nii", "a/T1.json"]
    tree(tmp_path, dict.fromkeys(scans + others, b"x"))
    tree(tmp_path, {"series/IM1": DICOM, "series/IM2": DICOM, "DICOMDIR": DICOM})
    assert find_scans(tmp_path) == sorted(tmp_path / name for name in [*scans, "series"])


def test_a_file_or_a_series_is_itself(tmp_path):
    tree(tmp_path, {"a.nii": b"x", "series/1.dcm": DICOM})
    assert find_scans(str(tmp_path / "a.nii")) == [tmp_path / "a.nii"]
    assert find_scans(tmp_path / "series") == [tmp_path / "series"]


def test_links_are_followed_but_not_in_circles(tmp_path):
    tree(tmp_path, {"store/a.nii": b"x", "study/b.nii": b"x"})
    study = tmp_path / "study"
    (study / "linked").symlink_to(tmp_path / "store")
    (study / "again").symlink_to(study)
    (study / "not_fetched.nii").symlink_to("nowhere")
    assert find_scans(study) == [study / "b.nii", study / "linked/a.nii", study / "not_fetched.nii"]


def test_a_missing_and_an_empty_folder_are_told_apart(tmp_path):
    tree(tmp_path, {"notes.txt": b"x"})
    with pytest.raises(InputError, match="does not exist"):
        find_scans(tmp_path / "typo")
    with pytest.raises(InputError, match="holds no scans"):
        find_scans(tmp_path)


@pytest.mark.parametrize(("name", "stem"), [("s.1.NII.GZ", "s.1"), ("a.mgz", "a"), ("1.2.840", "1.2.840")])
def test_the_stem_loses_only_the_image_suffix(name, stem):
    assert scan_stem(Path(name)) == stem
