"""A served recommender that follows a table of items, as that file is replaced."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from unskew.core.model import Model
from unskew.errors import UnskewError
from unskew.ops.champion import ServedModel

logger = logging.getLogger(__name__)


class _Loaded(NamedTuple):
    model: Model
    stamp: object
    """Of the file that was asked for. If that was damaged, `served` has an older one."""
    served: ServedModel


def following(current: Callable[[], ServedModel], table: Path | None) -> Callable[[], ServedModel]:
    """Return `current`, with the table's items as the catalogue if there is a table."""
    if table is None:
        return current
    return CatalogueLoader(current, table).current


class CatalogueLoader:
    """Reads the table again whenever it, or the champion, changes."""

    def __init__(self, current: Callable[[], ServedModel], table: Path) -> None:
        self._current = current
        self._table = table
        self._loaded: _Loaded | None = None
        self._loading = threading.Lock()

    def current(self) -> ServedModel:
        """While one thread reads a new table, the others answer with the old."""
        loaded = self._loaded
        if loaded and (self._loading.locked() or self._is_current(loaded)):
            return loaded.served
        with self._loading:
            if self._loaded is None or not self._is_current(self._loaded):
                self._loaded = self._load()
            return self._loaded.served

    def _is_current(self, loaded: _Loaded) -> bool:
        return loaded.model is self._current().model and loaded.stamp == self._stamp()

    def _load(self) -> _Loaded:
        model, version = self._current()
        stamp = self._stamp()  # taken first, so that a change during the reading is noticed
        try:
            return _Loaded(model, stamp, ServedModel(model._with_catalogue(self._table), version))
        except (UnskewError, OSError) as error:
            if self._loaded is None:
                raise
            logger.warning("The loaded model and table go on serving. %s", error)
            return _Loaded(model, stamp, self._loaded.served)

    def _stamp(self) -> object:
        try:
            files = [self._table, *sorted(self._table.rglob("*"))]
            return [(s.st_ino, s.st_mtime_ns, s.st_size) for s in map(Path.stat, files)]
        except OSError:
            return None
