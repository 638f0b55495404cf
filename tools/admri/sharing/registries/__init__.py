"""Where packed bundles are kept, by address: hf://OWNER/NAME, mlflow://NAME, a folder or a URL."""

import re
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from admri.errors import InputError
from admri.sharing.archive import unpack_archive
from admri.sharing.checksums import CHECKSUMS_FILE, copy_checked, damaged, not_packed
from admri.sharing.registries.base import Registry
from admri.sharing.registries.folder import FolderRegistry, WebRegistry, download_file
from admri.sharing.registries.hub import HubRegistry
from admri.sharing.registries.mlflow_models import MlflowRegistry
from admri.sharing.release import METADATA_FILE, Release, check_version

_MISTYPED = re.compile(r"(hf|mlflow|https?):", re.IGNORECASE)  # with a slash missing, and so like a path


def open_registry(address: str, *, public: bool = False, tracking_uri: str | None = None) -> Registry:
    scheme = _scheme(address)
    if public and scheme != "hf":
        raise InputError(f"--public is for hf:// addresses, not for {address}. Leave it out.")
    if tracking_uri and scheme != "mlflow":
        raise InputError(f"--tracking_uri is for mlflow:// addresses, not for {address}. Leave it out.")
    if scheme == "hf":
        return HubRegistry(address, public=public)
    if scheme == "mlflow":
        return MlflowRegistry(address, tracking_uri=tracking_uri)
    if scheme in ("http", "https"):
        return WebRegistry(address, url=address)
    if (folder := _local_path(address)) and not _MISTYPED.match(address):
        return FolderRegistry(address, folder=folder)
    raise InputError(f"{address} is no address. Give hf://OWNER/NAME, mlflow://NAME, a folder or a URL.")


def published_versions(registry: Registry) -> list[str]:
    """Return a registry's versions, of which there must be some."""
    if not (versions := registry.versions()):
        raise registry.absent()
    return versions


def download(source: str, bundle: Path, *, version: str | None, tracking_uri: str | None) -> Release:
    """Write the checked files of a zip, an unzipped bundle or a registry's version into `bundle`.

    The parent of `bundle` is a scratch folder.
    """
    if version:
        check_version(version)
    registry = open_registry(source, tracking_uri=tracking_uri)
    if not _copy_single_bundle(source, bundle):
        versions = published_versions(registry)
        if (version := version or versions[-1]) not in versions:
            raise InputError(f"{source} has no version {version}. It has {', '.join(versions)}.")
        registry.download(version, bundle)
        if (found := Release.of(bundle, source=source).version) != version:
            raise damaged(source, f"what it lists as version {version} is version {found}")
    release = Release.of(bundle, source=source)
    if version not in (None, release.version):
        raise InputError(f"--version is {version}, but {source} is version {release.version}. Leave it out.")
    return release


def _copy_single_bundle(source: str, bundle: Path) -> bool:
    """Copy a source that is one bundle and no registry. Return whether it is."""
    path = _local_path(source)
    if _scheme(source) in ("http", "https") and urlsplit(source).path.endswith(".zip"):
        unpack_archive(download_file(source, bundle.with_suffix(".zip")), bundle, source=source)
    elif path and path.is_file():
        unpack_archive(path, bundle, source=source)
    elif path and (path / CHECKSUMS_FILE).is_file():
        copy_checked(lambda file: (path / file).open("rb"), bundle, source=source)
    elif path and any((folder / METADATA_FILE).is_file() for folder in (path, path / "bundle")):
        raise not_packed(source)
    else:
        return False
    return True


def _scheme(address: str) -> str:
    scheme, separator, _ = address.partition("://")
    return scheme.lower() if separator else ""


def _local_path(address: str) -> Path | None:
    if _scheme(address) == "file":
        return Path(url2pathname(urlsplit(address).path))
    return None if _scheme(address) else Path(address).expanduser()
