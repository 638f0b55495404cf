"""A registered model in MLflow. MLflow numbers its versions itself, so ours is a tag on each."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from admri.errors import InputError
from admri.sharing.archive import unpack_archive
from admri.sharing.checksums import check_size, damaged, sha256
from admri.sharing.extras import import_extra
from admri.sharing.registries.base import Package, Registry
from admri.sharing.release import check_name, in_order

logger = logging.getLogger(__name__)

_EXPERIMENT = "admri bundles"
_FOLDER = "bundle"
_SQLITE = "sqlite:///"
_VERSION_TAG, _CHECKSUM_TAG = "admri.version", "admri.sha256"
_CLIENT_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # or a mistyped server takes minutes to fail
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


class MlflowRegistry(Registry):
    def __init__(self, address: str, *, tracking_uri: str | None) -> None:
        super().__init__(address)
        self.name = check_name(address.partition("://")[2].rstrip("/"))
        embedded = f"{_SQLITE}{user_data_path('admri') / 'mlflow.db'}"
        uri = tracking_uri or os.environ.get("MLFLOW_TRACKING_URI") or embedded
        if "://" not in uri and uri != "databricks":
            raise InputError(f"--tracking_uri must be a server's URL or {_SQLITE}FILE.db, but is {uri!r}.")
        is_file = uri.startswith(_SQLITE)
        self.database = Path(uri.removeprefix(_SQLITE)).expanduser().absolute() if is_file else None
        self.uri = f"{_SQLITE}{self.database}" if is_file else uri
        for name, value in _CLIENT_DEFAULTS.items():
            os.environ.setdefault(name, value)
        self.mlflow = import_extra("mlflow", extra="mlflow", needed_by=self.address)

    @cached_property
    def client(self) -> Any:
        return self.mlflow.MlflowClient(self.uri, registry_uri=self.uri)

    def versions(self) -> list[str]:
        return in_order(self._entries())

    def add(self, package: Package) -> None:
        release = package.release
        self.refuse_existing(release)
        tags = {_VERSION_TAG: release.version, _CHECKSUM_TAG: sha256(package.archive)}
        tags["admri.synthetic"] = str(release.synthetic).lower()
        if self.database:
            self.database.parent.mkdir(parents=True, exist_ok=True)
            logger.info("The registry is %s", self.uri)
        with self._plain_errors():
            run = self.client.create_run(self._experiment(), run_name=str(release)).info
            self.client.log_artifact(run.run_id, str(package.archive), _FOLDER)
            self.client.set_terminated(run.run_id)
            if not self.client.search_registered_models(f"name = '{self.name}'"):
                self.client.create_registered_model(self.name)
            self.client.create_model_version(
                self.name, f"{run.artifact_uri}/{_FOLDER}", run.run_id, tags, description=release.description
            )

    def download(self, version: str, bundle: Path) -> None:
        entry = self._entries()[version]
        with self._plain_errors():
            files = [file for file in self.client.list_artifacts(entry.run_id, _FOLDER) if not file.is_dir]
            if len(files) != 1:
                raise damaged(self.address, f"the run of version {version} has lost its zip")
            check_size(files[0].file_size, source=self.address)
            archive = Path(
                self.client.download_artifacts(entry.run_id, files[0].path, str(bundle.parent / "mlflow"))
            )
        if sha256(archive) != entry.tags.get(_CHECKSUM_TAG):
            raise damaged(self.address, f"version {version} is not the zip that was published")
        unpack_archive(archive, bundle, source=self.address)

    def absent(self) -> InputError:
        place = self.database or "that server"
        return InputError(f"{place} has no model {self.name}. Check the name and --tracking_uri.")

    def _entries(self) -> dict[str, Any]:
        # A client would create the database.
        if self.database and not self.database.exists():
            return {}
        with self._plain_errors():
            found = self.client.search_model_versions(f"name = '{self.name}'")
        # Should two authors publish one version at once, the first stands.
        newest_first = sorted(found, key=lambda entry: -int(entry.version))
        return {entry.tags[_VERSION_TAG]: entry for entry in newest_first if _VERSION_TAG in entry.tags}

    def _experiment(self) -> str:
        if experiment := self.client.get_experiment_by_name(_EXPERIMENT):
            return str(experiment.experiment_id)
        # Without a server, MLflow would keep the zips under the working directory.
        zips = self.database and self.database.with_name("mlruns").as_uri()
        return str(self.client.create_experiment(_EXPERIMENT, artifact_location=zips))

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        from sqlalchemy.exc import SQLAlchemyError

        try:
            yield
        except (self.mlflow.MlflowException, SQLAlchemyError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(
                f"MLflow failed or refused a request for {self.address} ({cause[:200]}).\n"
                "Check --tracking_uri or MLFLOW_TRACKING_URI, and that the server is running."
            ) from error
