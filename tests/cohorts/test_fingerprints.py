from itertools import combinations

import numpy as np
import pytest

from admri.cohorts import fingerprints
from admri.cohorts.fingerprints import BITS, SAME_HEAD, fingerprint, same_heads, similarity
from admri.preprocessing import Preprocessing, prepare_scans


def test_pairs_are_found_across_blocks_and_a_blank_matches_nothing(monkeypatch):
    monkeypatch.setattr(fingerprints, "_BLOCK", 3)
    rng = np.random.default_rng(0)
    prints = [rng.bytes(BITS // 8).hex() for _ in range(8)]
    prints[7] = prints[1][:-100] + prints[7][-100:]
    prints[2] = prints[5] = ""
    assert list(same_heads(prints)) == [(1, 7)]
    assert list(same_heads(prints[4:], prints[:4])) == [(3, 1)]
    assert not list(same_heads(["", ""]))


def test_voxels_too_large_to_show_folds_give_no_fingerprint():
    grid = Preprocessing(voxel_size=6).grid
    assert fingerprint(np.ones(grid.shape, np.float32), grid) == ""


@pytest.mark.slow
def test_a_real_skull_stripped_copy_is_told_from_other_people(reference_data):
    heads = sorted((reference_data / "ixi/t1").glob("IXI2[56][0-29]*"))[:3]
    [original] = [at for at, path in enumerate(heads) if path.name.startswith("IXI259")]
    recipe = Preprocessing(recipe="brain-80")
    paths = [reference_data / "heads/IXI259-HH-1804_skullstripped_N4.nii.gz", *heads]
    prints = [fingerprint(scan.load(), recipe.grid) for scan in prepare_scans(paths, recipe, workers=1)]
    assert list(same_heads(prints)) == [(0, 1 + original)]
    assert similarity(prints[0], prints[1 + original]) > SAME_HEAD + 0.2
    assert max(similarity(*pair) for pair in combinations(prints[1:], 2)) < SAME_HEAD - 0.2
