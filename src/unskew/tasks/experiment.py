"""An experiment file, validated."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from unskew.config import Config
from unskew.data.observations import Kind, Observations
from unskew.data.profile import Profile
from unskew.data.splits import Shares, Split
from unskew.data.threshold import Threshold
from unskew.errors import ConfigError, suggest
from unskew.models.fitting import check_access, fit_arm
from unskew.models.method import Arm
from unskew.models.model import Model
from unskew.progress import Progress, prefixed
from unskew.readers.fetch import published
from unskew.readers.source import Source
from unskew.stats.metrics import Metric, WithoutPositives, metrics_of
from unskew.tasks.sweep import Sweep
from unskew.tasks.task import TASKS
from unskew.training.hardware import resolve_device
from unskew.training.tuning import Tuning

_ALL = "all"

# Kedro's --params cannot carry commas, so each list also has a spelling without them.
_Label = Annotated[str, Field(pattern=r"^\w[\w-]*$")]
_Names = Annotated[list[_Label], BeforeValidator(lambda v: v.split() if isinstance(v, str) else v)]
_Seeds = Annotated[
    list[NonNegativeInt], BeforeValidator(lambda v: list(range(v)) if isinstance(v, int) else v)
]


class Experiment(Config):
    name: str
    source: Source
    task: Literal["debiasing", "rating"]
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

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        try:
            arms = [self._arm(label) for label in (*self.methods, *self.settings) if label != _ALL]
            known = {key for arm in arms for key in arm.method.settings.model_fields}
            for key in self.settings.get(_ALL, {}).keys() - known:
                raise ConfigError(
                    f"no method has the setting {key!r}. {suggest(key, sorted(known))}"
                )
            if self.source.published:
                published(self.source.published)
            if self.source.positive:
                Threshold.parse(self.source.positive)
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
    def arms(self) -> list[Arm]:
        return [self._arm(label) for label in self.methods]

    @property
    def ranking_convention(self) -> WithoutPositives:
        return self.without_positives or ("one" if self.split.protocol == "B" else "skip")

    @property
    def metrics(self) -> dict[str, Metric]:
        return metrics_of(self.task, self.cutoffs, self.ranking_convention)

    def verdict_metric(self, kind: Kind) -> Metric:
        usual = "user_auc" if kind is Kind.POSITIVES else TASKS[self.task].metric
        return self.metrics[self.metric or usual]

    def accept(self, data: Observations) -> Observations:
        """Refuse data that is for another task."""
        if data.task != self.task:
            raise ConfigError(
                f"Experiment {self.name}: the task is {self.task}, which is for when "
                f"{TASKS[self.task].arises_when}. Change task or source.positive."
            )
        return data

    def train(
        self,
        splits: Mapping[int, Split],
        profiles: Mapping[int, Profile],
        progress: Progress,
        journal: Path | None = None,
    ) -> Iterator[Model]:
        """Every method on every seed's split."""
        device, arms = resolve_device(self.device), self.arms
        tuning = Tuning(self.trials, journal) if self.trials else None
        for arm in arms:
            check_access(arm, has_random=splits[self.seeds[0]].training.random is not None)
        jobs = [(seed, arm) for seed in self.seeds for arm in arms]
        for done, (seed, arm) in enumerate(jobs, 1):
            watch = prefixed(progress, f"[{done}/{len(jobs)}] {arm.label}, seed {seed}")
            training, profile = splits[seed].training, profiles[seed]
            yield fit_arm(
                arm, training, profile, seed=seed, device=device, tuning=tuning, progress=watch
            )

    def _arm(self, label: str) -> Arm:
        given = dict(self.settings.get(label, {}))
        method = TASKS[self.task].method(str(given.pop("method", label)))
        common = self.settings.get(_ALL, {}).items()
        return method.arm(
            {k: v for k, v in common if k in method.settings.model_fields} | given, label
        )
