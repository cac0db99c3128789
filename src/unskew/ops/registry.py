"""An experiment's promoted models, in `data/registry`. MLflow's registry mirrors them.

One file says which is the champion, and it is replaced in one step. So a promotion happens whole
or not at all, and serving needs neither MLflow nor the workspace's former place.
"""

import shutil
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel, ValidationError

from unskew.core.model import Model
from unskew.errors import DataError, NewerFormatError
from unskew.files import staged, write_text
from unskew.kinds.stored import load_model
from unskew.ops.workspace import exclusive_lock

if TYPE_CHECKING:
    from unskew.retraining.snapshot import Snapshot

VERSION = 1


class Entry(BaseModel):
    """One promoted version."""

    number: int
    request: str
    """A digest of the method and the settings that the experiment gave."""
    forced: bool = False
    """Whether it was promoted over a refusal."""


class State(BaseModel):
    """The contents of `state.json`."""

    version: int = VERSION
    champions: list[Entry] = []
    """The last one serves. Those before it are what `rollback` restores."""
    numbers_used: int = 0
    last_tried: str | None = None
    """A digest of the data and the request of the last challenger, promoted or not."""
    last_refusal: str | None = None
    """Why the last challenger was refused, if it was."""


class Registry:
    """The versions and the state of one experiment's champion, on disk."""

    def __init__(self, workspace: Path, name: str) -> None:
        self.name = name
        self.folder = workspace / "data" / "registry" / name
        self._file = self.folder / "state.json"

    def locked(self) -> AbstractContextManager[None]:
        return exclusive_lock(self.folder / ".lock", f"a retraining or rollback of {self.name}")

    def state(self) -> State:
        try:
            state = State.model_validate_json(self._file.read_bytes())
        except FileNotFoundError:
            return State()
        except (OSError, ValidationError) as error:
            raise DataError(
                f"{self._file} is damaged. Restore it from a backup, or delete it to start with "
                "no champion. Either way, every version's folder is kept."
            ) from error
        if state.version != VERSION:
            raise NewerFormatError(f"{self._file} has format {state.version}. Upgrade unskew.")
        return state

    def write(self, state: State) -> None:
        write_text(self._file, state.model_dump_json(indent=1) + "\n")

    def highest_number(self) -> int:
        """Return the highest version on disk, which a restored or deleted state may not know."""
        return max(self._numbers_on_disk(), default=0)

    def _numbers_on_disk(self) -> list[int]:
        numbers = (folder.name.removeprefix("version-") for folder in self.folder.glob("version-*"))
        return sorted(int(number) for number in numbers if number.isdecimal())

    def prune(self, keep: int) -> None:
        """Delete all but the latest `keep` champions, and the latest `keep` versions."""
        state = self.state()
        if len(state.champions) > keep:
            state.champions = state.champions[-keep:]
            self.write(state)
        on_disk = self._numbers_on_disk()
        # After a lost state, the champion before is among the versions that it does not know.
        retained = {*on_disk[-keep:], *(entry.number for entry in state.champions)}
        for number in sorted(set(on_disk) - retained):
            self._rows_file(number).unlink(missing_ok=True)
            shutil.rmtree(self.folder / f"version-{number}", ignore_errors=True)

    def snapshot(self, entry: Entry) -> "Snapshot | None":
        """Return the rows that a version has learnt, if they are on record."""
        from unskew.retraining.snapshot import Snapshot  # serving does without it

        file = self._rows_file(entry.number)
        try:
            if not file.exists():
                return None
            return Snapshot.load(file)
        except (OSError, ValueError, KeyError) as error:
            raise DataError(f"{file} is damaged. Restore it, or delete it.") from error

    def _rows_file(self, number: int) -> Path:
        # Outside the version's folder, which may be sent to MLflow.
        return self.folder / f"rows-{number}.parquet"

    def suspect_keys(self) -> np.ndarray:
        """Return the keys of the rows that have failed a check since the last promotion."""
        if not self._suspects_file.exists():
            return np.empty(0, np.uint64)
        return np.load(self._suspects_file)

    def set_suspect_keys(self, keys: np.ndarray) -> None:
        with staged(self._suspects_file) as draft:
            np.save(draft, keys)

    def clear_suspect_keys(self) -> None:
        self._suspects_file.unlink(missing_ok=True)

    @property
    def _suspects_file(self) -> Path:
        return self.folder / "refused-rows.npy"

    def path(self, entry: Entry) -> Path:
        """Return a version's folder: an MLflow model, with unskew's model in `data/model`."""
        return self.folder / f"version-{entry.number}"

    def open(self, entry: Entry) -> Model:
        return load_model(self.path(entry) / "data" / "model")

    def add(self, entry: Entry, model: Model, snapshot: "Snapshot | None" = None) -> None:
        """Write a new version, never over an old one. It is no champion until the state says so."""
        from unskew.ops import mlflow_model  # serving does without MLflow

        if snapshot is not None:
            snapshot.save(self._rows_file(entry.number))
        with staged(self.path(entry), over_a_folder=False) as draft:
            mlflow_model.save(model, draft)
