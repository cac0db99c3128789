"""The catalog's types for unskew's own folders."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from kedro.io import AbstractDataset, DatasetError

from unskew.core.model import Model, record_of
from unskew.errors import DataError
from unskew.files import staged
from unskew.io import stored
from unskew.kinds.stored import load_data, load_model


class FolderDataset(AbstractDataset[Any, Any]):
    """Loads as its path."""

    def __init__(self, filepath: str, metadata: dict[str, Any] | None = None) -> None:
        self.folder, self.metadata = Path(filepath), metadata

    def load(self) -> Any:
        return self.folder

    def save(self, data: Any) -> None:
        raise TypeError(f"{self.folder} is an input only.")

    def _exists(self) -> bool:
        return self.folder.exists()

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self.folder}


class WholeFileDataset(FolderDataset):
    """One of Kedro's own file types, written whole or not at all."""

    def __init__(self, filepath: str, dataset: dict[str, Any], metadata: Any = None) -> None:
        super().__init__(filepath, metadata)
        self._dataset = dataset

    def load(self) -> Any:
        if not self.folder.exists():
            raise DataError(f"{self.folder} is missing. Run the experiment's earlier stages.")
        return self._at(self.folder).load()

    def save(self, data: Any) -> None:
        with staged(self.folder) as draft:
            try:
                self._at(draft).save(data)
            except DatasetError as error:  # a full disk, say, which `staged` puts into words
                raise error.__cause__ or error from None

    def _at(self, path: Path) -> AbstractDataset[Any, Any]:
        return AbstractDataset.from_config(path.name, self._dataset | {"filepath": str(path)})


class ObservationsDataset(FolderDataset):
    def load(self) -> Any:
        return load_data(self.folder)

    def save(self, data: stored.Storable) -> None:
        with staged(self.folder) as draft:
            stored.write(draft, data)


class SplitsDataset(FolderDataset):
    def load(self) -> dict[int, Any]:
        folders = {int(f.name.removeprefix("seed-")): f for f in self.folder.glob("seed-*")}
        if not folders:
            raise DataError(f"{self.folder} holds no splits. Run the mask_split pipeline first.")
        return {seed: load_data(folders[seed]) for seed in sorted(folders)}

    def save(self, data: Mapping[int, Any]) -> None:
        with staged(self.folder) as draft:
            for seed, split in data.items():
                stored.write(draft / f"seed-{seed}", split)


class ModelsDataset(FolderDataset):
    """Saves one model at a time, and loads as a function of method and seed."""

    def load(self) -> Callable[[str, int], Model]:
        return self._open

    def save(self, data: Model) -> None:
        data.save(self._path(record_of(data).label, record_of(data).seed))

    def _exists(self) -> bool:
        return False  # the folder cannot tell whether training got to the end

    def _open(self, method: str, seed: int) -> Model:
        folder = self._path(method, seed)
        if not folder.exists():
            raise DataError(f"{folder} does not exist. Run the train_debias pipeline first.")
        return load_model(folder)

    def _path(self, method: str, seed: int) -> Path:
        return self.folder / method / f"seed-{seed}"
