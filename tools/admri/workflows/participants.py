"""The record of whom a model has seen. It names participants, so it lies beside the bundle and not in it."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from admri.cohorts.fingerprints import same_heads
from admri.files import write_json
from admri.workflows.trained import TrainedBundle, read_json

_FILE = "participants.json"
# Person keys that any study might use, unlike ADNI's or IXI's.
_COMMON_ID = re.compile(r"(s|p|id|subj|subject|pat|patient|participant|hc|cn|ad|ctrl|control)?\d{1,6}")


@dataclass(frozen=True)
class _Run:
    dataset_dir: str
    scans: list[dict[str, str]]  # person, digest, fingerprint and split


@dataclass(frozen=True)
class Participants:
    """The cohorts of a model and of the models that it was fine-tuned from, newest first.

    Attributes:
        complete: False if the record of one of those models was not to be found.
    """

    runs: list[_Run]
    complete: bool

    @classmethod
    def of(cls, bundle: TrainedBundle | None) -> Self:
        if bundle is None:
            return cls([], complete=True)
        path = bundle.root.parent / _FILE
        if path.is_file() and (saved := read_json(path))["weights_sha256"] == bundle.record.weights_sha256:
            return cls([_Run(**run) for run in saved["runs"]], saved["complete"])
        return cls([], complete=False)

    def extended(self, cohort: pd.DataFrame, dataset_dir: Path) -> Self:
        run = _Run(str(dataset_dir), cohort[["person", "digest", "fingerprint", "split"]].to_dict("records"))
        return type(self)([run, *self.runs], self.complete)

    def save(self, run_folder: Path, *, weights_sha256: str) -> None:
        write_json(run_folder / _FILE, {"weights_sha256": weights_sha256, **asdict(self)})

    def seen(self, cohort: pd.DataFrame, dataset_dir: Path) -> tuple[set[str], set[str]]:
        """Return the people who were trained or validated on, and those who only share such an ID.

        People are known by their ID, their file or their scan's fingerprint.
        """
        certain: set[str] = set()
        namesakes: set[str] = set()
        for run in self.runs:
            found, doubtful = _match(run, cohort, dataset_dir, splits=("train", "validation"))
            certain |= found
            namesakes |= doubtful
        return certain, namesakes - certain

    def held_out(self, cohort: pd.DataFrame, dataset_dir: Path) -> set[str]:
        """Return the people of this model's own test split, if the cohort is the one that it was trained on.

        It is if it holds all of the training and validation people. A cohort with only some of them is
        meant as a test set, and leaks.
        """
        if not self.runs:
            return set()
        people, digests = set(cohort["person"]), set(cohort["digest"])
        used = [scan for scan in self.runs[0].scans if scan["split"] != "test"]
        present = {scan["person"] for scan in used if scan["person"] in people or scan["digest"] in digests}
        if present != {scan["person"] for scan in used}:
            return set()
        return _match(self.runs[0], cohort, dataset_dir, splits=("test",))[0]


def cohort_digest(digests: Iterable[str]) -> str:
    """Return one hash of all of a cohort's scans, which tells nothing about any one of them."""
    return hashlib.sha256(" ".join(sorted(digests)).encode()).hexdigest()


def is_cohort_of(bundle: TrainedBundle, prepared: pd.DataFrame) -> bool:
    """Tell whether the usable scans are those of a bundle's run, which the bundle alone can say."""
    return cohort_digest(prepared["digest"][prepared["status"] == "ok"]) == bundle.record.cohort_sha256


def _match(
    run: _Run, cohort: pd.DataFrame, dataset_dir: Path, *, splits: tuple[str, ...]
) -> tuple[set[str], set[str]]:
    scans = [scan for scan in run.scans if scan["split"] in splits]
    by_content = set(cohort["person"][cohort["digest"].isin({scan["digest"] for scan in scans})])
    copies = same_heads(list(cohort["fingerprint"]), [scan["fingerprint"] for scan in scans])
    by_content.update(cohort["person"].iloc[[at for at, _ in copies]])
    by_id = set(cohort["person"]) & {scan["person"] for scan in scans}
    shares_a_scan = cohort["digest"].isin({scan["digest"] for scan in run.scans}).any()
    same_study = shares_a_scan or run.dataset_dir == str(dataset_dir)
    namesakes = set() if same_study else set(filter(_COMMON_ID.fullmatch, by_id))
    return by_content | (by_id - namesakes), namesakes
