"""The commands as a user runs them: in another process, from another folder."""

import csv
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from admri.catalogue import find_config
from admri.cli import COMMANDS, main
from admri.cohorts.phantoms import make_phantom
from admri.errors import InputError
from admri.workflows.demo import TRAINING_OPTIONS


def admri(*words, cwd):
    return subprocess.run(
        [Path(sys.executable).with_name("admri"), *words], cwd=cwd, text=True, capture_output=True
    )


def monai_run(*words, cwd):
    command = [sys.executable, "-m", "monai.bundle", "run", *map(str, words)]
    return subprocess.run(command, cwd=cwd, text=True, capture_output=True)


def read(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def call(monkeypatch, capsys):
    def in_process(*words):
        monkeypatch.setattr(sys, "argv", ["admri", *map(str, words)])
        main()
        return capsys.readouterr().out

    return in_process


def test_help_lists_every_command_without_torch():
    code = "import sys, admri.cli; admri.cli.main(); assert 'torch' not in sys.modules"
    text = subprocess.check_output([sys.executable, "-c", code, "--help"], text=True)
    assert all(f"\n  {name} " in text for name in COMMANDS)


def test_help_lists_a_bundles_options(call):
    assert "--voxel_size" in call("train", "cvvt_ad", "--help")
    assert "--voxel_size" not in call("train", "nit_ad", "--help")
    assert "nit_sex: " in call("bundles")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["trian"], "Did you mean train?"),
        (["train", "nit_sx"], "Did you mean nit_sex?"),
        (["train", "nit_sex", "--epoch", "3"], "Did you mean --epochs?"),
        (["demo", "--output", "x"], "Did you mean --output_dir?"),
        (["train", "nit_sex", "--output_dir", "--epochs", "1"], "--output_dir has no value"),
        (["train", "nit_sex", "--optimizer", "sgd"], "--optimizer is a part of the config"),
        (["predict", "nit_sex"], "missing a required argument: 'dataset_dir'"),
    ],
)
def test_mistakes_are_named_before_anything_runs(call, words, message):
    with pytest.raises(InputError, match=message):
        call(*words)


def test_the_demo_leaves_other_files_alone(call, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match="new or empty --output_dir"):
        call("demo", "--output_dir", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_monai_prints_a_mistake_briefly_with_the_path_as_typed(tmp_path):
    config = find_config("nit_sex", "train")
    result = monai_run(
        "training", "--config_file", config, "--dataset_dir", "2024_01#a", "--output_dir=1.10", cwd=tmp_path
    )
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert result.stderr.splitlines()[-1].startswith(
        f"admri: --dataset_dir {tmp_path}/2024_01#a does not exist"
    )


@pytest.mark.slow
def test_help_after_a_config_does_not_start_a_run(tmp_path):
    result = monai_run("training", "--config_file", find_config("nit_sex", "train"), "--help", cwd=tmp_path)
    assert result.returncode == 0
    assert "--mixup_probability" in result.stdout


@pytest.mark.slow
class TestDemo:
    @pytest.fixture(scope="class")
    @staticmethod
    def demo(tmp_path_factory):
        folder = tmp_path_factory.mktemp("demo")
        result = admri("demo", "--output_dir", ".", cwd=folder)
        assert result.returncode == 0, result.stderr
        return folder

    def test_it_learns_the_atrophy_and_says_that_all_is_synthetic(self, demo):
        assert json.loads((demo / "metrics.json").read_text())["auc"]["value"] >= 0.9
        assert "synthetic" in (demo / "report.html").read_text().lower()
        assert json.loads((demo / "run/bundle/configs/metadata.json").read_text())["data_type"] == "synthetic"
        (new,) = read(demo / "new/predictions.csv")
        assert new["prediction"] == "AD"
        assert all("SYNTHETIC" in row["message"] for row in [new, *read(demo / "predictions.csv")])

    def test_shuffled_labels_give_chance(self, demo, call, tmp_path):
        rows = read(demo / "cohort/labels.csv")
        labels = random.Random(0).sample([row["diagnosis"] for row in rows], len(rows))
        lines = [f"{row['image']},{row['subject']},{label}" for row, label in zip(rows, labels, strict=True)]
        (tmp_path / "shuffled.csv").write_text("\n".join(["image,subject,diagnosis", *lines]))
        data = ["--dataset_dir", demo / "cohort", "--labels", tmp_path / "shuffled.csv"]
        options = [f"--{name}={value}" for name, value in TRAINING_OPTIONS.items()]
        call("train", "convnet3d4_ad", *data, *options, "--output_dir", tmp_path / "run")
        call("evaluate", tmp_path / "run", *data, "--output_dir", tmp_path)
        # Two standard errors of a chance AUC on 18 + 18 people.
        assert json.loads((tmp_path / "metrics.json").read_text())["auc"]["value"] == pytest.approx(
            0.5, abs=0.2
        )

    def test_a_bad_scan_gives_exit_code_1_and_the_others_are_scored(self, demo, tmp_path):
        (tmp_path / "scans").mkdir()
        make_phantom(5, atrophy=-0.5).to_filename(tmp_path / "scans/good.nii.gz")
        (tmp_path / "scans/bad.nii").write_text("not a scan")
        config = shutil.copytree(demo / "run/bundle", tmp_path / "moved") / "configs/inference.json"
        result = monai_run(
            "--config_file", config, "--dataset_dir", "scans", "--output_dir", "out", cwd=tmp_path
        )
        assert result.returncode == 1
        assert "Traceback" not in result.stderr
        outcomes = [
            (row["image"], row["status"], row["prediction"]) for row in read(tmp_path / "out/predictions.csv")
        ]
        assert outcomes == [("bad.nii", "failed", ""), ("good.nii.gz", "ok", "CN")]
