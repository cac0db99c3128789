"""Decide which stored outputs `kedro run --only-missing-outputs` must make again."""

import logging
from typing import Any

from kedro.io import (
    AbstractDataset,
    CachedDataset,
    DataCatalog,
    MemoryDataset,
    SharedMemoryDataset,
)
from kedro.pipeline import Pipeline


class OutdatedDataset(AbstractDataset[Any, Any]):
    """Wraps a stored dataset and reports it as missing, so that Kedro runs its node again."""

    def __init__(self, dataset: AbstractDataset[Any, Any]) -> None:
        self._dataset = dataset

    def load(self) -> Any:
        return self._dataset.load()

    def save(self, data: Any) -> None:
        self._dataset.save(data)

    def _exists(self) -> bool:
        return False

    def _release(self) -> None:
        self._dataset.release()

    def _describe(self) -> dict[str, Any]:
        return {"dataset": self._dataset}


def invalidate_outdated(pipeline: Pipeline, catalog: DataCatalog) -> None:
    """Mark everything downstream of an untrained method as missing. Nothing is deleted.

    Kedro looks only at what exists, so it would keep a report that lacks the method.
    """
    untrained = {name for name in missing_outputs(pipeline, catalog) if name.endswith("_models")}
    needed = untrained & pipeline.all_inputs()
    if not needed:
        return

    # Kedro warns of each dataset that is replaced, which would only puzzle the user.
    catalog_logger = logging.getLogger(DataCatalog.__module__)
    catalog_logger.addFilter(_is_error)
    try:
        for name in _stored_outputs(pipeline.from_inputs(*needed), catalog):
            catalog[name] = OutdatedDataset(catalog[name])
    finally:
        catalog_logger.removeFilter(_is_error)


def missing_outputs(pipeline: Pipeline, catalog: DataCatalog) -> set[str]:
    """Return the outputs that the catalog would store, and that do not exist."""
    return {name for name in _stored_outputs(pipeline, catalog) if not catalog.exists(name)}


def _stored_outputs(pipeline: Pipeline, catalog: DataCatalog) -> set[str]:
    in_memory = MemoryDataset | SharedMemoryDataset | CachedDataset
    return {
        name
        for name in pipeline.all_outputs()
        if name in catalog and not isinstance(catalog.get(name), in_memory)
    }


def _is_error(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR
