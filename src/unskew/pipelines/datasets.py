"""The catalog's types for unskew's own folders.

Like any of Kedro's, they take `s3://` and other addresses, `credentials`, `fs_args` and
`versioned: true`. Users' catalogs name this module and its classes.
"""

import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import Any

import fsspec
from kedro.io import AbstractVersionedDataset, Version
from kedro.io.core import get_filepath_str, get_protocol_and_path

from unskew.core.data import Split
from unskew.core.model import Model
from unskew.errors import DataError
from unskew.experiments.failure import Failure
from unskew.files import staged, write_text
from unskew.io import stored
from unskew.io.remote import local_copy
from unskew.kinds.stored import load_data, load_model
from unskew.safeguards.outputs import refuse_overwriting_foreign

_DIGESTS_FILE = ".written-by-unskew"
_WRITER = "kedro run"
_REMEDY = "Move it, or give its catalog entry another path."


class FolderDataset(AbstractVersionedDataset[Any, Any]):
    """A folder, a file or a glob, which loads as a local path. It saves files by name."""

    def __init__(
        self,
        filepath: str,
        version: Version | None = None,
        credentials: dict[str, Any] | None = None,
        fs_args: dict[str, Any] | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> None:
        self._protocol, path = get_protocol_and_path(filepath, version)
        self._fs = fsspec.filesystem(self._protocol, **credentials or {}, **fs_args or {})
        self.metadata = metadata
        super().__init__(PurePosixPath(path), version, self._fs.exists, self._fs.glob)

    def load(self) -> Any:
        path = self._get_load_path()
        if self._protocol == "file":
            return Path(path)
        return local_copy(self._fs, get_filepath_str(path, self._protocol))

    def save(self, data: Any) -> None:
        folder = self._get_save_path()
        if self._protocol == "file":
            _register_digests(Path(folder), data)
        for name, content in data.items():
            with self._fs.open(str(folder / name), "wb") as file:
                file.write(content)

    def check_replaceable(self) -> None:
        """Refuse a folder that holds a file of the user's, since saving replaces all of it."""
        if self._protocol == "file" and not self._version:
            for path in Path(self._filepath).glob("[!.]*"):
                refuse_overwriting_foreign(path, self._is_generated, _WRITER, _REMEDY)

    def _is_generated(self, path: Path) -> bool:
        """Return whether unskew wrote this entry of the folder, so that saving may replace it."""
        return True

    def _exists(self) -> bool:
        return not self._failure_reason() and self._fs.exists(str(self._get_load_path()))

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self._filepath, "protocol": self._protocol, "version": self._version}

    @contextmanager
    def _local_copy(self, path: PurePosixPath) -> Iterator[Path]:
        """Yield the path itself if it is local, or else a temporary download of it."""
        if self._protocol == "file":
            yield Path(path)
            return
        with tempfile.TemporaryDirectory() as scratch:
            copy = Path(scratch, path.name)
            self._fs.get(get_filepath_str(path, self._protocol), str(copy), recursive=True)
            yield copy

    @contextmanager
    def _staging(self) -> Iterator[Path]:
        """Yield a path at which to build a new folder, which then replaces the old one."""
        path = self._get_save_path()
        if self._protocol == "file":
            self.check_replaceable()
            with staged(Path(path)) as draft:
                yield draft
        else:
            with tempfile.TemporaryDirectory() as scratch:
                draft = Path(scratch, path.name)
                yield draft
                # An upload is not atomic, so the folder counts as failed until it ends.
                self._mark_failed("Its upload was cut short. Run the experiment again.")
                for part in draft.iterdir():
                    previous = str(path / part.name)
                    if self._fs.exists(previous):
                        self._fs.rm(previous, recursive=True)
                self._fs.put(f"{draft}/", str(path), recursive=True)
        if self._failure_reason():
            self._fs.rm_file(f"{self._filepath}.failed")

    def _failure_reason(self) -> str | None:
        """Return why the folder is not to be used, if a `.failed` file beside it says so."""
        self._fs.invalidate_cache()  # another process may have written since
        marker = f"{self._filepath}.failed"
        if not self._fs.exists(marker):
            return None
        return self._fs.cat_file(marker).decode()

    def _mark_failed(self, reason: str) -> None:
        with self._fs.open(f"{self._filepath}.failed", "wb") as file:
            file.write(reason.encode())

    def _existing_path(self) -> PurePosixPath:
        if not self.exists():
            raise DataError(f"{self._filepath} is missing. Run the experiment's earlier stages.")
        return self._get_load_path()


class ObservationsDataset(FolderDataset):
    """A validated data set."""

    def load(self) -> Any:
        with self._local_copy(self._existing_path()) as folder:
            return load_data(folder)

    def save(self, data: stored.Storable) -> None:
        with self._staging() as folder:
            stored.write(folder, data)

    def _is_generated(self, path: Path) -> bool:
        index = json.loads(path.with_name("parts.json").read_bytes())
        return path.name in ("parts.json", *(f"{table}.parquet" for table in index["rows"]))


class SplitsDataset(FolderDataset):
    """A split for each seed. They are read once, however many nodes ask for them."""

    _cached_splits: dict[int, Split] | None = None

    def load(self) -> dict[int, Split]:
        if self._cached_splits is None:
            with self._local_copy(self._existing_path()) as folder:
                seeds = _seeds_in(path.name for path in folder.iterdir())
                self._cached_splits = {seed: load_data(folder / f"seed-{seed}") for seed in seeds}
        return self._cached_splits

    def save(self, data: Mapping[int, Split]) -> None:
        self._cached_splits = None
        with self._staging() as folder:
            for seed, split in data.items():
                stored.write(folder / f"seed-{seed}", split)

    def _is_generated(self, path: Path) -> bool:
        return _is_seed_folder(path)

    def _release(self) -> None:
        super()._release()
        self._cached_splits = None


class MethodDataset(FolderDataset):
    """One method's model for each seed, or the reason why it has none."""

    def load(self) -> Mapping[int, Model] | Failure:
        if reason := self._failure_reason():
            return Failure(self._filepath.name, reason)
        return _LazyModels(self, self._existing_path())

    def save(self, data: Mapping[int, Model] | Failure) -> None:
        if isinstance(data, Failure):
            self._mark_failed(data.reason)
            return
        with self._staging() as folder:
            for seed, model in data.items():
                model.save(folder / f"seed-{seed}")

    def _is_generated(self, path: Path) -> bool:
        return _is_seed_folder(path)

    def resolve_load_version(self) -> str | None:
        # After each save Kedro looks for the new version, which a failure does not leave.
        if self._failure_reason():
            return self.resolve_save_version()
        return super().resolve_load_version()


class _LazyModels(Mapping[int, Model]):
    """A method's models by seed. Each is opened on access, so only one need be in memory."""

    def __init__(self, dataset: MethodDataset, folder: PurePosixPath) -> None:
        self._dataset = dataset
        self._folder = folder
        paths = dataset._fs.ls(str(folder), detail=False)
        self._seeds = _seeds_in(PurePosixPath(path).name for path in paths)

    def __getitem__(self, seed: int) -> Model:
        if seed not in self._seeds:
            raise DataError(f"{self._folder} has no seed {seed}. Run the whole experiment again.")
        with self._dataset._local_copy(self._folder / f"seed-{seed}") as folder:
            return load_model(folder)

    def __iter__(self) -> Iterator[int]:
        return iter(self._seeds)

    def __len__(self) -> int:
        return len(self._seeds)


class ModelDataset(FolderDataset):
    """One model, as `unskew fit` writes it."""

    def load(self) -> Model:
        with self._local_copy(self._existing_path()) as folder:
            return load_model(folder)

    def save(self, data: Model) -> None:
        if self._protocol == "file":  # a model replaces only a model, and in one step
            data.save(self._get_save_path())
            return
        with self._staging() as folder:
            data.save(folder)


def _seeds_in(names: Iterable[str]) -> list[int]:
    return sorted(int(name.removeprefix("seed-")) for name in names if name.startswith("seed-"))


def _is_seed_folder(path: Path) -> bool:
    return path.is_dir() and path.name.startswith("seed-")


def _register_digests(folder: Path, contents: Mapping[str, bytes]) -> None:
    """List the digests of files that are about to be written, unless they would replace a user's.

    Simulated files lie among the user's raw data, and only this list tells them apart.
    """
    listing = folder / _DIGESTS_FILE
    known = {sha256(content).hexdigest() for content in contents.values()}
    if listing.is_file():
        known.update(listing.read_text().split())

    def is_listed(file: Path) -> bool:
        return sha256(file.read_bytes()).hexdigest() in known

    for name in contents:
        refuse_overwriting_foreign(folder / name, is_listed, _WRITER, _REMEDY)
    write_text(listing, "\n".join(sorted(known)) + "\n")
