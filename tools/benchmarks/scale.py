"""Measure one epoch of pre-training from the cache, for cohorts of growing size.

    python tools/benchmarks/scale.py [--scans 1000,10000] [--bundle nit_sex] [--OPTION VALUE ...]

The cohorts take 1 MB a scan in the temporary folder. Other options go to the bundle.
"""

import tempfile
from pathlib import Path
from typing import Any

import fire

from benchmarks import warm_run
from benchmarks.variants import Case

_VALIDATION_SHARE = 0.1


def main(scans: tuple[int, ...] = (1000, 10_000), bundle: str = "nit_sex", **options: Any) -> None:
    preprocessing = Case(bundle, options).preprocessing
    print("   scans  first start  later start    epoch  peak GB  disk GB")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for count in scans:
            validation = round(count * _VALIDATION_SHARE)
            labels = warm_run.write_cohort(
                folder, preprocessing, train=count - validation, validation=validation
            )
            # The first start takes the scans' fingerprints. The second finds the run finished.
            first, later = (
                warm_run.train(bundle, labels, folder / f"run{count}", options | {"epochs": 1})
                for _ in range(2)
            )
            disk = sum(path.stat().st_blocks for path in (folder / "cache").rglob("*")) * 512 / 1e9
            print(
                f"{count:8}{first.start_up:13.1f}{later.start_up:13.1f}{first.epochs[0]:9.1f}"
                f"{first.gigabytes:9.2f}{disk:9.2f}",
                flush=True,
            )


if __name__ == "__main__":
    fire.Fire(main)
