"""From paths to batches."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch.utils.data import DataLoader, Dataset

from admri.preprocessing import PreparedScan, Preprocessing, prepare_scans

_MOST_LOADER_WORKERS = 8


@dataclass(frozen=True, kw_only=True)
class ScanReader:
    """Preprocesses scans through the cache. The arguments are those of `prepare_scans`."""

    preprocessing: Preprocessing
    orientation: str | None = None
    cache_dir: str | None = None
    workers: int | None = None
    device: torch.device | str = "cpu"

    def prepare(self, paths: Sequence[Path]) -> list[PreparedScan]:
        return prepare_scans(
            paths,
            self.preprocessing,
            cache_dir=self.cache_dir and Path(self.cache_dir),
            orientation=self.orientation,
            workers=self.workers,
            device=torch.device(self.device),
        )

    def prepare_cohort(self, cohort: pd.DataFrame) -> pd.DataFrame:
        """Add the columns `scan` (a PreparedScan), and its `digest`, `status` and `message`."""
        scans = self.prepare(list(cohort["path"]))
        details = {name: [getattr(scan, name) for scan in scans] for name in ("digest", "status", "message")}
        return cohort.assign(scan=scans, **details)


class ScanDataset(Dataset):
    """Preprocessed scans as `{"image": ..., "label": ...}`. They are looked for on first use.

    Args:
        source: Returns each scan with its label, which is -1 where it is not known.
    """

    def __init__(self, source: Callable[[], Sequence[tuple[PreparedScan, int]]]) -> None:
        self._source = source

    @cached_property
    def _items(self) -> Sequence[tuple[PreparedScan, int]]:
        return self._source()

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> dict[str, Any]:
        scan, label = self._items[index]
        return {"image": torch.from_numpy(scan.load())[None], "label": label}

    def __getstate__(self) -> dict[str, Any]:
        return {"_items": self._items}


def labelled_scans(cohort: pd.DataFrame) -> list[tuple[PreparedScan, int]]:
    return list(zip(cohort["scan"], map(int, cohort["label"]), strict=True))


class Batches:
    """A data loader that is made when its engine starts, so that building the engine reads nothing.

    Shuffling draws on torch's global generator alone, which the trainer seeds for each epoch.
    """

    def __init__(self, dataset: Any, *, batch_size: int, device: torch.device, shuffle: bool = False) -> None:
        self.dataset = dataset
        self.batch_size = batch_size
        self.device = device
        self.shuffle = shuffle
        self._order: list[int] = []

    def count(self) -> int:
        return -(-len(self.dataset) // self.batch_size)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        self._order[:] = (torch.randperm if self.shuffle else torch.arange)(len(self.dataset)).tolist()
        return iter(self._loader)

    @cached_property
    def _loader(self) -> DataLoader:
        # A CPU's cores are busy with the network, and a scan loads in a small part of a step.
        on_gpu = self.device.type == "cuda"
        workers = min(_MOST_LOADER_WORKERS, os.cpu_count() or 1, self.count() - 1) if on_gpu else 0
        return DataLoader(
            self.dataset,
            self.batch_size,
            sampler=self._order,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=on_gpu,
            generator=torch.Generator(),
        )
