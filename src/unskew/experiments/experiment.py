"""An experiment file, validated."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from unskew.config import Config
from unskew.core.data import Dataset, Split, Training
from unskew.core.design import Design, Label
from unskew.core.method import Candidate
from unskew.core.model import Model
from unskew.core.search import Job
from unskew.core.split_config import SplitConfig
from unskew.core.task import AnyCandidate, AnyTask
from unskew.errors import ConfigError, DataError, suggest
from unskew.experiments.sweep import Sweep
from unskew.kinds.source import DataSource
from unskew.kinds.tasks import TASKS, method_of
from unskew.progress import Progress
from unskew.stats.metrics import Metric
from unskew.training.hardware import resolve_device
from unskew.training.tuning import Tuning

_ALL = "all"


class Retraining(Config):
    method: Label | None = None
    """What `unskew retrain` trains. By default `auto` if it is a method, or else the last."""
    gate: float = Field(0.1, gt=0, lt=1)
    """The share of rows that judges a changed method, and the most that judges a fresher fit."""
    margin: float = Field(0.01, ge=0)
    """The loss that counts as harm, as a share of the champion's figure."""
    keep: int | None = Field(None, ge=2)
    """How many of the latest champions stay on disk. By default, all."""
    lift: bool = False
    """Whether the gate judges by what each model's lists would earn, in place of the metric."""


class Experiment(Design):
    name: str
    """The file's name, which is also its one top-level key. Do not give it again."""
    source: DataSource
    """Where the rows come from."""
    task: Literal["debiasing", "rating", "table", "series", "counts", "density"]
    """What the source must be for. `unskew check` names a file's task."""
    settings: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """By method, and under `all` for every method that has them.

    With the key `method`, an entry makes its name a variant of that method.
    """
    trials: PositiveInt | None = None
    """Tune each method and seed by this many Optuna trials, which `data/tuning` keeps for reuse."""
    sweep: Sweep | None = None
    """Run an experiment for each of the `values` of a `key`, and sum them up."""
    jobs: PositiveInt = 1
    """Train in this many local processes."""
    cluster: str | None = None
    """Or train on the Dask scheduler at this address."""
    refit: bool = False
    """Whether the run ends by fitting the verdict's choice on all rows."""
    retrain: Retraining = Retraining()
    """How `unskew retrain` chooses a champion."""

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        try:
            candidates = [
                self.candidate(label) for label in (*self.methods, *self.settings) if label != _ALL
            ]
            known = {
                key for candidate in candidates for key in candidate.method.settings.model_fields
            }
            for key in self.settings.get(_ALL, {}).keys() - known:
                raise ConfigError(
                    f"no method has the setting {key!r}. {suggest(key, sorted(known))}"
                )
            self.source.check()
            if self.retrain.method:
                self.candidate(self.retrain.method)
        except ConfigError as error:
            raise ValueError(error.message) from None
        for key, values in (("methods", self.methods), ("seeds", self.seeds)):
            if len(set(values)) < len(values):
                raise ValueError(f"{key} lists an entry twice. Remove one.")
        if self.metric and self.metric not in self.metrics:
            choices = suggest(self.metric, self.metrics)
            raise ValueError(f"there is no metric {self.metric!r}. {choices}")
        return self

    @property
    def its_task(self) -> AnyTask:
        return TASKS[self.task]

    @property
    def on_dask(self) -> bool:
        return self.jobs > 1 or self.cluster is not None

    @property
    def shares(self) -> SplitConfig:
        undecided = self.split.stable is None
        return self.split.updated({"stable": bool(self.source.paths)}) if undecided else self.split

    @property
    def metrics(self) -> dict[str, Metric]:
        return self.its_task.metrics(self)

    def verdict_metric(
        self, split: Split, candidates: Sequence[AnyCandidate] | None = None
    ) -> Metric:
        """The experiment's own, or else the task's first that can compare these candidates."""
        task = self.its_task
        candidates = candidates or self.candidates
        usual = {metric.name: metric for metric in task.usual_metrics(self, split)}
        estimators = [c for c in candidates if not task.ranks_only(c, split)]
        if self.metric is None:
            losses_compare = len(estimators) >= min(2, len(candidates))
            return next(m for m in usual.values() if losses_compare or not m.needs_probabilities)
        if self.metric not in usual:
            choices = suggest(self.metric, usual)
            raise ConfigError(f"These rows cannot tell methods apart by {self.metric}. {choices}")
        if usual[self.metric].needs_probabilities and not estimators:
            raise ConfigError(
                f"{self.metric} is for probabilities, and these methods' scores only rank. "
                "Leave out the metric, or add a method that estimates the label."
            )
        return usual[self.metric]

    def accept(self, data: Dataset) -> Dataset:
        """Refuse data that is for another task."""
        if data.task != self.task:
            raise ConfigError(
                f"Experiment {self.name}: the task is {self.task}, which is for when "
                f"{self.its_task.arises_when}. Change task to {data.task}, or change the source."
            )
        return data

    def train(
        self,
        splits: Mapping[int, Split],
        profiles: Mapping[int, Config],
        progress: Progress,
        journal: Path | None = None,
    ) -> Iterator[Model]:
        """Every method on every seed's split."""
        self.check(splits)
        for seed, label in product(self.seeds, self.methods):
            yield self.fit(label, seed, splits[seed].training, profiles[seed], progress, journal)

    def check(self, splits: Mapping[int, Split]) -> None:
        """Refuse splits that lack a seed, or that cannot serve the metric and every method."""
        for seed in set(self.seeds) - splits.keys():
            raise DataError(f"There is no split for seed {seed}. Run the whole experiment again.")
        self.verdict_metric(splits[self.seeds[0]])
        for candidate in self.candidates:
            self.its_task.check(candidate, splits[self.seeds[0]].training)

    def fit(
        self,
        label: str,
        seed: int,
        training: Training,
        profile: Config,
        progress: Progress,
        journal: Path | None,
    ) -> Model:
        tuning = Tuning(self.trials, journal) if self.trials else None
        job = Job(seed, resolve_device(self.device), tuning=tuning, progress=progress)
        return self.its_task.fit(self.candidate(label), training, profile, job)

    def fit_all(self, label: str, data: Dataset, progress: Progress) -> Model:
        """As `unskew fit` would, with this experiment's settings."""
        job = Job.final(self.seeds[0], self.device, progress, self.trials)
        return self.its_task.fit_all(self.candidate(label), data, job)

    def candidate(self, label: str) -> Candidate[Any, Any]:
        given = dict(self.settings.get(label, {}))
        method = method_of(self.its_task, str(given.pop("method", label)))
        common = self.settings.get(_ALL, {}).items()
        return method.candidate(
            {k: v for k, v in common if k in method.settings.model_fields} | given, label
        )
