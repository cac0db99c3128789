"""An experiment file, validated."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from unskew.config import Config
from unskew.data.shares import Shares
from unskew.errors import ConfigError, suggest
from unskew.models.method import Arm
from unskew.models.model import Model
from unskew.models.searching import Job
from unskew.progress import Progress, prefixed
from unskew.readers.source import Source
from unskew.stats.metrics import Metric, WithoutPositives
from unskew.tasks.known import TASKS, check_servable, method_of
from unskew.tasks.sweep import Sweep
from unskew.tasks.task import Task
from unskew.training.hardware import resolve_device
from unskew.training.tuning import Tuning

_ALL = "all"

# Kedro's --params cannot carry commas, so each list also has a spelling without them.
_Label = Annotated[str, Field(pattern=r"^\w[\w-]*$")]
_Names = Annotated[list[_Label], BeforeValidator(lambda v: v.split() if isinstance(v, str) else v)]
_Seeds = Annotated[
    list[NonNegativeInt], BeforeValidator(lambda v: list(range(v)) if isinstance(v, int) else v)
]


class Retraining(Config):
    method: _Label | None = None
    gate: float = Field(0.1, gt=0, lt=1)
    """The share of rows on which champion and challenger are compared."""
    margin: float = Field(0.01, ge=0)
    """The loss to rule out, as a share of the champion's figure."""


class Experiment(Config):
    name: str
    source: Source
    task: Literal["debiasing", "rating", "table", "series", "counts", "density"]
    split: Shares
    seeds: _Seeds = Field(min_length=1)
    methods: _Names = Field(min_length=1)
    settings: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """By method, and under `all` for every method that has them.

    With the key `method`, an entry makes its name a variant of that method.
    """
    trials: PositiveInt | None = None
    metric: str | None = None
    cutoffs: list[PositiveInt] = Field([5], min_length=1)
    without_positives: WithoutPositives | None = None
    sweep: Sweep | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    jobs: PositiveInt = 1
    cluster: str | None = None
    retrain: Retraining = Retraining()

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        try:
            arms = [self.arm(label) for label in (*self.methods, *self.settings) if label != _ALL]
            known = {key for arm in arms for key in arm.method.settings.model_fields}
            for key in self.settings.get(_ALL, {}).keys() - known:
                raise ConfigError(
                    f"no method has the setting {key!r}. {suggest(key, sorted(known))}"
                )
            self.source.check()
            if self.retrain.method:
                self.arm(self.retrain.method)
        except ConfigError as error:
            raise ValueError(str(error)) from None
        for key, values in (("methods", self.methods), ("seeds", self.seeds)):
            if len(set(values)) < len(values):
                raise ValueError(f"{key} lists an entry twice. Remove one.")
        if self.metric and self.metric not in self.metrics:
            choices = suggest(self.metric, self.metrics)
            raise ValueError(f"there is no metric {self.metric!r}. {choices}")
        return self

    @property
    def its_task(self) -> Task:
        return TASKS[self.task]

    @property
    def shares(self) -> Shares:
        undecided = self.split.stable is None
        return (
            self.split.updated({"stable": bool(self.source.own_files)}) if undecided else self.split
        )

    @property
    def arms(self) -> list[Arm]:
        return [self.arm(label) for label in self.methods]

    @property
    def ranking_convention(self) -> WithoutPositives:
        return self.without_positives or ("one" if self.split.protocol == "B" else "skip")

    @property
    def metrics(self) -> dict[str, Metric]:
        return self.its_task.metrics(self)

    def verdict_metric(self, split: Any) -> Metric:
        usual = {metric.name: metric for metric in self.its_task.usual_metrics(self, split)}
        if self.metric and self.metric not in usual:
            raise ConfigError(f"This label has no {self.metric}. {suggest(self.metric, usual)}")
        return usual[self.metric or next(iter(usual))]

    def accept(self, data: Any) -> Any:
        """Refuse data that is for another task."""
        if data.task != self.task:
            raise ConfigError(
                f"Experiment {self.name}: the task is {self.task}, which is for when "
                f"{self.its_task.arises_when}. Change task to {data.task}, or change the source."
            )
        return data

    def train(
        self,
        splits: Mapping[int, Any],
        profiles: Mapping[int, Config],
        progress: Progress,
        journal: Path | None = None,
    ) -> Iterator[Model]:
        """Every method on every seed's split."""
        fits = self.fits(splits)
        for done, (label, seed) in enumerate(fits, 1):
            watch = prefixed(progress, f"[{done}/{len(fits)}] {label}, seed {seed}")
            yield self.fit(label, seed, splits[seed].training, profiles[seed], watch, journal)

    def fits(self, splits: Mapping[int, Any]) -> list[tuple[str, int]]:
        """Each method and seed, once it is sure that the data can serve them all."""
        for arm in self.arms:
            check_servable(self.its_task, arm, splits[self.seeds[0]].training)
        return [(label, seed) for seed in self.seeds for label in self.methods]

    def fit(
        self,
        label: str,
        seed: int,
        training: Any,
        profile: Config,
        progress: Progress,
        journal: Path | None,
    ) -> Model:
        tuning = Tuning(self.trials, journal) if self.trials else None
        job = Job(seed, resolve_device(self.device), tuning=tuning, progress=progress)
        return self.its_task.fit(self.arm(label), training, profile, job)

    def arm(self, label: str) -> Arm:
        given = dict(self.settings.get(label, {}))
        method = method_of(self.its_task, str(given.pop("method", label)))
        common = self.settings.get(_ALL, {}).items()
        return method.arm(
            {k: v for k, v in common if k in method.settings.model_fields} | given, label
        )
