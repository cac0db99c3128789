"""An experiment file, validated."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, model_validator

from unskew.config import Config
from unskew.data.interactions import Observations
from unskew.data.profile import Profile
from unskew.data.splits import Shares, Split
from unskew.data.threshold import Threshold
from unskew.errors import ConfigError, suggest
from unskew.models.fitting import check_access, fit_method
from unskew.models.method import Method
from unskew.models.model import Model
from unskew.progress import Progress, prefixed
from unskew.readers.fetch import published
from unskew.readers.source import Source
from unskew.stats.metrics import METRICS
from unskew.tasks.task import TASKS
from unskew.training.hardware import resolve_device
from unskew.training.loop import Schedule

# Kedro's --params cannot carry commas, so each list also has a spelling without them.
_Names = Annotated[list[str], BeforeValidator(lambda v: v.split() if isinstance(v, str) else v)]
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
    metric: str | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        try:
            for name in (*self.methods, *self.settings):
                TASKS[self.task].method(name).configure(self.settings.get(name, {}))
            if self.source.published:
                published(self.source.published)
            if self.source.positive:
                Threshold.parse(self.source.positive)
        except ConfigError as error:
            raise ValueError(str(error)) from None
        for key, values in (("methods", self.methods), ("seeds", self.seeds)):
            if len(set(values)) < len(values):
                raise ValueError(f"{key} lists an entry twice. Remove one.")
        metrics = [name for name, metric in METRICS.items() if self.task in metric.tasks]
        if self.metric and self.metric not in metrics:
            raise ValueError(f"there is no metric {self.metric!r}. {suggest(self.metric, metrics)}")
        return self

    @property
    def verdict_metric(self) -> str:
        return self.metric or TASKS[self.task].metric

    def configured(self) -> Iterator[tuple[Method, Schedule]]:
        for method in map(TASKS[self.task].method, self.methods):
            yield method, method.configure(self.settings.get(method.name, {}))

    def accept(self, data: Observations) -> Observations:
        """Refuse data that is for another task."""
        if data.task != self.task:
            raise ConfigError(
                f"Experiment {self.name}: the task is {self.task}, which is for when "
                f"{TASKS[self.task].arises_when}. Change task or source.positive."
            )
        return data

    def train(
        self, splits: Mapping[int, Split], profiles: Mapping[int, Profile], progress: Progress
    ) -> Iterator[Model]:
        """Every method on every seed's split."""
        device = resolve_device(self.device)
        for method, _ in self.configured():
            check_access(method, has_random=splits[self.seeds[0]].training.random is not None)
        jobs = [(seed, *pair) for seed in self.seeds for pair in self.configured()]
        for done, (seed, method, settings) in enumerate(jobs, 1):
            watch = prefixed(progress, f"[{done}/{len(jobs)}] {method.name}, seed {seed}")
            training, profile = splits[seed].training, profiles[seed]
            yield fit_method(
                method, settings, training, profile, seed=seed, device=device, progress=watch
            )
