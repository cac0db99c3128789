"""Experiment: the validated content of an experiment file, which also trains its methods."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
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
from unskew.training.tuning import Tuning

_ALL = "all"
"""The entry of `settings` that applies to every method."""


class Retraining(Config):
    """The `retrain` section of an experiment file."""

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
    """An experiment file: where the data comes from, what is trained, and how it is run."""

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
            self._check_settings()
            self.source.check()
            if self.retrain.method:
                self.candidate(self.retrain.method)
        except ConfigError as error:
            # Pydantic collects only ValueErrors into its report.
            raise ValueError(error.message) from None

        for key, values in (("methods", self.methods), ("seeds", self.seeds)):
            if len(set(values)) < len(values):
                raise ValueError(f"{key} lists an entry twice. Remove one.")
        if self.metric and self.metric not in self.metrics:
            choices = suggest(self.metric, self.metrics)
            raise ValueError(f"there is no metric {self.metric!r}. {choices}")
        return self

    def _check_settings(self) -> None:
        """Validate each method's settings, and refuse a shared one that no method has."""
        labels = [label for label in (*self.methods, *self.settings) if label != _ALL]
        methods = [self.candidate(label).method for label in labels]
        known = {key for method in methods for key in method.settings.model_fields}
        for key in self.settings.get(_ALL, {}):
            if key not in known:
                raise ConfigError(
                    f"no method has the setting {key!r}. {suggest(key, sorted(known))}"
                )

    @property
    def task_definition(self) -> AnyTask:
        """The Task that `task` names."""
        return TASKS[self.task]

    @property
    def on_dask(self) -> bool:
        return self.jobs > 1 or self.cluster is not None

    @property
    def split_config(self) -> SplitConfig:
        """The `split` section, with `stable` filled in: by default, a user's own files are."""
        if self.split.stable is None:
            return self.split.updated({"stable": bool(self.source.paths)})
        return self.split

    @property
    def metrics(self) -> dict[str, Metric]:
        return self.task_definition.metrics(self)

    def verdict_metric(
        self, split: Split, candidates: Sequence[AnyCandidate] | None = None
    ) -> Metric:
        """Return the metric that was named, or else the task's first that suits the candidates."""
        task = self.task_definition
        candidates = candidates or self.candidates
        available = {metric.name: metric for metric in task.available_metrics(self, split)}
        n_estimating = sum(not task.ranks_only(candidate, split) for candidate in candidates)

        if self.metric is None:
            # A loss can compare only methods that estimate the label, and it takes two of them.
            can_use_loss = n_estimating >= min(2, len(candidates))
            return next(m for m in available.values() if can_use_loss or not m.needs_probabilities)

        if self.metric not in available:
            choices = suggest(self.metric, available)
            raise ConfigError(f"These rows cannot tell methods apart by {self.metric}. {choices}")
        metric = available[self.metric]
        if metric.needs_probabilities and n_estimating == 0:
            raise ConfigError(
                f"{self.metric} is for probabilities, and these methods' scores only rank. "
                "Leave out the metric, or add a method that estimates the label."
            )
        return metric

    def accept(self, data: Dataset) -> Dataset:
        """Return the data, unless it poses another task."""
        if data.task != self.task:
            raise ConfigError(
                f"Experiment {self.name}: the task is {self.task}, which is for when "
                f"{self.task_definition.arises_when}. "
                f"Change task to {data.task}, or change the source."
            )
        return data

    def train(
        self,
        splits: Mapping[int, Split],
        profiles: Mapping[int, Config],
        progress: Progress,
        journal: Path | None = None,
    ) -> Iterator[Model]:
        """Train every method on every seed's split."""
        self.check(splits)
        for seed, label in product(self.seeds, self.methods):
            yield self.fit(label, seed, splits[seed].training, profiles[seed], progress, journal)

    def check(self, splits: Mapping[int, Split]) -> None:
        """Refuse splits that lack a seed, or that cannot serve the metric and every method."""
        for seed in self.seeds:
            if seed not in splits:
                raise DataError(
                    f"There is no split for seed {seed}. Run the whole experiment again."
                )

        first_split = splits[self.seeds[0]]
        self.verdict_metric(first_split)
        for candidate in self.candidates:
            self.task_definition.check(candidate, first_split.training)

    def fit(
        self,
        label: str,
        seed: int,
        training: Training,
        profile: Config,
        progress: Progress,
        journal: Path | None,
    ) -> Model:
        """Fit one method on one split's training part."""
        tuning = Tuning(self.trials, journal) if self.trials else None
        job = replace(Job.on(self.device, seed), tuning=tuning, progress=progress)
        return self.task_definition.fit(self.candidate(label), training, profile, job)

    def fit_all(self, label: str, data: Dataset, progress: Progress) -> Model:
        """Fit a method on all rows as `unskew fit` would, with this experiment's settings."""
        job = Job.final(self.seeds[0], self.device, progress, self.trials)
        return self.task_definition.fit_all(self.candidate(label), data, job)

    @property
    def local_device(self) -> str:
        if self.cluster and self.device == "cuda":
            return "auto"  # it names the workers' GPUs, and this machine may have none
        return self.device

    def candidate(self, label: str) -> Candidate[Any, Any]:
        settings = dict(self.settings.get(label, {}))
        method = method_of(self.task_definition, str(settings.pop("method", label)))
        shared = {
            key: value
            for key, value in self.settings.get(_ALL, {}).items()
            if key in method.settings.model_fields
        }
        return method.candidate(shared | settings, label)
