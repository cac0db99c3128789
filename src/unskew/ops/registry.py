"""An experiment's promoted models, in `data/registry`. MLflow's registry mirrors them.

One file says which is the champion, and it is replaced in one step. So a promotion happens whole
or not at all, and serving needs neither MLflow nor the workspace's former place.
"""

from contextlib import AbstractContextManager
from pathlib import Path

from pydantic import BaseModel, ValidationError

from unskew.core.model import Model
from unskew.errors import DataError, NewerFormatError
from unskew.files import staged, write_text
from unskew.kinds.stored import load_model
from unskew.ops.workspace import exclusively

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
        numbers = (folder.name.removeprefix("version-") for folder in self.folder.glob("version-*"))
        return max((int(number) for number in numbers if number.isdecimal()), default=0)

    def path(self, entry: Entry) -> Path:
        """An MLflow model, with unskew's own in `data/model`."""
        return self.folder / f"version-{entry.number}"

    def open(self, entry: Entry) -> Model:
        return load_model(self.path(entry) / "data" / "model")

    def add(self, model: Model, entry: Entry) -> None:
        """It is no champion until the state says so. A version is never written twice."""
        from unskew.ops import contract  # serving does without MLflow

        with staged(self.path(entry), over_a_folder=False) as draft:
            contract.save(model, draft)
