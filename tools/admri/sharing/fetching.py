"""Install a packed bundle: whole and checked, or not at all."""

import logging
import tempfile
from pathlib import Path

from admri.errors import InputError
from admri.sharing.checksums import CHECKSUMS_FILE, changed_files, damaged, files_in
from admri.sharing.registries import download
from admri.sharing.release import Release
from admri.sharing.trust import CONFIGS, check_trusted

logger = logging.getLogger(__name__)


def fetch(
    source: str,
    output_dir: Path,
    *,
    version: str | None = None,
    tracking_uri: str | None = None,
    trust: bool = False,
    self_check: bool = True,
) -> Release:
    """Get a packed bundle, check it, and make `output_dir` its folder.

    Args:
        source: A zip's path or URL, an unzipped bundle, or a registry's address.
        output_dir: New, empty, or an unchanged bundle from an earlier fetch, which is replaced.
        version: By default, the registry's highest.
        tracking_uri: The server or database of an mlflow:// address.
        trust: Accept configs that go beyond admri's own.
        self_check: Require the recorded score of the phantom.
    """
    _check_replaceable(output_dir)
    # On the target's file system, so that the last step is a rename.
    nearest = next(folder for folder in output_dir.absolute().parents if folder.exists())
    with tempfile.TemporaryDirectory(dir=nearest, prefix=".partial-") as scratch:
        bundle = Path(scratch, "bundle")
        release = download(source, bundle, version=version, tracking_uri=tracking_uri)
        remedy = " --self_check false fetches it regardless."
        _check(bundle, source=source, trust=trust, device="cpu" if self_check else None, remedy=remedy)
        _check_replaceable(output_dir)  # Again, since a download can take long.
        _replace(output_dir, bundle, aside=Path(scratch, "old"))
    return release


def verify(bundle: Path, *, device: str = "cpu", trust: bool = False) -> Release:
    """Repeat the checks of `fetch` on a bundle's folder, scoring the phantom on `device`."""
    if changed := changed_files(bundle):
        raise InputError(f"{bundle} has changed since it was packed: {_few(changed)}. Fetch it again.")
    _check(bundle, source=str(bundle), trust=trust, device=device)
    return Release.of(bundle, source=str(bundle))


def _check(bundle: Path, *, source: str, trust: bool, device: str | None, remedy: str = "") -> None:
    # Imported here, so that a bad download is refused without waiting for torch.
    from admri.sharing.phantom_check import check_phantom_score
    from admri.workflows.trained import RECORD_FILE, WEIGHTS_FILE, TrainedBundle

    trained = TrainedBundle(bundle)
    try:
        trained.refuse_newer_format()
        if not trust:
            check_trusted(bundle)
        if missing := {*CONFIGS, RECORD_FILE, WEIGHTS_FILE}.difference(files_in(bundle)):
            raise damaged(source, f"it lacks {min(missing)}")
        trained.weights()
        if device:
            check_phantom_score(bundle, source=source, device=device, remedy=remedy)
    except InputError as error:
        # The user does not know the scratch folder.
        raise InputError(str(error).replace(str(bundle), source)) from None


def _check_replaceable(folder: Path) -> None:
    if Path.cwd().is_relative_to(folder.resolve()):
        problem = "holds the working directory"
    elif not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    elif not (folder / CHECKSUMS_FILE).is_file():
        problem = "holds something other than a fetched bundle"
    elif changed := changed_files(folder):
        problem = f"holds changes that would be lost ({_few(changed)})"
    else:
        return
    raise InputError(f"Nothing was fetched: --output_dir {folder} {problem}. Give a new or empty folder.")


def _replace(target: Path, bundle: Path, *, aside: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if (target / CHECKSUMS_FILE).is_file():
        logger.info("Replacing %s", Release.of(target, source=str(target)))
    try:
        if target.exists():
            target.rename(aside)
        bundle.rename(target)
    finally:
        if aside.exists() and not target.exists():
            aside.rename(target)


def _few(files: list[str]) -> str:
    return files[0] + (f" and {len(files) - 1} more" if files[1:] else "")
