"""Draws of a regression's parameters. They make an imputation proper."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtrs
from scipy.special import expit, softmax

Derivatives: TypeAlias = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]
"""From coefficients to a log likelihood, its gradient and the information matrix."""

_RIDGE, _ROUNDING = 0.1, 1e-5
"""Collinear predictors stay solvable by a tenth of a row's worth of prior, and by enough more to
outweigh single precision's rounding."""
_PRECISION = 1 / 2.5**2
"""Of a log odds or log rate (Gelman et al., 2008). It keeps perfect prediction finite."""


def linear(gram: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, float]:
    """The best coefficients, drawn ones, and a drawn residual deviation.

    `gram` holds the rows' cross products, with the intercept first and the response last.
    """
    block, cross = gram[:-1, :-1].copy(), gram[:-1, -1]
    ridge = _RIDGE + _ROUNDING * gram[0, 0]
    block.flat[len(block) + 1 :: len(block) + 1] += ridge
    root = dpotrf(block)[0]
    best = dpotrs(root, cross)[0]
    squares = max(gram[-1, -1] - best @ cross - ridge * best[1:] @ best[1:], 1e-12)
    deviation = np.sqrt(squares / random.chisquare(max(gram[0, 0] - len(best), 1)))
    return best, best + deviation * dtrtrs(root, random.normal(size=len(best)))[0], deviation


def laplace(
    derivatives: Derivatives, start: np.ndarray, random: np.random.Generator, spread: float = 1
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior's mode, and a draw from the normal distribution that fits there."""
    beta, best, step = start, -np.inf, np.zeros(len(start))
    root = np.eye(len(start))
    for _ in range(40):
        value, gradient, information = derivatives(beta)
        value -= _PRECISION * (beta @ beta) / 2
        if not value >= best:
            step = step / 2
            beta = beta - step
            continue
        best, gradient = value, gradient - _PRECISION * beta
        root = dpotrf(information + np.diag(_PRECISION + _ROUNDING * information.diagonal()))[0]
        step = dpotrs(root, gradient)[0]
        beta = beta + step
        # A step this short, in standard errors, lands on the mode to the precision of a draw.
        if step @ gradient < 4 + len(beta) / 2:
            break
    return beta, beta + spread * dtrtrs(root, random.normal(size=len(beta)))[0]


def logistic(x: np.ndarray, y: np.ndarray, offset: np.ndarray | float = 0) -> Derivatives:
    def derivatives(beta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        chance = expit(x @ beta.astype(x.dtype) + offset)
        errors = y.astype(x.dtype) - chance
        value = np.log(1 - np.abs(errors) + 1e-30).sum(dtype=float)
        return value, errors @ x, _weighted_gram(x, chance * (1 - chance))

    return derivatives


def poisson(x: np.ndarray, y: np.ndarray, offset: np.ndarray | float) -> Derivatives:
    def derivatives(beta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        eta = np.minimum(x @ beta + offset, 60)
        rate = np.exp(eta)
        return y @ eta - rate.sum(), (y - rate) @ x, _weighted_gram(x, rate)

    return derivatives


def multinomial(x: np.ndarray, codes: np.ndarray, levels: int) -> Derivatives:
    """Its coefficients are a row for each level but the first, flattened."""
    if levels == 2:
        return logistic(x, codes)
    width, chosen = x.shape[1], codes[:, None] == np.arange(levels)

    def derivatives(beta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        chances = softmax(logits(x, beta), 1)
        by_level = (chances[:, 1:, None] * x[:, None]).reshape(len(x), -1)
        information, own = -(by_level.T @ by_level), by_level.T @ x
        for at in range(0, len(beta), width):
            information[at : at + width, at : at + width] += own[at : at + width]
        gradient = ((chosen - chances)[:, 1:].T @ x).ravel()
        return np.log(chances[chosen] + 1e-300).sum(), gradient, information

    return derivatives


def discriminant(
    x: np.ndarray, codes: np.ndarray, levels: int, random: np.random.Generator
) -> np.ndarray:
    """The same coefficients by linear discriminants, under a Bayesian bootstrap of the rows.

    Its cost does not grow with the number of levels, and `multinomial`'s does, as their square.
    """
    weights, inputs = random.exponential(size=len(x)), x[:, 1:].astype(float)
    sizes = np.bincount(codes, weights, levels) + 1e-9
    means = np.zeros((levels, inputs.shape[1]))
    np.add.at(means, codes, weights[:, None] * inputs)
    means /= sizes[:, None] + 1  # one average row steadies a rare level
    scatter = _weighted_gram(inputs - means[codes], weights) / len(x)
    slopes = np.linalg.solve(scatter + 0.01 * np.eye(len(scatter)), means.T).T
    beta = np.c_[np.log(sizes) - np.sum(slopes * means, 1) / 2, slopes]
    return (beta[1:] - beta[0]).ravel()


def logits(x: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """Rows × levels, with zeros for the first."""
    return np.concatenate([np.zeros((len(x), 1)), x @ beta.reshape(-1, x.shape[1]).T], 1)


def pick(log_weights: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """A column for each row. Weights that change a little seldom change the pick."""
    running = np.cumsum(np.exp(log_weights - log_weights.max(1, keepdims=True)), 1)
    return np.sum(running < uniform[:, None] * running[:, -1:], 1)


def _weighted_gram(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    scaled = x * np.sqrt(weights, dtype=x.dtype)[:, None]
    return (scaled.T @ scaled).astype(float)
