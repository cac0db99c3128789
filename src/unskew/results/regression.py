"""The result of `unskew.estimate`: a regression whose intervals allow for a table's gaps."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

import pandas as pd
from scipy.special import expit

from unskew.results.coefficient import RATIOS, Coefficient, format_p
from unskew.results.imputed import DrawnColumn
from unskew.results.population import Population
from unskew.results.term_names import column_of, is_readable, term_in_words
from unskew.results.tipping import Tipping
from unskew.stats.wording import quoted

_MEANS = {"linear": "Mean", "logistic": "Risk", "poisson": "Mean count"}
_LINKS = {"logistic": "Log odds", "poisson": "Log rate"}
_MOST_IN_WORDS = 5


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


@dataclass(frozen=True, repr=False, kw_only=True)
class Regression:
    """The result of `unskew.estimate`. It prints as its answer and a table."""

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
        return RATIOS.get(self.family)

    @property
    def main_term(self) -> str | None:
        """The term that the answer opens with: the one that is watched, or else the first."""
        if self.tipping and self.tipping.term in self.terms and is_readable(self.tipping.term):
            return self.tipping.term
        return next(filter(is_readable, self.terms), None)

    @property
    def findings(self) -> list[str]:
        """What was found, in paragraphs. The page and the terminal open with them."""
        paragraphs = []
        # In a linear model a difference of means says more than any one coefficient.
        if self.has_terms and (self.ratio or not self.effects):
            paragraphs += [self._about_the_main_term(), self._about_other_terms()]
        if self.effects:
            paragraphs.append(self._about_effects(self.effects))
        if self.population:
            paragraphs += self.population.findings
        return [paragraph for paragraph in paragraphs if paragraph]

    @property
    def _neutral(self) -> str:
        return "1" if self.ratio else "zero"

    def _in_words(self, name: str) -> str:
        figure = self.terms[name].quoted(bool(self.ratio))
        return f"{figure} for {term_in_words(name, self.references)}"

    def _about_the_main_term(self) -> str:
        if list(self.terms) == ["Intercept"]:
            return self._about_the_intercept(self.terms["Intercept"])
        main = self.main_term
        if main is None:
            return ""
        opening = "In the population, the" if self.population else "The"
        measure = f"{self.ratio.lower()} of" if self.ratio else "difference in"
        sentences = [f"{opening} {measure} {self.outcome} is {self._in_words(main)}."]
        if not self.terms[main].side:
            sentences.append(f"Its 95% interval includes {self._neutral}.")
        if any(":" in name for name in self.terms):
            sentences.append(
                "A term that interacts is given where the other is zero, or at its reference."
            )
        return " ".join(sentences)

    def _about_other_terms(self) -> str:
        readable = {name: term for name, term in self.terms.items() if is_readable(name)}
        sentences = []
        others = [name for name, term in readable.items() if term.side and name != self.main_term]
        if others:
            listed = "; ".join(map(self._in_words, others[:_MOST_IN_WORDS]))
            more = "; and more below" if len(others) > _MOST_IN_WORDS else ""
            sentences.append(f"Other 95% intervals that exclude {self._neutral}: {listed}{more}.")
        for name, test in self.tests.items():
            if not is_readable(name):
                sentences.append(f"The joint test of {name} has a p of {format_p(test.p)}.")

        disputed = [
            name
            for name, term in readable.items()
            if name in self.complete_cases and self.complete_cases[name].side != term.side
        ]
        if disputed:
            sentences.append(
                f"Complete cases alone would conclude otherwise for {', '.join(disputed)}."
            )
        return " ".join(sentences)

    def _about_the_intercept(self, intercept: Coefficient) -> str:
        if self.family == "logistic":
            return f"The share of {self.outcome} is {quoted(intercept.transformed(expit))}."
        if self.family == "poisson":
            return f"The rate of {self.outcome} is {intercept.quoted(ratio=True)}."
        return f"The mean of {self.outcome} is {intercept.quoted()}."

    def _about_effects(self, effects: Effects) -> str:
        # With visits, the last ones come last and matter most.
        contrasts = {name.partition(" at ")[0] for name in effects.differences}
        n_shown = min(_MOST_IN_WORDS, len(contrasts))
        shown = list(effects.differences.items())[-n_shown:]
        differences = "; ".join(f"{term.quoted()} for {name}" for name, term in shown)
        measure = _MEANS[self.family].lower()
        return f"By {effects.column}, the {measure} of {self.outcome} differs by {differences}."

    @property
    def legend(self) -> list[str]:
        """A sentence that names the reference levels, if there are any."""
        if not self.references:
            return []
        levels = "; ".join(
            f"{level} for {column_of(name)}" for name, level in self.references.items()
        )
        return [f"The reference is {levels}."]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each term, with any `ratio` and the complete-case result beside it."""
        pooled = pd.DataFrame([term.summary for term in self.terms.values()], list(self.terms))
        if self.ratio:
            ratios = {name: term.exponential.interval() for name, term in self.terms.items()}
            names = {"value": "ratio", "low": "ratio_low", "high": "ratio_high"}
            pooled = pooled.join(pd.DataFrame.from_dict(ratios, "index").rename(columns=names))
        intervals = {name: term.interval() for name, term in self.complete_cases.items()}
        complete = pd.DataFrame.from_dict(intervals, "index").add_prefix("complete_case_")
        return pooled.join(complete).rename_axis("term")

    @property
    def summary(self) -> dict[str, Any]:
        """The result as `unskew estimate --json` prints it."""
        return {
            "answer": self.findings,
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
        """The table with headings in words, and rounded figures as text: ratios, if it has any."""
        is_ratio = bool(self.ratio) and list(self.terms) != ["Intercept"]
        measure = self.ratio if is_ratio else _LINKS.get(self.family, "Estimate")
        estimates = _quoted(self.terms, is_ratio)
        columns = {
            f"{measure} (95% interval)": estimates,
            "p": {name: format_p(term.p) for name, term in self.terms.items()},
        }
        if self.draws:
            columns["Missing information"] = {
                name: f"{term.missing_information:.0%}" for name, term in self.terms.items()
            }
        if self.complete_rows < self.rows and self.complete_cases:
            columns["Complete cases"] = _quoted(self.complete_cases, is_ratio)
        return pd.DataFrame(columns, list(estimates)).fillna("-")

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
        lines = list(self.findings)
        tables = [self.printed_tests, self.printed_effects]
        if self.has_terms:
            tables.insert(0, self.printed)
        if self.population:
            lines.append(self.population.sensitivity)
            tables += self.population.printed
        if self.tipping:
            lines.append(self.tipping.sentence)
        lines += ["", self.title, ""]
        for table in tables:
            if len(table):
                lines += [table.to_string(col_space={name: len(name) + 1 for name in table}), ""]
        return "\n".join([*lines, *self.legend, *self.method])


def _summaries(terms: dict[str, Coefficient]) -> dict[str, dict[str, float | None]]:
    return {name: term.summary for name, term in terms.items()}


def _quoted(terms: dict[str, Coefficient], ratio: bool) -> dict[str, str]:
    """Format each term. An intercept's exponential is no ratio, so among ratios it is left out."""
    shown = [name for name in terms if not (ratio and name == "Intercept")]
    return {name: terms[name].quoted(ratio) for name in shown}
