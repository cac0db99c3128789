"""Base class of tasks. A task splits, fits, scores and diagnoses one kind of data."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from unskew.config import Config
from unskew.core.audit import Audit
from unskew.core.data import Dataset, Training
from unskew.core.design import Design
from unskew.core.diagnostics import Diagnostics, M, Run, S
from unskew.core.method import Candidate, Method
from unskew.core.retrainable import AnyRetrainable
from unskew.core.search import Job
from unskew.core.split_config import SplitConfig
from unskew.errors import ConfigError, suggest
from unskew.results.site import SiteOptions
from unskew.results.validation import Validation
from unskew.stats.metrics import Metric

D = TypeVar("D", bound=Dataset)
T = TypeVar("T", bound=Training)
AnyCandidate: TypeAlias = Candidate[Any, Any]
AnyMethod: TypeAlias = Method[Any, Any]


@dataclass(frozen=True)
class Task(ABC, Generic[D, S, T, M]):
    """A learning problem. It is generic in its data set, split, training part and model."""

    name: str
    arises_when: str
    """Which data poses this task, as a clause for messages."""
    methods: Sequence[AnyMethod]
    default_comparison: Sequence[str]
    """The methods that `unskew compare` runs by default, if the data can serve them."""
    default_method: str = "auto"
    """The method that is fitted when none is named."""

    unit: ClassVar[str]
    """The independent unit that intervals resample, such as "users"."""
    profile_type: ClassVar[type[Config]]
    template: ClassVar[str]
    """The report's page, by its path in the package."""
    audit_options: ClassVar[tuple[str, ...]] = ()
    """The keywords that `audit` takes."""

    # Choosing methods

    def find(self, method: object) -> AnyMethod | None:
        """Return the method of this name, or None if the task has none."""
        return next((listed for listed in self.methods if listed.name == method), None)

    def method(self, name: object) -> AnyMethod:
        """Return the method of this name, or raise an error that lists the choices."""
        method = self.find(name)
        if method is None:
            raise ConfigError(f"There is no {self.name} method {name!r}. {self.choices(str(name))}")
        return method

    def choices(self, unknown: str = "") -> str:
        """List the methods for an error message, and suggest the one nearest to an unknown name."""
        plain = [name for name in self.names() if not name.endswith("-sn")]
        normalised = [name for name in self.names() if name.endswith("-sn")]
        if len(normalised) < 4:
            variants = f"With Sparsity Normalization: {', '.join(normalised)}."
        else:
            variants = "Most also take the suffix -sn."
        return f"{suggest(unknown.removesuffix('-sn'), plain)} {variants}"

    def names(self) -> list[str]:
        return [method.name for method in self.methods]

    def refusal(self, candidate: AnyCandidate, data: D | T) -> str | None:
        """Say why the candidate cannot learn from this data set or training part, if it cannot."""
        return None

    def check(self, candidate: AnyCandidate, data: D | T) -> None:
        """Raise the `refusal`, if there is one."""
        if refusal := self.refusal(candidate, data):
            raise ConfigError(refusal)

    def servable(self, names: Sequence[str], data: D) -> list[AnyMethod]:
        """Return those of the named methods that can learn from the data."""
        methods = filter(None, map(self.find, names))
        return [method for method in methods if not self.refusal(method.candidate({}), data)]

    def configure(self, method: AnyMethod, settings: Mapping[str, Any]) -> AnyCandidate:
        """Give a method a user's settings, or say which methods have one that `auto` lacks."""
        if method.learner is None:
            for key in settings:
                setting = key.partition(".")[0]
                if setting in method.settings.model_fields:
                    continue
                if names := self._methods_with(setting):
                    raise ConfigError(
                        f"{method.name} has no setting {setting!r}. These {self.name} methods "
                        f"have it: {', '.join(names)}. Choose one with --method."
                    )
        return method.candidate(settings)

    def _methods_with(self, setting: str) -> list[str]:
        """Name the methods that have a setting. A `-sn` twin of one of them is left out."""
        names = [method.name for method in self.methods if setting in method.settings.model_fields]
        twins = {f"{name}-sn" for name in names}
        return [name for name in names if name not in twins]

    def plan(self, data: D) -> dict[str, Any]:
        """Propose the `split`, `seeds` and `methods` of an experiment on a user's data."""
        return {"methods": [method.name for method in self.servable(self.default_comparison, data)]}

    # Splitting and fitting

    @abstractmethod
    def split(self, data: D, shares: SplitConfig, seed: int) -> S:
        """Divide a data set into training, validation and test rows."""

    @abstractmethod
    def hold_out(self, data: D, seed: int) -> T:
        """Hold out validation rows only, for a fit that tests nothing."""

    def retrainable(self) -> AnyRetrainable:
        """Return what retraining needs to know about this task's data."""
        raise ConfigError("Only a log, a table or a series can be retrained.")

    @abstractmethod
    def profile(self, training: T) -> Config:
        """Compute the constants that models take from the training rows, such as scales and K."""

    @abstractmethod
    def fit(self, candidate: AnyCandidate, training: T, profile: Any, job: Job) -> M:
        """Fit one candidate on a training part."""

    def fit_all(self, candidate: AnyCandidate, data: D, job: Job) -> M:
        """Fit on a whole data set, holding some rows out only while the settings are chosen."""
        self.check(candidate, data)
        training = self.hold_out(data, job.seed)
        return self.fit(candidate, training, self.profile(training), replace(job, refit=True))

    # Scoring

    @abstractmethod
    def held_out(self, split: S) -> pd.DataFrame:
        """Return a row for each validation and test case.

        The columns are `part`, `target`, `unit` (an id) and `key`, which is the same for a case
        in every split. `also_logged` may mark the test cases that a model can remember.
        """

    @abstractmethod
    def scores(self, model: M, split: S, held_out: pd.DataFrame) -> np.ndarray:
        """Score the held-out cases, in their order."""

    def details(
        self, model: M, split: S, held_out: pd.DataFrame, design: Design
    ) -> dict[str, np.ndarray]:
        """Return any further columns that metrics read, in the order of `held_out`."""
        return {}

    @abstractmethod
    def metrics(self, design: Design) -> dict[str, Metric]:
        """Return, by name, every metric that a data set of this task may have."""

    def available_metrics(self, design: Design, split: S) -> list[Metric]:
        """Return the metrics of this data set. By default, the verdict is about the first."""
        return list(self.metrics(design).values())

    def ranks_only(self, candidate: AnyCandidate, split: S) -> bool:
        """Whether the candidate's scores only order the cases, and do not estimate the target."""
        return False

    def is_biased(self, split: S) -> bool:
        """Whether the test rows share the bias that the methods are meant to correct."""
        return False

    # Diagnosing

    def diagnose(self, run: Run[S, M]) -> Diagnostics:
        """Audit each model that reads rows with gaps, and add the task's own findings."""
        audits = {label: self.audit_split(model, run.split) for label, model in run.models.items()}
        audited = {label: audit for label, audit in audits.items() if audit}
        return replace(self.findings(run), audits=audited)

    def findings(self, run: Run[S, M]) -> Diagnostics:
        """Return the diagnostics that are particular to this task."""
        return Diagnostics()

    @abstractmethod
    def audit_split(self, model: M, split: S) -> Audit | None:
        """Run the sparsity audit on a split's rows, if the model and the rows allow one."""

    @abstractmethod
    def audit(self, model: M, rows: Any, seed: int, **options: Any) -> Audit:
        """Run the sparsity audit on a user's rows, in the form that the model was trained on."""

    def validate(
        self, model: M, rows: Any, outcomes: Any, options: SiteOptions, job: Job
    ) -> tuple[Validation, M]:
        """Validate a model on another site's rows, and return it as adapted to that site."""
        raise ConfigError(
            f"Only a model of a table or a series is validated on a file, and this is a "
            f"{self.name} model. Write its scores with `predict` or its lists with `recommend`, "
            "and evaluate those."
        )


AnyTask: TypeAlias = Task[Any, Any, Any, Any]
