"""The model that a server answers with. For an experiment, it follows the registry."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from unskew.core.model import Model
from unskew.core.storage import MANIFEST
from unskew.errors import DataError, UnskewError
from unskew.kinds.stored import load_model
from unskew.ops.registry import Entry, Registry

logger = logging.getLogger(__name__)


class ServedModel(NamedTuple):
    """A model and its version, read together so that an answer names the model that made it."""

    model: Model
    version: int | None = None
    """Its number in the registry. A model's own folder has none."""


def model_source(
    name: str, workspace: Path, explore: float | None = None
) -> Callable[[], ServedModel]:
    """Return a function that gives a folder's model, or an experiment's current champion.

    With `explore`, that share of each list's slots is random, unless a request names another.
    """
    current = _stored_model(name, workspace)
    if explore is None:
        return current

    def exploring() -> ServedModel:
        model, version = current()
        return ServedModel(model._exploring(explore), version)

    return exploring


def _stored_model(name: str, workspace: Path) -> Callable[[], ServedModel]:
    registry = Registry(workspace, name)
    if registry.folder.is_dir() and not Path(name, MANIFEST).exists():
        return ChampionLoader(registry).current
    served = ServedModel(load_model(Path(name)))
    return lambda: served


class _Loaded(NamedTuple):
    identity: object
    """Of the champion that was asked for. If that was damaged, `served` is an older one."""
    served: ServedModel


class ChampionLoader:
    """Keeps an experiment's champion loaded, and reloads it when the registry changes."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._loaded: _Loaded | None = None
        self._loading = threading.Lock()
        self._last_warning = ""

    def current(self) -> ServedModel:
        """Return the latest champion that opens, or else the one that is already serving."""
        try:
            return self._latest()
        except UnskewError as error:
            if self._loaded is None:
                raise
            if error.message != self._last_warning:
                logger.warning("The loaded model goes on serving. %s", error.message)
            self._last_warning = error.message
            return self._loaded.served

    def _latest(self) -> ServedModel:
        loaded = self._loaded
        if loaded and loaded.identity == self._identity(self._entries()[-1]):
            return loaded.served
        # While one thread loads a new champion, the others answer with the old.
        if loaded and self._loading.locked():
            return loaded.served
        with self._loading:
            # Read again, or a thread that waited here could bring back an earlier champion.
            entries = self._entries()
            identity = self._identity(entries[-1])
            if self._loaded is None or self._loaded.identity != identity:
                self._loaded = _Loaded(identity, self._open_latest(entries))
                self._last_warning = ""
            return self._loaded.served

    def _entries(self) -> list[Entry]:
        entries = self._registry.state().champions
        if not entries:
            name = self._registry.name
            raise DataError(f"{name} has no champion. Run `unskew retrain {name}`.")
        return entries

    def _open_latest(self, entries: list[Entry]) -> ServedModel:
        faults = []
        for entry in reversed(entries):
            try:
                return ServedModel(self._registry.open(entry), entry.number)
            except DataError as error:
                faults.append(error)
            except OSError as error:  # an old version may be pruned while it is read
                faults.append(DataError(f"Cannot read {error.filename}: {error.strerror}."))
            if not self._last_warning:  # or each request would repeat it
                logger.warning("Version %d cannot serve. %s", entry.number, faults[-1].message)
        raise faults[0]

    def _identity(self, entry: Entry) -> object:
        """Identify a version. Its number alone would miss a registry that was made anew."""
        try:
            return entry.number, (self._registry.path(entry) / "MLmodel").stat().st_mtime_ns
        except OSError:
            return entry.number
