import nibabel as nib
import numpy as np
import pytest

from admri.scans import ScanError, file_of, read_scan

VOXELS = np.random.default_rng(0).random((4, 5, 6), np.float32)
AFFINE = np.diag([-2.0, 2, 3, 1])


@pytest.fixture
def loaded(tmp_path):
    nib.Nifti1Image(VOXELS, AFFINE, dtype=np.int16).to_filename(tmp_path / "head_t1-linear.nii.gz")
    return nib.load(tmp_path / "head_t1-linear.nii.gz")


@pytest.mark.parametrize(
    "kind", [nib.Nifti1Image, nib.Nifti2Image, nib.Nifti1Pair, nib.MGHImage, nib.Minc1Image]
)
def test_the_copy_has_the_images_voxels_and_place(kind, tmp_path):
    volume = read_scan(file_of(kind(VOXELS, AFFINE), tmp_path))
    np.testing.assert_array_equal(volume.data, VOXELS)
    np.testing.assert_allclose(volume.affine, AFFINE)


def test_an_image_is_read_from_its_own_file_until_it_is_changed(loaded, tmp_path):
    own = loaded.get_filename()
    assert str(file_of(loaded, tmp_path)) == own
    loaded.affine[0, 3] = 7
    copy = file_of(loaded, tmp_path)
    assert read_scan(copy).affine[0, 3] == 7
    assert (copy.name, loaded.get_filename()) == ("head_t1-linear.nii", own)


def test_new_voxels_are_not_rounded_to_an_old_headers_integers(loaded, tmp_path):
    image = nib.Nifti1Image(VOXELS, loaded.affine, loaded.header)
    np.testing.assert_array_equal(read_scan(file_of(image, tmp_path)).data, VOXELS)


@pytest.mark.parametrize("image", [nib.Nifti1Image(VOXELS, None), nib.AnalyzeImage(VOXELS, AFFINE)])
def test_unknown_left_and_right_stay_unknown(image, tmp_path):
    with pytest.raises(ScanError, match="orientation"):
        read_scan(file_of(image, tmp_path))
