"""What `unskew.estimate` adds for a population: the balance, and the bias in each estimate."""

import math
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal, TypeAlias

import pandas as pd

from unskew.results.coefficient import Coefficient, format_p
from unskew.stats.estimate import Estimate
from unskew.stats.wording import format_spec, quoted

PopulationKind: TypeAlias = Literal["frame", "cells", "margins", "sample", "random sample"]

HEADINGS = {
    "plain": "Table alone",
    "weighted": "Weighted",
    "random": "Random rows alone",
    "corrected": "Corrected",
    "explained": "Explained bias",
    "hidden": "Hidden bias",
}
BIASES = "explained", "hidden"
_LEVEL = 0.05
_MOST_SHOWN = 15


@dataclass(frozen=True, kw_only=True)
class Balance:
    """One term's mean in the population, and in the table before and after weighting."""

    term: str
    population: float
    before: float
    after: float
    sd: float
    """In the population."""
    is_fitted: bool
    """False for a term that the weights were not made to balance, and which so tests them."""

    @property
    def differences(self) -> tuple[float, float]:
        """From the population, in standard deviations: before and after."""
        return (self.before - self.population) / self.sd, (self.after - self.population) / self.sd


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """One quantity by each way of estimating it. The last three need a random sample."""

    plain: Coefficient
    """From the table as it is, under any weights of its own."""
    weighted: Coefficient
    explained: Coefficient
    """`plain` less `weighted`: the bias that the columns explain."""
    random: Coefficient | None = None
    corrected: Coefficient | None = None
    hidden: Coefficient | None = None
    """`weighted` less `corrected`: the bias that they do not."""

    @property
    def best(self) -> Coefficient:
        return self.corrected or self.weighted

    @property
    def figures(self) -> dict[str, Coefficient]:
        """Those that it has, by name."""
        figures = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: figures[name] for name in HEADINGS if figures[name] is not None}

    @property
    def estimates(self) -> dict[str, Coefficient]:
        """The figures that are no biases."""
        return {name: each for name, each in self.figures.items() if name not in BIASES}

    @property
    def summary(self) -> dict[str, Any]:
        return {name: figure.summary for name, figure in self.figures.items()}


@dataclass(frozen=True, kw_only=True)
class Population:
    """How a biased table was brought to its population, and how well that worked."""

    kind: PopulationKind
    """What the population's file was taken to be."""
    outcome: str
    is_share: bool
    """Whether the outcome has two values."""
    columns: list[str]
    """Those that were adjusted for."""
    effective_rows: float
    """Kish's effective sample size."""
    largest_weight: float
    """A multiple of the average."""
    balance: list[Balance]
    mean: Comparison | None
    """The outcome's mean, on its own scale. A Cox model has none."""
    terms: dict[str, Comparison]
    """The coefficients. Empty for `y ~ 1`."""
    hidden_p: float | None
    """Of the test that no term, or else the mean, has a hidden bias. It needs a random sample."""
    response_rate: float | None
    """The table's share of the population, if the random sample is a follow-up of the rest."""
    cautions: list[str]
    ratio: str | None = None
    """What a term's exponential is called, if the terms are shown as those."""

    @property
    def has_hidden_bias(self) -> bool:
        return self.hidden_p is not None and self.hidden_p < _LEVEL

    @property
    def mean_name(self) -> str:
        if self.is_share:
            return f"Share of {self.outcome}"
        return f"Mean of {self.outcome}"

    @property
    def comparisons(self) -> dict[str, Comparison]:
        """The mean, and then the terms."""
        if self.mean is None:
            return self.terms
        return {self.mean_name: self.mean} | self.terms

    @property
    def shown(self) -> dict[str, dict[str, Estimate]]:
        """Each quantity's figures by way, as a reader sees them: a term's as ratios, if it has any.

        The bias in a ratio is then a factor.
        """
        shown: dict[str, dict[str, Estimate]] = {}
        for name, comparison in self.comparisons.items():
            if comparison is self.mean or not self.ratio:
                shown[name] = dict(comparison.figures)
            elif name != "Intercept":
                figures = comparison.figures.items()
                shown[f"{self.ratio}: {name}"] = {way: each.exponential for way, each in figures}
        return shown

    @property
    def least_balanced(self) -> list[Balance]:
        """The fitted terms that were furthest off, and then those that test the weights."""
        ranked = sorted(self.balance, key=lambda row: -abs(row.differences[0]))
        fitted = [row for row in ranked if row.is_fitted]
        return fitted[:_MOST_SHOWN] + [row for row in ranked if not row.is_fitted][:_MOST_SHOWN]

    @property
    def findings(self) -> list[str]:
        """The population's mean, and the verdict on the weighting."""
        sentences = []
        if self.mean is not None:
            sentences.append(self._about_the_mean(self.mean))
        if self.hidden_p is not None:
            sentences.append(self._verdict(self.hidden_p))
        return sentences + self.cautions

    def _about_the_mean(self, mean: Comparison) -> str:
        spec = format_spec(mean.best.value, mean.best.low, mean.best.high)
        subject = self.mean_name[0].lower() + self.mean_name[1:]
        sentence = (
            f"The population's {subject} is {mean.best.quoted()}. The table alone says "
            f"{mean.plain.value:{spec}}."
        )
        if mean.hidden is None:
            return sentence
        return (
            f"{sentence} Of that bias the columns explain {mean.explained.value:{spec}}, and "
            f"{mean.hidden.quoted()} is hidden."
        )

    def _verdict(self, p: float) -> str:
        test = f"p = {format_p(p)}".replace("= <", "< ")
        if self.terms:
            test += ", for all terms together"
        if self.has_hidden_bias:
            return (
                f"Verdict: weighting is not enough. The random sample shows a bias that the "
                f"columns do not explain ({test}). Use the corrected estimates."
            )
        if self.mean and self.mean.hidden and self.mean.hidden.side:
            return (
                "Verdict: weighting is not enough for the mean, though the terms show no hidden "
                f"bias ({test}). Use the corrected estimates."
            )
        return (
            f"Verdict: the random sample shows no hidden bias ({test}), though one within "
            "its interval could go unseen. The corrected estimates hold either way."
        )

    @property
    def sensitivity(self) -> str:
        """Say how much hidden bias would change the conclusion."""
        if any(comparison.corrected for comparison in self.comparisons.values()):
            return "The corrected intervals hold however the table's cases were selected."
        sentences = []
        if self.mean is not None:
            half_width = (self.mean.weighted.high - self.mean.weighted.low) / 2
            sentences.append(
                "That holds only if the columns explain who is in the table. A hidden bias of "
                f"{_beside(half_width, self.mean)} would move the mean to the end of its interval."
            )
        slopes = {name: each for name, each in self.terms.items() if name != "Intercept"}
        biases = []
        for name, each in slopes.items():
            if each.weighted.side:
                margin = min(abs(each.weighted.low), abs(each.weighted.high))
                biases.append(f"{name}, {_beside(margin, each, bool(self.ratio))}")
        if biases:
            change = "a term's interval to zero"
            if self.ratio:
                change = f"the interval of a term's {self.ratio.lower()} to 1"
            sentences.append(f"These hidden biases would bring {change}: {'; '.join(biases)}.")
        return " ".join([*sentences, "A random sample with the outcome would measure it."])

    @property
    def printed(self) -> list[pd.DataFrame]:
        """The estimates as text, and then the biases. The mean alone has one table for both."""
        headings = HEADINGS
        if self.response_rate is not None:
            headings = HEADINGS | {"random": "Table and follow-up"}
        columns = {
            name: {headings[way]: quoted(figure) for way, figure in figures.items()}
            for name, figures in self.shown.items()
        }
        table = pd.DataFrame(columns)
        if len(columns) == 1:
            return [table]
        is_bias = table.index.isin([HEADINGS[way] for way in BIASES])
        return [table[~is_bias].T, table[is_bias].T]

    @property
    def summary(self) -> dict[str, Any]:
        """The result as `--json` prints it."""
        return {
            "kind": self.kind,
            "columns": self.columns,
            "effective_rows": self.effective_rows,
            "largest_weight": self.largest_weight,
            "mean": self.mean.summary if self.mean else None,
            "terms": {name: each.summary for name, each in self.terms.items()},
            "hidden_p": self.hidden_p,
            "response_rate": self.response_rate,
            "findings": self.findings,
            "sensitivity": self.sensitivity,
            "balance": [asdict(row) for row in self.balance],
        }


def _beside(bias: float, comparison: Comparison, as_factor: bool = False) -> str:
    """Give a bias with its size beside the one that the columns explain, if that is not nothing."""
    text = f"{float(f'{bias:.2g}'):g}"
    if as_factor:
        text = f"a factor of {math.exp(bias):.3g}"
    if not comparison.explained.side:
        return text
    ratio = bias / abs(comparison.explained.value)
    if ratio < 1:
        return f"{text} ({ratio:.0%} of the explained bias)"
    return f"{text} ({ratio:.1f} times the explained bias)"
