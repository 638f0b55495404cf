"""Find the bundles that come with admri, and the configs of any bundle."""

from pathlib import Path

from admri.errors import InputError, suggest

_PACKAGE = Path(__file__).parent
# A wheel has the bundles inside the package; a checkout has them at its top.
_BUNDLES = _PACKAGE / "bundles" if (_PACKAGE / "bundles").is_dir() else _PACKAGE.parents[1] / "bundles"


def installed_bundles() -> dict[str, Path]:
    """Return the folder of each untrained bundle, by name."""
    return {
        config.parents[1].name: config.parents[1] for config in sorted(_BUNDLES.glob("*/configs/train.json"))
    }


def find_config(bundle: str | Path, config: str) -> Path:
    """Return `configs/<config>.json` of a bundle, given its folder, its run's folder or its name."""
    folder = Path(bundle).expanduser()
    installed = installed_bundles()
    for candidate in (folder, folder / "bundle", installed.get(str(bundle), folder)):
        if (path := candidate / "configs" / f"{config}.json").is_file():
            return path
    raise InputError(
        f"{bundle} is neither a folder with configs/{config}.json nor one of {', '.join(installed)}."
        + suggest(str(bundle), installed)
    )
