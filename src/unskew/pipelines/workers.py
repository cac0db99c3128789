"""Share one Dask cluster among the training nodes of an experiment with `jobs` or `cluster`."""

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


class SharedWorkers(ExitStack):
    """Starts every method's fits at the first request, and hands them out a method at a time."""

    def __init__(self, labels: Sequence[str]) -> None:
        super().__init__()
        self._labels = labels
        self._outcomes: Iterator[Model | Failure] | None = None
        self._models: defaultdict[str, dict[int, Model]] = defaultdict(dict)
        self._failures: dict[str, Failure] = {}

    def models(
        self,
        label: str,
        experiment: Experiment,
        splits: Mapping[int, Any],
        profiles: Mapping[int, Config],
        progress: Progress,
        journal: Path,
    ) -> dict[int, Model] | Failure:
        """Wait for one method, and return its models by seed, or its failure."""
        if self._outcomes is None:
            from unskew.ops.cluster import train  # Dask is slow to import

            pending = experiment.model_copy(update={"methods": sorted(self._labels)})
            outcomes = train(pending, splits, profiles, silent, journal)
            self._outcomes = self.enter_context(closing(outcomes))

        while label not in self._failures and len(self._models[label]) < len(experiment.seeds):
            progress(f"{label} on the workers", len(self._models[label]), len(experiment.seeds))
            outcome = next(self._outcomes)
            if isinstance(outcome, Failure):
                self._failures[outcome.label] = outcome
            else:
                record = record_of(outcome)
                self._models[record.label][record.seed] = outcome

        if label in self._failures:
            return self._failures[label]
        return self._models.pop(label)
