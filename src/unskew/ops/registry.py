"""An experiment's promoted models, in `data/registry`. MLflow's registry mirrors them.

One file says which is the champion, and it is replaced in one step. So a promotion happens whole
or not at all, and serving needs neither MLflow nor the workspace's former place.
"""

import logging
from contextlib import AbstractContextManager
from pathlib import Path

from pydantic import BaseModel, ValidationError

from unskew.core.model import Model
from unskew.errors import DataError, NewerFormatError, UnskewError
from unskew.files import staged, write_text
from unskew.kinds.stored import load_model
from unskew.ops.workspace import exclusively

log = logging.getLogger(__name__)

VERSION = 1


class Entry(BaseModel):
    number: int
    division: str
    """Stands for how its rows were divided. Models that agree in it share their gate rows."""
    request: str
    """Stands for the method and the settings that the experiment gave."""


class State(BaseModel):
    version: int = VERSION
    champions: list[Entry] = []
    """The last one serves. Those before it are what `rollback` restores."""
    numbers_used: int = 0
    last_tried: str | None = None
    """Stands for the data and the request of the last challenger, promoted or not."""


class Registry:
    def __init__(self, workspace: Path, name: str) -> None:
        self.name, self.folder = name, workspace / "data" / "registry" / name
        self._file = self.folder / "state.json"
        self._serving: tuple[int, Model] | None = None

    def locked(self) -> AbstractContextManager[None]:
        return exclusively(self.folder / ".lock", f"a retraining or rollback of {self.name}")

    def state(self) -> State:
        try:
            state = State.model_validate_json(self._file.read_bytes())
        except FileNotFoundError:
            return State()
        except (OSError, ValidationError) as error:
            raise DataError(f"{self._file} is damaged. Restore it from a backup.") from error
        if state.version != VERSION:
            raise NewerFormatError(f"{self._file} has format {state.version}. Upgrade unskew.")
        return state

    def write(self, state: State) -> None:
        write_text(self._file, state.model_dump_json(indent=1) + "\n")

    def path(self, entry: Entry) -> Path:
        """An MLflow model, with unskew's own in `data/model`."""
        return self.folder / f"version-{entry.number}"

    def open(self, entry: Entry) -> Model:
        return load_model(self.path(entry) / "data" / "model")

    def add(self, model: Model, entry: Entry) -> None:
        """It is no champion until the state says so."""
        from mlflow.pyfunc import save_model

        from unskew.ops.contract import packaged

        with staged(self.path(entry)) as draft, packaged(model) as arguments:
            save_model(str(draft), **arguments)

    def champion(self) -> Model:
        """The latest that opens. If none does, the one that is already serving stays."""
        try:
            return self._latest_whole()
        except UnskewError as error:
            if self._serving is None:
                raise
            log.warning("The loaded model goes on serving. %s", error)
            return self._serving[1]

    def _latest_whole(self) -> Model:
        failure = DataError(f"{self.name} has no champion. Run `unskew retrain {self.name}`.")
        entries = self.state().champions
        if self._serving and entries and self._serving[0] == entries[-1].number:
            return self._serving[1]
        for entry in reversed(entries):
            try:
                self._serving = entries[-1].number, self.open(entry)
                return self._serving[1]
            except DataError as error:
                log.warning("Version %d cannot serve. %s", entry.number, error)
                failure = error
        raise failure
