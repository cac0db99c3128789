"""The options of multiple imputation, of the regression pooled over it, and of its population."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, model_validator

from unskew.config import Config
from unskew.io.conventions import Columns


def _as_shift_pairs(shifts: Any) -> Any:
    """Turn a mapping, or texts like `COLUMN=DELTA`, into (column, delta) pairs."""
    if isinstance(shifts, Mapping):
        return [(str(column), delta) for column, delta in shifts.items()]
    return [_as_shift_pair(entry) for entry in _as_list(shifts)]


def _as_shift_pair(entry: Any) -> Any:
    if not isinstance(entry, str):
        return entry
    if "=" not in entry:
        raise ValueError(f"cannot use {entry!r}. Write it like weight=5.")
    # The column may hold a condition with its own "=", as in `change[arm=active]=5`.
    column, _, delta = entry.rpartition("=")
    return column, delta


def _as_list(texts: Any) -> Any:
    if isinstance(texts, str):
        return [texts]
    return texts


def _as_rules(rules: Any) -> Any:
    """Turn a mapping into texts like `COLUMN=VALUE`. A pair, as of bounds, becomes `LOW:HIGH`."""
    if not isinstance(rules, Mapping):
        return _as_list(rules)
    texts = []
    for column, value in rules.items():
        if isinstance(value, tuple | list):
            value = ":".join("" if end is None else str(end) for end in value)
        texts.append(f"{column}={value}")
    return texts


def _as_rule(rule: Any) -> Any:
    if isinstance(rule, Mapping) and len(rule) == 1:
        return _as_rules(rule)[0]
    return rule


NONE = "none"
"""As `skip` or `time`, it says that the table has no such thing, whatever it looks like."""

_Rules = Annotated[list[str], BeforeValidator(_as_rules)]
_Texts = Annotated[list[str], BeforeValidator(_as_list)]


class ImputationOptions(Config):
    """The options of multiple imputation."""

    draws: int = Field(20, ge=1, le=1000)
    """How many times the gaps are imputed."""
    iterations: int = Field(10, ge=1, le=1000)
    """The length of each chain."""
    seed: NonNegativeInt = 0
    """The same seed gives the same draws."""
    formula: str | None = None
    """The analysis to come, so that the draws keep its interactions."""
    family: str | None = None
    """`linear`, `logistic`, `poisson` or `cox`. By default, the outcome decides."""
    shift: Annotated[list[tuple[str, float]], BeforeValidator(_as_shift_pairs)] = Field([])
    """By column, how far its missing values lie above what the observed ones suggest."""
    skip: _Texts = Field([])
    """Questions that some rows were not asked, such as `smokes_now=0 if ever_smoked=0`."""
    time: str | None = None
    """The column that names each person's visits. A visit with no row is a gap."""
    reference: Annotated[str, BeforeValidator(_as_rule)] | None = None
    """Such as `arm=placebo`: after dropout, the other arms jump to this one."""
    bounds: _Rules = Field([])
    """The possible values, such as `score=0:100`, or their order: `stage=mild<severe`."""
    derive: _Rules = Field([])
    """Columns that follow from others, such as `bmi=weight/height^2`."""


class Analysis(ImputationOptions):
    """The options of `unskew estimate`, and the `analysis` section of an experiment file."""

    formula: str
    """The regression, such as `y ~ x * C(site)` or `Surv(days, died) ~ age`."""
    draws: int = Field(20, ge=2, le=1000)
    """How many times the gaps are imputed."""
    weight: str | None = None
    """The column of survey weights."""
    strata: str | None = None
    """The column of a survey's strata."""
    tipping: _Texts = Field([], max_length=2)
    """One or two columns whose shift is varied until a conclusion changes."""
    term: str | None = None
    """The term whose conclusion `tipping` watches."""
    effect: str | None = None
    """A column whose levels get marginal means and differences, on the outcome's scale."""
    selection: str | None = None
    """For a Heckman model: columns that affect only whether the outcome is observed."""

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if self.term and not self.tipping:
            raise ValueError("--term is the term that --tipping watches. Give --tipping COLUMN.")
        if self.selection and (self.shift or self.tipping or self.weight or self.strata):
            raise ValueError(
                "--selection estimates what --shift and --tipping assume, and takes no --weight "
                "or --strata. Leave them out."
            )
        if self.selection and (self.reference or self.effect):
            raise ValueError("--selection takes no --reference and no --effect. Leave them out.")
        return self


class PopulationOptions(Config):
    """What a user may settle about `population` and `random`. By default, the files decide."""

    adjust: Columns = Field([])
    """The columns to adjust for. By default, all that the table and the population share."""
    population_is: Literal["frame", "sample"] | None = None
    """Whether the population's figures are exact, or have a sampling error of their own."""
    random_of: Literal["population", "non-respondents"] | None = None
    """Whom the random sample was drawn from."""
