import logging

import pandas as pd
import pytest

from admri.cohorts.phantoms import write_phantom_cohort


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    """Five people of each class. The workflows' tests use the same scans, so the cache serves both."""
    return write_phantom_cohort(tmp_path_factory.mktemp("phantoms"), people=10).parent


@pytest.fixture
def options(phantoms, tmp_path):
    return {"dataset_dir": phantoms, "output_dir": tmp_path / "out", "device": "cpu", "workers": 1}


@pytest.fixture
def tiny(options):
    """Options that make convnet3d4_ad train in a moment."""
    return options | {"voxel_size": 2, "channels": "2,2,2,2", "epochs": 1, "warmup_epochs": 1, "amp": False}


@pytest.fixture
def people_by_split():
    def read(run):
        table = pd.read_csv(run / "splits.csv")
        return {split: set(rows["subject"]) for split, rows in table.groupby("split")}

    return read


@pytest.fixture(autouse=True)
def notes(caplog):
    """What admri logs, which a bundle's logging.conf would hide from the root logger."""
    caplog.set_level(logging.INFO, "admri")
    logging.getLogger("admri").addHandler(caplog.handler)
    yield caplog
    logging.getLogger("admri").removeHandler(caplog.handler)
