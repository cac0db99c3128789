"""An experiment's promoted models, in `data/registry`. MLflow's registry mirrors them.

One file says which is the champion, and it is replaced in one step. So a promotion happens whole
or not at all, and serving needs neither MLflow nor the workspace's former place.
"""

import logging
import shutil
import threading
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel, ValidationError

from unskew.core.model import Model
from unskew.errors import DataError, NewerFormatError, UnskewError
from unskew.files import staged, write_text
from unskew.kinds.stored import load_model
from unskew.ops.workspace import exclusively

if TYPE_CHECKING:
    from unskew.retraining.snapshot import Snapshot

log = logging.getLogger(__name__)

VERSION = 1


class Entry(BaseModel):
    number: int
    request: str
    """Stands for the method and the settings that the experiment gave."""


class State(BaseModel):
    version: int = VERSION
    champions: list[Entry] = []
    """The last one serves. Those before it are what `rollback` restores."""
    numbers_used: int = 0
    last_tried: str | None = None
    """Stands for the data and the request of the last challenger, promoted or not."""
    last_refusal: str | None = None
    """Why the last challenger was refused, if it was."""


class Registry:
    def __init__(self, workspace: Path, name: str) -> None:
        self.name, self.folder = name, workspace / "data" / "registry" / name
        self._file = self.folder / "state.json"
        self._serving: tuple[object, Model] | None = None
        """What stands for the champion that was last asked for, and the model that opened."""
        self._loading = threading.Lock()
        self._warned = ""

    def locked(self) -> AbstractContextManager[None]:
        return exclusively(self.folder / ".lock", f"a retraining or rollback of {self.name}")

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
        """Of the versions on disk. A state that was restored or deleted does not know them all."""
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
        kept = {*on_disk[-keep:], *(entry.number for entry in state.champions)}
        for number in sorted(set(on_disk) - kept):
            self._rows_file(number).unlink(missing_ok=True)
            shutil.rmtree(self.folder / f"version-{number}", ignore_errors=True)

    def snapshot(self, entry: Entry) -> "Snapshot | None":
        """The rows that a version has learnt, if they are on record."""
        from unskew.retraining.snapshot import Snapshot  # serving does without it

        file = self._rows_file(entry.number)
        try:
            return Snapshot.load(file) if file.exists() else None
        except (OSError, ValueError, KeyError) as error:
            raise DataError(f"{file} is damaged. Restore it, or delete it.") from error

    def _rows_file(self, number: int) -> Path:
        """Outside the version's folder, which may be sent to MLflow."""
        return self.folder / f"rows-{number}.parquet"

    def suspect_keys(self) -> np.ndarray:
        """Of the rows that have failed a check since the last promotion."""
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
        """An MLflow model, with unskew's own in `data/model`."""
        return self.folder / f"version-{entry.number}"

    def open(self, entry: Entry) -> Model:
        return load_model(self.path(entry) / "data" / "model")

    def add(self, entry: Entry, model: Model, snapshot: "Snapshot") -> None:
        """It is no champion until the state says so. A version is never written twice."""
        from unskew.ops import contract  # serving does without MLflow

        snapshot.save(self._rows_file(entry.number))
        with staged(self.path(entry), over_a_folder=False) as draft:
            contract.save(model, draft)

    def champion(self) -> Model:
        """The latest that opens. If none does, the one that is already serving stays."""
        try:
            return self._latest_whole()
        except UnskewError as error:
            if self._serving is None:
                raise
            if error.message != self._warned:
                log.warning("The loaded model goes on serving. %s", error.message)
            self._warned = error.message
            return self._serving[1]

    def _latest_whole(self) -> Model:
        entries = self.state().champions
        if not entries:
            raise DataError(f"{self.name} has no champion. Run `unskew retrain {self.name}`.")
        identity = self._identity(entries[-1])
        # While one thread loads a new champion, the others answer with the old.
        if self._serving and (self._serving[0] == identity or self._loading.locked()):
            return self._serving[1]
        with self._loading:
            for entry in reversed(entries):
                try:
                    self._serving, self._warned = (identity, self.open(entry)), ""
                    return self._serving[1]
                except DataError as error:
                    log.warning("Version %d cannot serve. %s", entry.number, error.message)
                    failure = error
            raise failure

    def _identity(self, entry: Entry) -> object:
        """A number alone would miss a registry that was deleted and made anew."""
        try:
            return entry.number, (self.path(entry) / "MLmodel").stat().st_mtime_ns
        except OSError:
            return entry.number
