"""The result of `unskew.evaluate` for a saved model on another site's rows."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeAlias

from unskew.stats.curves import Point
from unskew.stats.decision_curve import NetBenefit
from unskew.stats.estimate import Estimate, Table, intervals
from unskew.stats.wording import quoted

ValidationOutcome: TypeAlias = Literal[
    "use", "recalibrate", "refit", "do not use", "convert", "cannot tell"
]

VERSIONS = {"as_is": "As it is", "recalibrated": "Recalibrated", "refitted": "Refitted here"}
"""The keys of `Validation.metrics`, with their headings."""


@dataclass(frozen=True, kw_only=True)
class Level:
    """Calibration in the large: the mean prediction against the mean outcome."""

    name: str
    """The label or, of several classes, the class."""
    predicted: float
    observed: Estimate
    ratio: Estimate | None
    """For a probability: observed over expected."""
    shift: Estimate
    """The observed less the predicted: in log odds or, for a number, in its standard deviations."""
    curve: list[Point]
    """The mean outcome in groups of cases with like predictions."""


@dataclass(frozen=True, kw_only=True)
class VariableShift:
    """One variable in training and here."""

    name: str
    observed_there: float
    observed_here: Estimate
    """The share of rows, or of a series' steps, that have a value."""
    mean_there: float | None
    mean_here: float | None
    """None for a category, a date, or under ten cases."""
    has_changed: bool
    """Whether it is clearly observed more or less often, by enough to matter."""


@dataclass(frozen=True, kw_only=True)
class SiteGaps:
    """How a site's gaps and values differ from training's."""

    values_there: float
    values_here: Estimate
    """The mean count of values that a case has."""
    variables: list[VariableShift]
    """Those whose share differs most come first."""
    absent: list[str]
    """The model's variables that the site lacks, or that `drop` names."""
    other_units: dict[str, str]
    """The variables that seem to be in other units or codes, each with the evidence."""
    cautions: list[str]


@dataclass(frozen=True, repr=False, kw_only=True)
class Validation:
    """Whether a model can be used at another site. It prints as its answer and a table.

    Examples:
        >>> model = unskew.fit(visits[:600], id="visit", label="died", method="logistic")
        >>> found = unskew.evaluate(model, visits[600:])
        >>> found.metrics["as_is"]["auc"].low > 0.5
        True
    """

    outcome: ValidationOutcome
    answer: list[str]
    """The outcome in words, and then its reason."""
    findings: dict[str, list[str]]
    """Sentences on `discrimination`, `calibration`, `decisions` and `gaps`."""
    warnings: list[str]
    rows: int
    cases: int
    """The independent units that the intervals resample."""
    metrics: Table
    """Of the model `as_is` and, by cross-validation here, `recalibrated` and `refitted`."""
    titles: dict[str, str]
    """Each metric's name in print."""
    at_home: dict[str, float]
    """The model's figures on its own validation rows. Empty if it stores none."""
    levels: list[Level]
    """One, or one for each class."""
    slope: Estimate | None
    """The calibration slope: 1 is right, and below 1 the predictions are too extreme."""
    decision_curves: dict[str, list[NetBenefit]]
    """For a label of two values: of the model `as_is`, and of any other that is advised."""
    helps_between: list[tuple[float, float]]
    """The ranges of risk thresholds in which the last of those beats treating all and none."""
    gaps: SiteGaps
    reads_file_as_is: bool
    """False if `predict` needs the model that `out` saves, which knows this site's columns."""
    refit_roles: dict[str, Any]
    """The roles with which `unskew.fit` learns the same variables from this site."""
    commands: list[str] = field(default_factory=list)
    """What to type next."""

    @property
    def is_share(self) -> bool:
        """Whether the predictions are probabilities."""
        return self.levels[0].ratio is not None

    def json(self) -> dict[str, Any]:
        """Return the result as `unskew evaluate --json` prints it."""
        return {
            "outcome": self.outcome,
            "answer": self.answer,
            "findings": self.findings,
            "warnings": self.warnings,
            "next": self.commands,
            "rows": self.rows,
            "cases": self.cases,
            "metrics": intervals(self.metrics),
            "at_home": self.at_home,
            "levels": [_plain(level) for level in self.levels],
            "slope": self.slope.interval() if self.slope else None,
            "decision_curves": {
                version: [_plain(point) for point in curve]
                for version, curve in self.decision_curves.items()
            },
            "helps_between": self.helps_between,
            "gaps": _plain(self.gaps),
        }

    def __repr__(self) -> str:
        rows = [["", *self.titles.values()]]
        for version, estimates in self.metrics.items():
            cells = (_quoted(estimates.get(name)) for name in self.titles)
            rows.append([VERSIONS[version], *cells])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        findings = [" ".join(sentences) for sentences in self.findings.values() if sentences]
        commands = [f"Next: {command}" for command in self.commands]
        paragraphs = [" ".join(self.answer)], [*findings, *self.warnings], table, commands
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def _quoted(estimate: Estimate | None) -> str:
    if estimate is None:
        return "-"
    return quoted(estimate)


def _plain(result: Any) -> dict[str, Any]:
    """Turn a dataclass into a dict, in which each estimate is only its value and its interval."""
    estimate_fields = Estimate.__dataclass_fields__.keys()

    def as_dict(items: list[tuple[str, Any]]) -> dict[str, Any]:
        fields = dict(items)
        if fields.keys() == estimate_fields:
            return Estimate(**fields).interval()
        return fields

    return asdict(result, dict_factory=as_dict)
