"""What `unskew estimate` finds: a regression whose intervals allow for a table's gaps."""

import math
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from unskew.results.imputed import DrawnColumn
from unskew.stats.estimate import Estimate

_RATIOS = {"logistic": "Odds ratio", "poisson": "Rate ratio", "cox": "Hazard ratio"}


@dataclass(frozen=True)
class Coefficient(Estimate):
    """A term's estimate, with what a paper's table gives beside it."""

    standard_error: float
    df: float | None
    """The degrees of freedom of its t interval. None for a normal one."""
    p: float
    missing_information: float
    """The share of the information about this term that the gaps cost."""

    @property
    def side(self) -> int:
        """1 or -1 if the interval lies above or below zero, and 0 if it includes zero."""
        return (self.low > 0) - (self.high < 0)

    @property
    def summary(self) -> dict[str, float | None]:
        keys = "missing_information", "standard_error", "df", "p"
        return {**self.interval(), **{key: getattr(self, key) for key in keys}}

    def quoted(self, ratio: bool = False) -> str:
        """As a paper gives it. A `ratio` is the exponential."""
        value, low, high = (
            math.exp(min(x, 700)) if ratio else x for x in (self.value, self.low, self.high)
        )
        reach = min(value - low, high - value)
        decimals = max(0, 1 - math.floor(math.log10(reach))) if reach > 0 else 4
        form = f".{decimals}f" if decimals < 9 and abs(high) < 1e9 else ".3g"
        return f"{value:{form}} ({low:{form}} to {high:{form}})"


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
        return next(scenario.estimate for scenario in self.scenarios if not any(scenario.shifts))

    @property
    def summary(self) -> dict[str, Any]:
        scenarios = [
            {"shifts": s.shifts, "differences": s.differences} | s.estimate.interval()
            for s in self.scenarios
        ]
        keys = "term", "columns", "shifts", "sentence"
        return {key: getattr(self, key) for key in keys} | {"scenarios": scenarios}


def margin(estimate: Estimate, side: int) -> float:
    """How far an interval is from leaving `side`. It is negative once it has."""
    return {1: estimate.low, -1: -estimate.high, 0: min(-estimate.low, estimate.high)}[side]


@dataclass(frozen=True, repr=False, kw_only=True)
class Regression:
    """The result of `unskew.estimate`. It prints as a table."""

    formula: str
    family: str
    outcome: str
    """If it has two values, this names the one that counts as 1."""
    rows: int
    complete_rows: int
    """Those that have every column of the formula."""
    draws: int
    """0 if nothing was imputed."""
    terms: dict[str, Coefficient]
    """By name. For all but a linear model, they are the logarithms of ratios."""
    complete_cases: dict[str, Coefficient]
    """The same model on the complete rows alone. Empty if those cannot carry it."""
    method: list[str]
    """How it was done and what it assumes, in sentences for a paper."""
    warnings: list[str] = field(default_factory=list)
    drawn: list[DrawnColumn] = field(default_factory=list)
    """For the formula's columns that have gaps, and any shifted ones."""
    tipping: Tipping | None = None
    selection: dict[str, Coefficient] = field(default_factory=dict)
    """Of a Heckman model: the probit for the outcome's being observed."""

    @property
    def title(self) -> str:
        return f"{self.family.capitalize()} regression of {self.outcome}, on {self.rows:,} rows"

    @property
    def ratio(self) -> str | None:
        """What the exponential of a term is called."""
        return _RATIOS.get(self.family)

    @property
    def findings(self) -> list[str]:
        """Which intervals exclude zero, and where the complete cases would say otherwise."""
        terms = {name: term for name, term in self.terms.items() if name != "Intercept"}
        clear = [f"{name}, {term.quoted()}" for name, term in terms.items() if term.side]
        found = [f"The 95% interval excludes zero for: {'; '.join(clear) or 'no term'}."]
        others = [n for n, t in terms.items() if self.complete_cases.get(n, t).side != t.side]
        if others:
            found.append(f"Complete cases alone would conclude otherwise for {', '.join(others)}.")
        return found

    @property
    def table(self) -> pd.DataFrame:
        """A row for each term, with the complete-case result beside it."""
        pooled = pd.DataFrame([term.summary for term in self.terms.values()], list(self.terms))
        complete = {name: term.interval() for name, term in self.complete_cases.items()}
        beside = pd.DataFrame.from_dict(complete, "index").add_prefix("complete_case_")
        return pooled.join(beside).rename_axis("term")

    @property
    def summary(self) -> dict[str, Any]:
        """As `unskew estimate --json` prints it."""
        keys = "formula", "family", "outcome", "rows", "complete_rows", "draws", "method"
        return {
            **{
                part: {name: term.summary for name, term in getattr(self, part).items()}
                for part in ("terms", "complete_cases", "selection")
            },
            **{key: getattr(self, key) for key in (*keys, "warnings")},
            "imputed": {column.name: column.summary for column in self.drawn},
            "tipping": self.tipping and self.tipping.summary,
        }

    @property
    def printed(self) -> pd.DataFrame:
        """The table in words and rounded figures."""
        every = terms = list(self.terms.items())
        complete = list(self.complete_cases.items())
        columns = {"Estimate (95% interval)": {name: term.quoted() for name, term in every}}
        if self.ratio:  # an intercept's exponential is no ratio
            terms, complete = ([t for t in own if t[0] != "Intercept"] for own in (terms, complete))
            columns[self.ratio] = {name: term.quoted(ratio=True) for name, term in terms}
        columns["p"] = {name: f"{t.p:.3f}" if t.p >= 0.001 else "<0.001" for name, t in every}
        if self.draws:
            columns["Missing information"] = {n: f"{t.missing_information:.0%}" for n, t in every}
        if self.complete_rows < self.rows and complete:
            heading = f"Complete cases: {(self.ratio or 'estimate').lower()}"
            columns[heading] = {name: term.quoted(bool(self.ratio)) for name, term in complete}
        return pd.DataFrame(columns, list(self.terms)).fillna("-")

    def __repr__(self) -> str:
        table = self.printed.to_string(col_space={name: len(name) + 1 for name in self.printed})
        tipping = ["", self.tipping.sentence] if self.tipping else []
        return "\n".join([self.title, "", table, "", *self.method, *tipping])
