"""How the nodes of an experiment with `jobs` or `cluster` share one Dask cluster."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from unskew.config import Config
from unskew.core.model import Model, record_of
from unskew.experiments.experiment import Experiment
from unskew.experiments.failure import Failure
from unskew.progress import Progress, silent


class Workers(ExitStack):
    """Starts every method's fits at the first request, and hands them out a method at a time."""

    def __init__(self, labels: Sequence[str]) -> None:
        super().__init__()
        self._labels = labels
        self._ending: Iterator[Model | Failure] | None = None
        self._ended: defaultdict[str, dict[int, Model]] = defaultdict(dict)
        self._failed: dict[str, Failure] = {}

    def models(
        self,
        label: str,
        experiment: Experiment,
        splits: Mapping[int, Any],
        profiles: Mapping[int, Config],
        progress: Progress,
        journal: Path,
    ) -> dict[int, Model] | Failure:
        if self._ending is None:
            from unskew.ops.cluster import train  # Dask is slow to import

            due = experiment.model_copy(update={"methods": sorted(self._labels)})
            fits = train(due, splits, profiles, silent, journal)
            self._ending = self.enter_context(closing(fits))
        while label not in self._failed and len(self._ended[label]) < len(experiment.seeds):
            progress(f"{label} on the workers", len(self._ended[label]), len(experiment.seeds))
            if isinstance(found := next(self._ending), Failure):
                self._failed[found.label] = found
            else:
                self._ended[record_of(found).label][record_of(found).seed] = found
        return self._failed.get(label) or self._ended.pop(label)
