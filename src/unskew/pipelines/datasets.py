"""The catalog's types for unskew's own folders.

Like any of Kedro's, they take `s3://` and other addresses, `credentials`, `fs_args` and
`versioned: true`. Users' catalogs name this module and its classes.
"""

import atexit
import json
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem
from kedro.io import AbstractDataset, AbstractVersionedDataset, Version
from kedro.io.core import get_filepath_str, get_protocol_and_path

from unskew.core.data import Split
from unskew.core.model import Model
from unskew.errors import DataError
from unskew.experiments.failure import Failure
from unskew.files import staged, write_text
from unskew.io import stored
from unskew.kinds.stored import load_data, load_model
from unskew.safeguards.outputs import check_ours

_DIGESTS = ".written-by-unskew"
_WRITER = "kedro run"
_REMEDY = "Move it, or give its catalog entry another path."
_DOWNLOADS = ExitStack()
atexit.register(_DOWNLOADS.close)


class WholeFiles(LocalFileSystem):  # type: ignore[misc]
    """A disk on which a file is written whole or not at all, as it is in an object store."""

    @contextmanager
    def open(self, path: str, mode: str = "rb", **options: Any) -> Iterator[IO[Any]]:
        if "b" not in mode:
            options.setdefault("encoding", "utf-8")
        with ExitStack() as stack:
            target = stack.enter_context(staged(Path(path))) if "w" in mode else path
            yield stack.enter_context(LocalFileSystem().open(target, mode, **options))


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
        return _DOWNLOADS.enter_context(self._reading(self._get_load_path()))

    def save(self, data: Any) -> None:
        folder = self._get_save_path()
        if self._protocol == "file":
            _claim_files(Path(folder), data)
        for name, content in data.items():
            with self._fs.open(str(folder / name), "wb") as file:
                file.write(content)

    def check_replaceable(self) -> None:
        """Saving replaces the whole folder, so it must hold nothing of the user's."""
        if self._protocol == "file" and not self._version:
            for path in Path(self._filepath).glob("[!.]*"):
                check_ours(path, self._wrote, _WRITER, _REMEDY)

    def _wrote(self, path: Path) -> bool:
        """Whether this entry of its folder is one that saving may replace."""
        return True

    def _exists(self) -> bool:
        return not self._fault() and self._fs.exists(str(self._get_load_path()))

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self._filepath, "protocol": self._protocol, "version": self._version}

    @contextmanager
    def _reading(self, path: PurePosixPath) -> Iterator[Path]:
        if self._protocol == "file":
            yield Path(path)
            return
        with tempfile.TemporaryDirectory() as scratch:
            copy = Path(scratch, path.name)
            self._fs.get(get_filepath_str(path, self._protocol), str(copy), recursive=True)
            yield copy

    @contextmanager
    def _writing(self) -> Iterator[Path]:
        """A place for a new folder, which then replaces the old one."""
        path = self._get_save_path()
        if self._protocol == "file":
            self.check_replaceable()
            with staged(Path(path)) as draft:
                yield draft
        else:
            with tempfile.TemporaryDirectory() as scratch:
                yield (draft := Path(scratch, path.name))
                self._set_fault("Its upload was cut short. Run the experiment again.")
                for part in draft.iterdir():
                    if self._fs.exists(old := str(path / part.name)):
                        self._fs.rm(old, recursive=True)
                self._fs.put(f"{draft}/", str(path), recursive=True)
        if self._fault():
            self._fs.rm_file(f"{self._filepath}.failed")

    def _fault(self) -> str | None:
        """Why the folder is not to be used, if a file beside it says so."""
        self._fs.invalidate_cache()  # another process may have written since
        note = f"{self._filepath}.failed"
        return self._fs.cat_file(note).decode() if self._fs.exists(note) else None

    def _set_fault(self, reason: str) -> None:
        with self._fs.open(f"{self._filepath}.failed", "wb") as file:
            file.write(reason.encode())

    def _whole(self) -> PurePosixPath:
        if not self.exists():
            raise DataError(f"{self._filepath} is missing. Run the experiment's earlier stages.")
        return self._get_load_path()


class ObservationsDataset(FolderDataset):
    """A validated data set."""

    def load(self) -> Any:
        with self._reading(self._whole()) as folder:
            return load_data(folder)

    def save(self, data: stored.Storable) -> None:
        with self._writing() as folder:
            stored.write(folder, data)

    def _wrote(self, path: Path) -> bool:
        index = json.loads(path.with_name("parts.json").read_bytes())
        return path.name in ("parts.json", *(f"{table}.parquet" for table in index["rows"]))


class SplitsDataset(FolderDataset):
    """A split for each seed. They are read once, however many nodes ask for them."""

    _loaded: dict[int, Split] | None = None

    def load(self) -> dict[int, Split]:
        if self._loaded is None:
            with self._reading(self._whole()) as folder:
                seeds = sorted(int(f.name.removeprefix("seed-")) for f in folder.glob("seed-*"))
                self._loaded = {seed: load_data(folder / f"seed-{seed}") for seed in seeds}
        return self._loaded

    def save(self, data: Mapping[int, Split]) -> None:
        self._loaded = None
        with self._writing() as folder:
            for seed, split in data.items():
                stored.write(folder / f"seed-{seed}", split)

    def _wrote(self, path: Path) -> bool:
        return _is_a_seeds_folder(path)

    def _release(self) -> None:
        super()._release()
        self._loaded = None


class MethodDataset(FolderDataset):
    """One method's model for each seed, or the reason why it has none."""

    def load(self) -> Mapping[int, Model] | Failure:
        if reason := self._fault():
            return Failure(self._filepath.name, reason)
        return _BySeed(self, self._whole())

    def save(self, data: Mapping[int, Model] | Failure) -> None:
        if isinstance(data, Failure):
            self._set_fault(data.reason)
            return
        with self._writing() as folder:
            for seed, model in data.items():
                model.save(folder / f"seed-{seed}")

    def _wrote(self, path: Path) -> bool:
        return _is_a_seeds_folder(path)

    def resolve_load_version(self) -> str | None:
        """After each save Kedro looks for the new version, which a failure does not leave."""
        return self.resolve_save_version() if self._fault() else super().resolve_load_version()


class _BySeed(Mapping[int, Model]):
    """Opens a model when it is asked for, so that only one need be in memory."""

    def __init__(self, dataset: MethodDataset, folder: PurePosixPath) -> None:
        self._dataset, self._folder = dataset, folder
        found = (PurePosixPath(path).name for path in dataset._fs.ls(str(folder), detail=False))
        self._seeds = sorted(int(name[5:]) for name in found if name.startswith("seed-"))

    def __getitem__(self, seed: int) -> Model:
        if seed not in self._seeds:
            raise DataError(f"{self._folder} has no seed {seed}. Run the whole experiment again.")
        with self._dataset._reading(self._folder / f"seed-{seed}") as folder:
            return load_model(folder)

    def __iter__(self) -> Iterator[int]:
        return iter(self._seeds)

    def __len__(self) -> int:
        return len(self._seeds)


class ModelDataset(FolderDataset):
    """One model, as `unskew fit` writes it."""

    def load(self) -> Model:
        with self._reading(self._whole()) as folder:
            return load_model(folder)

    def save(self, data: Model) -> None:
        if self._protocol == "file":  # a model replaces only a model, and in one step
            data.save(self._get_save_path())
            return
        with self._writing() as folder:
            data.save(folder)


class ModelsDataset(FolderDataset):
    """For catalogs of release 0.1: every method's models, as a function of method and seed."""

    def load(self) -> Callable[[str, int], Model]:
        folder = super().load()
        return lambda method, seed: load_model(folder / method / f"seed-{seed}")


class WholeFileDataset(FolderDataset):
    """For catalogs of release 0.1, in which it wraps one of Kedro's types. It gives that type."""

    def __new__(cls, dataset: dict[str, Any], version: Version | None = None, **entry: Any) -> Any:
        config = dataset | entry | {"versioned": bool(version)}
        return AbstractDataset.from_config(entry["filepath"], config, *version or ())


def _is_a_seeds_folder(path: Path) -> bool:
    return path.is_dir() and path.name.startswith("seed-")


def _claim_files(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Simulated files lie among the user's raw data, so a list of digests tells them apart."""
    listing = folder / _DIGESTS
    known = set(listing.read_text().split()) if listing.is_file() else set()
    known |= {sha256(content).hexdigest() for content in contents.values()}

    def is_listed(file: Path) -> bool:
        return sha256(file.read_bytes()).hexdigest() in known

    for name in contents:
        check_ours(folder / name, is_listed, _WRITER, _REMEDY)
    write_text(listing, "\n".join(sorted(known)) + "\n")
