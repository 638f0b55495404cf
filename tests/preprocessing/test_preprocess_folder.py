import csv
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from urllib.parse import unquote

import nibabel as nib
import numpy as np
import pytest

from admri.cli.preprocess import preprocess
from admri.errors import InputError
from admri.preprocessing.export import preprocess_folder
from admri.preprocessing.registration import displacement
from admri.scans import PHANTOM_MARK, is_phantom

ODD_NAME = "=<b onload=x>#1%&.nii"


@pytest.fixture
def study(heads, tmp_path):
    """Two different scans with one name. They are the same in every test, so the session's cache has them."""
    for seed, folder in enumerate("ab"):
        heads.scan(seed=seed).save(tmp_path / "study" / folder / "T1.nii")
    return tmp_path / "study"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run(small, out):
    def run(source, **options):
        return preprocess_folder(
            source, **{"preprocessing": small, "output_dir": out, "workers": 1} | options
        )

    return run


def table(folder):
    with (folder / "qc.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def images(folder):
    return {path: path.stat().st_ino for path in sorted(folder.rglob("*.nii.gz"))}


def test_each_scan_gets_its_image_and_affine_in_a_mirrored_folder(heads, study, out, run, small):
    for scan, folder in zip(run(study), "ab", strict=True):
        image = nib.load(out / folder / "T1_t1-linear.nii.gz")
        np.testing.assert_allclose(image.get_fdata(), scan.load(), atol=2e-5)
        np.testing.assert_array_equal(image.affine, small.grid.affine)
        assert displacement(np.loadtxt(out / folder / "T1_t1-linear_affine.txt"), heads.transform) < 0.3
    assert [list(row.values())[:3] for row in table(out)] == [["a/T1.nii", "ok", ""], ["b/T1.nii", "ok", ""]]


def test_only_a_phantoms_output_is_marked_as_synthetic(heads, study, out, run):
    heads.scan(seed=1).save(study / "a" / "T1.nii", description=PHANTOM_MARK)
    run(study)
    first = images(out)
    assert [is_phantom(out / folder / "T1_t1-linear.nii.gz") for folder in "ab"] == [True, False]
    run(study)
    assert images(out) == first


def test_scans_with_one_stem_in_one_folder_both_survive(heads, study, out, run):
    heads.scan(seed=1).save(study / "a" / "t1.nii.gz")
    run(study / "a")
    assert len({str(path).lower() for path in images(out)}) == 2
    assert {out / row["output"] for row in table(out)} == images(out).keys()


def test_separate_runs_into_one_folder_do_not_overwrite_each_other(study, out, run):
    run(study / "a" / "T1.nii")
    first = images(out)
    for _ in range(2):
        run(study / "b" / "T1.nii")
    assert len(images(out)) == 2
    assert first.items() <= images(out).items()


def test_a_repeated_run_does_only_what_is_missing(study, out, run, recipe_calls):
    run(study)
    kept, lost = images(out).items()
    lost[0].unlink()
    recipe_calls.clear()
    run(study)
    assert kept in images(out).items()
    assert lost[0].exists()
    assert not recipe_calls


def test_new_settings_replace_the_old_output(study, out, run, small):
    coarser = replace(small, voxel_size=6)
    run(study / "a")
    run(study / "a", preprocessing=coarser)
    assert [nib.load(path).shape for path in images(out)] == [coarser.shape]


def test_a_scan_that_now_fails_keeps_no_output(heads, study, out, run):
    run(study / "a")
    heads.stripped().save(study / "a" / "T1.nii")
    run(study / "a")
    assert not images(out)


def test_a_scan_that_has_become_unreadable_keeps_its_output(study, out, run):
    run(study / "a")
    before = images(out)
    (study / "a" / "T1.nii").write_bytes(b"damaged")
    assert run(study / "a")[0].status == "failed"
    assert images(out) == before


def test_outputs_among_the_scans_are_not_taken_for_scans(study, run):
    for _ in range(2):
        assert len(run(study, output_dir=study)) == 2


def test_our_own_output_is_not_processed_again(study, out, run):
    [first] = run(study / "a")
    [second] = run(out / "T1_t1-linear.nii.gz")
    assert "Already preprocessed" in second.message
    np.testing.assert_allclose(second.load(), first.load(), atol=1e-4)


def test_a_caps_file_is_known_by_its_name(t1_linear, tmp_path, run):
    name = "sub-01_ses-M000_space-MNI152NLin2009cSym_res-1x1x1_T1w.nii"
    uncropped = np.pad(t1_linear.data, [(12, 12), (13, 8), (0, 14)])
    nib.Nifti1Image(uncropped, nib.affines.from_matvec(np.eye(3), [-96, -132, -78])).to_filename(
        tmp_path / name
    )
    assert "Already preprocessed" in run(tmp_path / name)[0].message


def test_the_page_puts_the_worst_first_and_keeps_names_as_text(study, out, run):
    shutil.copy(study / "a" / "T1.nii", study / ODD_NAME)
    (study / "z.nii").touch()
    scans = run(study)
    page = (out / "qc.html").read_text()
    assert re.findall(r'<article class="(\w+)"', page) == ["failed", "ok", "ok", "ok"]
    worse = min(scans[1:3], key=lambda scan: scan.scores["alignment"]).source.relative_to(study)
    assert re.findall(r"</b> ([ab]/T1.nii)", page)[0] == str(worse)
    assert "<b onload" not in page
    assert table(out)[0]["image"] == f"'{ODD_NAME}"
    links = re.findall(r'url\("([^"#]+)"', page)
    assert [(out / unquote(link)).is_file() for link in links] == [True] * 4


def test_an_output_folder_that_cannot_be_made_is_named(study, run):
    with pytest.raises(InputError, match=r"output_dir .* cannot be written"):
        run(study, output_dir=study / "a" / "T1.nii")


def test_the_command_exits_with_1_if_a_scan_failed(study, out, capsys):
    options = {"recipe": "t1-linear", "output_dir": str(out), "voxel_size": "4", "workers": "1"}
    preprocess(str(study), **options)
    (study / "empty.nii").touch()
    with pytest.raises(SystemExit, match="1"):
        preprocess(str(study), **options)
    printed = capsys.readouterr()
    assert "2 of 3 scans passed" in printed.out
    assert "empty.nii: It is empty" in printed.err


def command(study, out):
    options = ["--recipe", "t1-linear", "--voxel_size", "4", "--workers", "1"]
    folders = ["--output_dir", out, "--cache_dir", out.with_name("cache")]
    return [
        sys.executable,
        "-c",
        "from admri.cli import main; main()",
        "preprocess",
        study,
        *options,
        *folders,
    ]


@pytest.mark.slow
def test_a_killed_run_resumes(heads, study, out):
    for seed in range(2, 8):
        heads.scan(seed=seed).save(study / f"more{seed}.nii")
    with subprocess.Popen(command(study, out), stderr=subprocess.PIPE) as process:
        seen = b""
        while not re.search(rb"[1-7]/8", seen):
            seen += (chunk := process.stderr.read1())
            assert chunk, seen
        process.kill()
    finished = {path: inode for path, inode in images(out).items() if not path.name.startswith(".")}
    assert 0 < len(finished) < 8
    subprocess.run(command(study, out), check=True)
    assert finished.items() <= images(out).items()
    assert [row["status"] for row in table(out)] == ["ok"] * 8


@pytest.mark.slow
def test_ranks_share_the_scans_and_write_one_table(heads, study, out):
    heads.scan(seed=2).save(study / "c.nii")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    ranks = [*torchrun, "--nproc-per-node=2", "--no-python", *command(study, out)]
    run = subprocess.run(ranks, capture_output=True, text=True, check=True)
    assert run.stdout.count("3 of 3 scans passed") == 1
    assert "2/2" in run.stderr
    assert "3/3" not in run.stderr
    assert [row["image"] for row in table(out)] == ["a/T1.nii", "b/T1.nii", "c.nii"]
