"""Preprocess a folder into files for other tools, with a table and a page for quality control."""

import os
from datetime import timedelta
from pathlib import Path

from admri.errors import InputError
from admri.preprocessing.outputs import Outputs, plan_outputs, stamp_of
from admri.preprocessing.parallel import Workforce
from admri.preprocessing.prepare import plan_jobs
from admri.preprocessing.prepared import Job, PreparedScan
from admri.preprocessing.qc_report import write_qc_report
from admri.preprocessing.settings import Preprocessing
from admri.scans import find_scans, scan_stem

_Done = tuple[PreparedScan, Outputs]


def preprocess_folder(
    source: str | os.PathLike[str],
    *,
    preprocessing: Preprocessing,
    output_dir: str | os.PathLike[str],
    cache_dir: str | os.PathLike[str] | None = None,
    orientation: str | None = None,
    workers: int | str | None = None,
    device: object = None,
) -> list[PreparedScan]:
    """Write `<stem>_<recipe>.nii.gz` and `<stem>_<recipe>_affine.txt` for each scan, then qc.csv and qc.html.

    The output mirrors the input's folders. A repeated call does only what is missing or out of date. Under
    torchrun the ranks share the scans, and the first writes the table and the page.

    Args:
        source: A scan, or a folder to search.
        preprocessing: The recipe and its settings.
        output_dir: Where to write. All ranks must see the same folder.
        cache_dir: As for `prepare_scans`, like the options that follow.
        orientation: Such as "LAS", for the files that leave left and right unknown.
        workers: How many processes each rank uses.
        device: "cpu" or a GPU.

    Returns:
        The result for every scan, sorted by path, on every rank.
    """
    workforce, folder = Workforce.of(workers, device), Path(output_dir).absolute()
    names = _find_inputs(Path(source), folder)
    rank, ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    jobs = plan_jobs(list(names)[rank::ranks], preprocessing, cache_dir=cache_dir, orientation=orientation)

    try:
        folder.mkdir(parents=True, exist_ok=True)
        done, tasks = [], []
        for job, outputs in zip(jobs, plan_outputs(jobs, names, folder), strict=True):
            if (scan := job.cached()) and outputs.are_current(scan):
                done.append((scan, outputs))
            else:
                tasks.append((job, outputs))
        done += workforce.map(_export, tasks, label=f"Preprocessing ({preprocessing.recipe})")
        done = sorted(_from_all_ranks(done) if ranks > 1 else done, key=lambda pair: pair[0].source)
        if rank == 0:
            write_qc_report(folder, [(names[scan.source], scan, outputs) for scan, outputs in done])
    except OSError as error:
        raise InputError(
            f"output_dir {output_dir} cannot be written ({error.strerror}). Free some space or give another "
            "folder; the finished scans are kept."
        ) from error
    return [scan for scan, _ in done]


def _find_inputs(source: Path, output_dir: Path) -> dict[Path, Path]:
    """Map each scan to its path below the source, leaving out earlier outputs that lie among the scans."""
    scans, outputs = find_scans(source), output_dir.resolve()
    if scans != [source]:
        scans = [scan for scan in scans if not (scan.resolve().is_relative_to(outputs) and stamp_of(scan))]
    if not scans:
        raise InputError(f"{source} holds only admri's own outputs. Give the folder of raw scans.")
    own_name = Path(scan_stem(source) if source.is_dir() else source.name)
    return {scan: own_name if scan == source else scan.relative_to(source) for scan in scans}


def _export(task: tuple[Job, Outputs], device: str) -> _Done:
    job, outputs = task
    scan = job.run(device)
    outputs.write(scan)
    return scan, outputs


def _from_all_ranks(done: list[_Done]) -> list[_Done]:
    import torch.distributed as distributed

    is_ours = not distributed.is_initialized()
    if is_ours:  # the ranks meet only here, and a slow machine may be hours behind
        distributed.init_process_group("gloo", timeout=timedelta(days=7))
    shares: list[list[_Done]] = [[] for _ in range(distributed.get_world_size())]
    distributed.all_gather_object(shares, done)
    if is_ours:
        distributed.destroy_process_group()
    return [pair for share in shares for pair in share]
