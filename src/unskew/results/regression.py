"""The result of `unskew.estimate`: a regression whose intervals allow for a table's gaps."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

import pandas as pd

from unskew.results.coefficient import Coefficient, format_p
from unskew.results.imputed import DrawnColumn
from unskew.results.population import Population
from unskew.stats.estimate import Estimate

_RATIOS = {"logistic": "Odds ratio", "poisson": "Rate ratio", "cox": "Hazard ratio"}
_MEANS = {"linear": "Mean", "logistic": "Risk", "poisson": "Mean count"}


@dataclass(frozen=True, kw_only=True)
class JointTest:
    """The F test that all coefficients of a term, such as a category or a spline, are zero."""

    statistic: float
    df1: int
    df2: float | None
    """None for a chi-squared test, whose statistic is `df1` times this one."""
    p: float


@dataclass(frozen=True, kw_only=True)
class Effects:
    """The marginal means of one column's levels, on the outcome's scale."""

    column: str
    means: dict[str, Coefficient]
    """By level, such as `drug`, or with repeated visits `drug at week=8`."""
    differences: dict[str, Coefficient]
    """From the reference level, such as `drug - placebo`. Of risks, if the model is logistic."""

    @property
    def table(self) -> pd.DataFrame:
        """A row for each mean, and then for each difference."""
        return pd.DataFrame.from_dict(_summaries(self.means | self.differences), "index")

    @property
    def summary(self) -> dict[str, Any]:
        """The means as `--json` prints them."""
        return {
            "column": self.column,
            "means": _summaries(self.means),
            "differences": _summaries(self.differences),
        }


@dataclass(frozen=True)
class Scenario:
    """The watched term, under one assumption about the missing values."""

    shifts: list[float]
    differences: list[float]
    """For each shifted column, the mean of its imputed values less that of its observed ones."""
    estimate: Coefficient
    planned: bool
    """False if it was tried only in the search for the tipping point."""


@dataclass(frozen=True)
class Tipping:
    """How far the missing values of one or two columns must move to change a conclusion."""

    term: str
    columns: list[str]
    units: list[str]
    """What each column's shift is measured in."""
    scenarios: list[Scenario]
    """In order of their shifts. For two columns they form a grid."""
    shifts: list[float] | None
    """The smallest that change the conclusion, one for each column. None if none tried does."""
    sentence: str
    warnings: list[str]

    @property
    def unshifted(self) -> Coefficient:
        """The term's estimate if the values are missing at random."""
        return next(scenario.estimate for scenario in self.scenarios if not any(scenario.shifts))

    @property
    def summary(self) -> dict[str, Any]:
        """The analysis as `--json` prints it."""
        scenarios = [
            {"shifts": s.shifts, "differences": s.differences} | s.estimate.interval()
            for s in self.scenarios
        ]
        return {
            "term": self.term,
            "columns": self.columns,
            "shifts": self.shifts,
            "sentence": self.sentence,
            "scenarios": scenarios,
        }


def interval_margin(estimate: Estimate, side: int) -> float:
    """Return how far an interval is from leaving a `Coefficient.side`: negative once it has."""
    if side > 0:
        return estimate.low
    if side < 0:
        return -estimate.high
    return min(-estimate.low, estimate.high)


@dataclass(frozen=True, repr=False, kw_only=True)
class Regression:
    """The result of `unskew.estimate`. It prints as a table."""

    formula: str
    family: str
    outcome: str
    """The outcome's name. If it has two values, this includes the one that counts as 1."""
    rows: int
    complete_rows: int
    """How many rows have every column of the formula."""
    draws: int
    """The number of imputations, or 0 if nothing was imputed."""
    terms: dict[str, Coefficient]
    """The coefficients, by name. For all but a linear model, they are logarithms of ratios."""
    covariance_rows: list[list[float]]
    """`covariance` as plain numbers, since an experiment stores a regression as JSON."""
    tests: dict[str, JointTest]
    """For each term of several coefficients, the test that all are zero (D1)."""
    complete_cases: dict[str, Coefficient]
    """The same model on the complete rows alone. Empty if those cannot carry it."""
    method: list[str]
    """How it was done and what it assumes, in sentences for a paper."""
    warnings: list[str] = field(default_factory=list)
    drawn: list[DrawnColumn] = field(default_factory=list)
    """The imputations of the formula's columns that have gaps, and of any shifted ones."""
    references: dict[str, str] = field(default_factory=dict)
    """By category, the level that its terms are set against."""
    effects: Effects | None = None
    """The marginal means that `effect` asked for."""
    tipping: Tipping | None = None
    selection: dict[str, Coefficient] = field(default_factory=dict)
    """Of a Heckman model: the probit for the outcome's being observed."""
    population: Population | None = None
    """With `population` or `random`: the weights' balance, the mean, and the bias in each term."""

    @property
    def title(self) -> str:
        title = f"{self.family.capitalize()} regression of {self.outcome}"
        if self.population is None:
            return f"{title}, on {self.rows:,} rows"
        if not self.population.terms:
            title = self.population.mean_name
        return f"{title} in the population, from {self.rows:,} rows"

    @property
    def has_terms(self) -> bool:
        """False for a population's mean, which needs no table of coefficients."""
        return self.population is None or bool(self.population.terms)

    @property
    def covariance(self) -> pd.DataFrame:
        """The coefficients' pooled covariance. Its diagonal has their squared standard errors."""
        return pd.DataFrame(self.covariance_rows, list(self.terms), list(self.terms))

    @property
    def ratio(self) -> str | None:
        """What the exponential of a term is called."""
        return _RATIOS.get(self.family)

    @property
    def findings(self) -> list[str]:
        """Which intervals exclude zero, and where the complete cases would say otherwise."""
        terms = _without_intercept(self.terms)
        is_ratio = bool(self.ratio)
        significant = [
            f"{name}, {term.quoted(is_ratio)}" for name, term in terms.items() if term.side
        ]
        claim = "The 95% interval excludes zero"
        if self.ratio:
            claim = f"The 95% interval of the {self.ratio.lower()} excludes 1"
        sentences = [f"{claim} for: {'; '.join(significant) or 'no term'}.", *self.legend]

        disputed = [
            name
            for name, term in terms.items()
            if name in self.complete_cases and self.complete_cases[name].side != term.side
        ]
        if disputed:
            sentences.append(
                f"Complete cases alone would conclude otherwise for {', '.join(disputed)}."
            )
        return sentences

    @property
    def legend(self) -> list[str]:
        """A sentence that names the reference levels, if there are any."""
        if not self.references:
            return []
        levels = "; ".join(f"{level} for {name}" for name, level in self.references.items())
        return [f"The reference is {levels}."]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each term, with the complete-case result beside it."""
        pooled = pd.DataFrame([term.summary for term in self.terms.values()], list(self.terms))
        intervals = {name: term.interval() for name, term in self.complete_cases.items()}
        complete = pd.DataFrame.from_dict(intervals, "index").add_prefix("complete_case_")
        return pooled.join(complete).rename_axis("term")

    @property
    def summary(self) -> dict[str, Any]:
        """The result as `unskew estimate --json` prints it."""
        return {
            "terms": _summaries(self.terms),
            "complete_cases": _summaries(self.complete_cases),
            "covariance": self.covariance.to_dict(),
            "tests": {name: asdict(test) for name, test in self.tests.items()},
            "effects": self.effects.summary if self.effects else None,
            "references": self.references,
            "selection": _summaries(self.selection),
            "formula": self.formula,
            "family": self.family,
            "outcome": self.outcome,
            "rows": self.rows,
            "complete_rows": self.complete_rows,
            "draws": self.draws,
            "method": self.method,
            "warnings": self.warnings,
            "imputed": {column.name: column.summary for column in self.drawn},
            "tipping": self.tipping.summary if self.tipping else None,
            "population": self.population.summary if self.population else None,
        }

    @property
    def printed(self) -> pd.DataFrame:
        """The table with headings in words, and rounded figures as text."""
        columns = {"Estimate (95% interval)": _quoted(self.terms, ratio=False)}
        if self.ratio:
            columns[self.ratio] = _quoted(self.terms, ratio=True)
        columns["p"] = {name: format_p(term.p) for name, term in self.terms.items()}
        if self.draws:
            columns["Missing information"] = {
                name: f"{term.missing_information:.0%}" for name, term in self.terms.items()
            }

        complete = _quoted(self.complete_cases, ratio=bool(self.ratio))
        if self.complete_rows < self.rows and complete:
            columns[f"Complete cases: {(self.ratio or 'estimate').lower()}"] = complete
        return pd.DataFrame(columns, list(self.terms)).fillna("-")

    @property
    def printed_tests(self) -> pd.DataFrame:
        """The joint tests, as `printed` gives the terms."""
        rows = {
            name: [
                f"{test.statistic:.2f}",
                f"{test.df1} and {test.df2 or math.inf:.1f}",
                format_p(test.p),
            ]
            for name, test in self.tests.items()
        }
        columns = ["Joint test: F", "Degrees of freedom", "p"]
        return pd.DataFrame.from_dict(rows, "index", columns=columns)

    @property
    def printed_effects(self) -> pd.DataFrame:
        """The marginal means and their differences, as `printed` gives the terms."""
        if self.effects is None:
            return pd.DataFrame()
        effects = self.effects
        estimates = _quoted(effects.means | effects.differences, ratio=False)
        columns = {
            f"{_MEANS[self.family]} by {effects.column} (95% interval)": estimates,
            "p": {name: format_p(term.p) for name, term in effects.differences.items()},
        }
        return pd.DataFrame(columns, list(estimates)).fillna("-")

    def __repr__(self) -> str:
        lines = [self.title, ""]
        tables = [self.printed_tests, self.printed_effects]
        if self.has_terms:
            tables.insert(0, self.printed)
        if self.population:
            lines += [*self.population.findings, self.population.sensitivity, ""]
            tables += self.population.printed
        for table in tables:
            if len(table):
                lines += [table.to_string(col_space={name: len(name) + 1 for name in table}), ""]
        lines += [*self.legend, *self.method]
        if self.tipping:
            lines += ["", self.tipping.sentence]
        return "\n".join(lines)


def _without_intercept(terms: dict[str, Coefficient]) -> dict[str, Coefficient]:
    return {name: term for name, term in terms.items() if name != "Intercept"}


def _summaries(terms: dict[str, Coefficient]) -> dict[str, dict[str, float | None]]:
    return {name: term.summary for name, term in terms.items()}


def _quoted(terms: dict[str, Coefficient], ratio: bool) -> dict[str, str]:
    if ratio:
        terms = _without_intercept(terms)  # an intercept's exponential is no ratio
    return {name: term.quoted(ratio) for name, term in terms.items()}
