"""Estimate a regression or a mean for a population, with each row's influence on the estimate.

The doubly robust estimate (Chen, Li and Wu, 2020) solves

    Σ_population d·z·(m(x) − μ(z'θ))  +  Σ_sample w·z·(y − m(x))  =  0

where m is an outcome model, and w and d are weights that sum to 1. With the biased table as the
sample it is right if m or w is. With a random sample it is right whatever m is. The influences come
from stacking this equation with those of m and of the raking, so they allow for both being fitted.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import expit

from unskew.errors import DataError
from unskew.stats.sparse_design import gram, inverse, leverages
from unskew.stats.survey import SurveyDesign
from unskew.tables.formulas.expressions import design_matrix
from unskew.tables.formulas.formula import Family, Formula
from unskew.tables.population.basis import Rows
from unskew.tables.regression.analysis_models import solve
from unskew.tables.regression.pooling import ModelFit

_MOST_STEPS = 60
_RIDGE = 0.1
"""In rows. It keeps an outcome model finite where a category has only one outcome."""
_HIGHEST_LEVERAGE = 0.9


class Noise(NamedTuple):
    """How one file's rows were drawn."""

    design: SurveyDesign
    df: float


@dataclass(frozen=True)
class Linearised:
    """Estimates that differ from their truth by about the sum of their rows' influences."""

    values: np.ndarray
    influence: Mapping[str, np.ndarray]
    """By file: rows × estimates."""

    def __sub__(self, other: Self) -> "Linearised":
        influence = dict(self.influence)
        for file, theirs in other.influence.items():
            influence[file] = np.subtract(influence.get(file, 0), theirs)
        return Linearised(self.values - other.values, influence)

    def fit(self, names: list[str], noise: Mapping[str, Noise]) -> ModelFit:
        """Add up the variances of the files in `noise`. Any other file is exact."""
        files = [file for file in noise if file in self.influence]
        parts = np.array([noise[file].design.covariance(self.influence[file]) for file in files])
        df = np.array([noise[file].df for file in files])

        def satterthwaite(contrasts: np.ndarray) -> np.ndarray:
            variances = np.einsum("ci,fij,cj->cf", contrasts, parts, contrasts).clip(1e-300)
            shares = variances / variances.sum(1, keepdims=True)
            return np.asarray(1 / (shares**2 @ (1 / df)))

        return ModelFit(
            names=names,
            coefficients=self.values,
            covariance=parts.sum(0),
            df=df.min(),
            n_units=min(noise[file].design.n_clusters for file in files),
            contrast_df=satterthwaite,
        )


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """Weights that were raked, with the terms that they balance."""

    x: sparse.csr_array
    x_population: sparse.csr_array | None
    """None for margins, which have no rows to vary."""
    free_weights: np.ndarray
    """Zero for a row whose weight is capped, and so cannot answer to the raking."""
    inverse_gram: np.ndarray

    def slopes(self, influence: np.ndarray) -> np.ndarray:
        """Regress the rows' contributions on the terms. The raking fixes the part that they fit."""
        is_free = self.free_weights > 0
        return np.asarray(self.inverse_gram @ (self.x.T @ (influence * is_free[:, None])))


@dataclass(frozen=True, kw_only=True)
class OutcomeModel:
    """A generalised linear model of the outcome, with a canonical link."""

    family: Family
    coefficients: np.ndarray
    x: sparse.csr_array
    weights: np.ndarray
    """Those that it was fitted under."""
    inverse_information: np.ndarray

    @classmethod
    def fit(cls, family: Family, x: sparse.csr_array, y: np.ndarray, weights: np.ndarray) -> Self:
        """The first column of `x` must be the constant."""
        penalty = np.full(x.shape[1], _RIDGE / np.count_nonzero(weights))
        penalty[0] = 0
        beta = np.zeros(x.shape[1])
        if family == "poisson":
            beta[0] = np.log(weights @ y)
        for _ in range(_MOST_STEPS):
            means, slopes = inverse_link(family, x @ beta)
            inverse_information = inverse(gram(x, weights * slopes) + np.diag(penalty))
            step = inverse_information @ ((weights * (y - means)) @ x - penalty * beta)
            beta += _damped(step, x @ step, family)
            if family == "linear" or np.abs(step).max() < 1e-7:
                break
        return cls(
            family=family,
            coefficients=beta,
            x=x,
            weights=weights,
            inverse_information=inverse_information,
        )

    def predict(self, x: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
        return inverse_link(self.family, x @ self.coefficients)


def inverse_link(family: Family, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the means, and their slopes in the linear predictor."""
    if family == "logistic":
        means = expit(eta)
        return means, means * (1 - means)
    if family == "poisson":
        means = np.exp(np.minimum(eta, 100))
        return means, means
    return eta, np.ones(len(eta))


def _damped(step: np.ndarray, change: np.ndarray, family: Family) -> np.ndarray:
    """Shorten a Newton step that would move a log or a logit too far to trust."""
    if family == "linear":
        return step
    return np.asarray(step / max(1, np.abs(change).max() / 4))


def weighted(
    formula: Formula, sample: Rows, population: Rows, calibration: Calibration | None = None
) -> Linearised:
    """Fit under the sample's weights alone. The influences are keyed "sample" and "population"."""
    solution = solve(formula, sample.values, sample.weights)
    influence = solution.influence
    leverage = solution.leverages
    by_file = {}
    if calibration is not None:
        slopes = calibration.slopes(influence)
        influence -= (calibration.x @ slopes) * sample.weights[:, None]
        of_raking = leverages(calibration.x, calibration.free_weights, calibration.inverse_gram)
        leverage = np.maximum(leverage, of_raking)
        if calibration.x_population is not None:
            by_file["population"] = _centred(calibration.x_population @ slopes, population.weights)
    return Linearised(solution.coefficients, by_file | {"sample": _inflated(influence, leverage)})


def doubly_robust(
    formula: Formula,
    sample: Rows,
    population: Rows,
    model: OutcomeModel,
    x_population: sparse.csr_array,
    calibration: Calibration | None = None,
) -> Linearised:
    """Solve the equation above. `x_population` has the outcome model's terms."""
    z = design_matrix(formula.columns, sample.values)
    z_population = design_matrix(formula.columns, population.values)
    if not np.isfinite(z_population).all():
        name = formula.names[np.isfinite(z_population).all(0).argmin()]
        raise DataError(f"{name} is undefined for some rows of the population.")
    predicted, gradient = model.predict(model.x)
    predicted_population, gradient_population = model.predict(x_population)
    residuals = formula.outcome(sample.values) - predicted

    total = (population.weights * predicted_population) @ z_population
    total += (sample.weights * residuals) @ z
    theta, means, bread = _solve_for_totals(formula, z_population, population, total)

    influence = z * (sample.weights * residuals)[:, None]
    of_population = z_population * (predicted_population - means)[:, None]
    if calibration is not None and calibration.x_population is not None:
        slopes = calibration.slopes(influence)
        influence -= (calibration.x @ slopes) * sample.weights[:, None]
        of_population += calibration.x_population @ slopes

    # The outcome model matters as far as the weights leave its gradient unbalanced.
    imbalance = x_population.T @ (
        z_population * (population.weights * gradient_population)[:, None]
    )
    imbalance -= model.x.T @ (z * (sample.weights * gradient)[:, None])
    through_model = model.x @ (model.inverse_information @ imbalance)
    influence += through_model * (model.weights * residuals)[:, None]

    leverage = leverages(model.x, model.weights * gradient, model.inverse_information)
    if calibration is not None:
        of_raking = leverages(calibration.x, calibration.free_weights, calibration.inverse_gram)
        leverage = np.maximum(leverage, of_raking)
    return Linearised(
        theta,
        {
            "sample": _inflated(influence @ bread, leverage),
            "population": _centred(of_population @ bread, population.weights),
        },
    )


def _solve_for_totals(
    formula: Formula, z: np.ndarray, population: Rows, total: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find θ with Σ d·z·μ(z'θ) = total. Also return μ, and the inverse of the Jacobian."""
    weights = population.weights
    offset = formula.offset_values(population.values)
    theta = np.zeros(z.shape[1])
    for _ in range(_MOST_STEPS):
        means, slopes = inverse_link(formula.family, z @ theta + offset)
        information = (z.T * (weights * slopes)) @ z
        bread = inverse(information)
        step = bread @ (total - (weights * means) @ z)
        if np.abs(z @ step).max() <= 1e-9 * max(1, np.abs(z @ theta).max()):
            is_identified = np.abs(np.diag(bread @ information) - 1) < 1e-3
            if is_identified.all():
                return theta, means, bread
            raise DataError(
                f"{formula.names[is_identified.argmin()]} has no estimate for the population, "
                "where it is constant or predicts the outcome without error. Leave it out."
            )
        theta = theta + _damped(step, z @ step, formula.family)
    raise DataError(
        f"The estimate of {formula.outcome.name} for the population is at or beyond the end of its "
        "scale in some rows. Use fewer terms, or --family 'linear'."
    )


def _centred(contributions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the rows' influence on a weighted mean, whose weights' total is no constant."""
    return np.asarray((contributions - weights @ contributions) * weights[:, None])


def _inflated(influence: np.ndarray, leverage: np.ndarray) -> np.ndarray:
    """Undo a heavy row's pull on its own residual (HC2). The design corrects for the mean."""
    factor = (1 - 1 / len(leverage)) / (1 - np.minimum(leverage, _HIGHEST_LEVERAGE))
    return np.asarray(influence * np.sqrt(factor)[:, None])
