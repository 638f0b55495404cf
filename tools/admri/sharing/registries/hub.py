"""A model repository on the Hugging Face Hub. As MONAI expects, it holds the files, with a tag a version."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from admri.errors import InputError
from admri.sharing.checksums import check_size, copy_checked, files_in
from admri.sharing.extras import import_extra
from admri.sharing.registries.base import Package, Registry
from admri.sharing.release import CARD_FILE, RESULTS_FILE, in_order

_ADDRESS = re.compile(r"hf://([\w.-]+/[\w.-]+)/?", re.ASCII | re.IGNORECASE)
_TAGS = ("monai", "admri", "brain-mri", "research-only")
_LOG_IN = "log in with `hf auth login` or HF_TOKEN"


class HubRegistry(Registry):
    def __init__(self, address: str, *, public: bool) -> None:
        super().__init__(address)
        if not (found := _ADDRESS.fullmatch(address)):
            raise InputError(f"A Hub address is hf://OWNER/NAME, but this one is {address}.")
        self.repo, self.public = found[1], public
        self.hub = import_extra("huggingface_hub", extra="hub", needed_by=self.address)
        self.api = self.hub.HfApi()

    def versions(self) -> list[str]:
        return in_order(self._commits())

    def add(self, package: Package) -> None:
        release = package.release
        with self._plain_errors():
            self.api.create_repo(self.repo, private=not self.public, exist_ok=True)
            # The flag has no effect on a repository that exists.
            if (is_private := self.api.model_info(self.repo).private) == self.public:
                state, remedy = ("private", "Leave out") if is_private else ("public", "Add")
                raise InputError(
                    f"{self.address} is {state}. {remedy} --public, or change its visibility on the Hub."
                )
            self.refuse_existing(release)
            tags = ", ".join(_TAGS + ("synthetic",) * release.synthetic)
            front_page = f"---\nlibrary_name: monai\ntags: [{tags}]\n---\n\n".encode()
            files: dict[str, Path | bytes] = {
                file: package.bundle / file for file in files_in(package.bundle)
            }
            files["README.md"] = front_page + (package.bundle / CARD_FILE).read_bytes()
            changes = [self.hub.CommitOperationAdd(file, content) for file, content in files.items()]
            if RESULTS_FILE not in files and RESULTS_FILE in self.api.list_repo_files(self.repo):
                changes.append(self.hub.CommitOperationDelete(RESULTS_FILE))  # it is of other weights
            commit = self.api.create_commit(self.repo, changes, commit_message=str(release))
            # The Hub refuses a tag that exists, so of two authors only one gets the version.
            self.api.create_tag(self.repo, tag=release.version, revision=commit.oid)

    def download(self, version: str, bundle: Path) -> None:
        commit = self._commits()[version]

        def open_file(file: str) -> IO[bytes]:
            if file not in sizes:
                raise FileNotFoundError(file)
            # Not through the Hub's cache, where a refused download would stay.
            path = self.api.hf_hub_download(
                self.repo, file, revision=commit, local_dir=bundle.with_name("hub")
            )
            return Path(path).open("rb")

        with self._plain_errors():
            tree = self.api.list_repo_tree(self.repo, revision=commit, recursive=True)
            sizes = {entry.path: entry.size for entry in tree if hasattr(entry, "size")}
            check_size(sum(sizes.values()), source=self.address)
            copy_checked(open_file, bundle, source=self.address)

    def absent(self) -> InputError:
        return InputError(
            f"{self.address} has no version that you can see. Check the address; if it is private, {_LOG_IN}."
        )

    def _commits(self) -> dict[str, str]:
        with self._plain_errors():
            try:
                return {tag.name: tag.target_commit for tag in self.api.list_repo_refs(self.repo).tags}
            except self.hub.errors.RepositoryNotFoundError:
                return {}

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # the client passes on those of whichever HTTP library it uses
            cause = getattr(error, "server_message", None) or str(error).strip().partition("\n")[0]
            raise InputError(
                f"The Hub failed or refused a request for {self.address} ({cause[:200]}).\n"
                f"Check the address and the connection, and {_LOG_IN}."
            ) from error
