"""`corrected`: the log describes users, items and pairs, and the random sample learns from that.

    logit P(positive) = c + x_ui · θ + (x_u · α + a_u) + (x_i · β + b_i)  [+ γ g(given score)]

The x are the `descriptors`, a and b are random effects, and g is the calibration curve of `given`.
Only random rows enter the likelihood, so a bias of the log can cost accuracy but cannot move the
level. This carries the residual of Li et al. (NeurIPS 2023) from the propensity to the prediction.

Each block of coefficients has a normal prior whose variance is inferred (`stats/multilevel.py`).
Without evidence θ, α and β stay at 0, and γ at 1.
"""

import numpy as np
from pydantic import Field

from unskew.config import Config
from unskew.core.learner import Learner, Trained
from unskew.core.method import Access, Method
from unskew.logs.data.interactions import GIVEN
from unskew.logs.data.observations import Feedback
from unskew.logs.methods.correction.descriptors import MOST_SLOPES, OWN_DEVIATION, Descriptors
from unskew.logs.methods.learner import IndexedScorer
from unskew.logs.methods.problem import LogProblem
from unskew.logs.scorers.given import GivenScorer
from unskew.logs.scorers.product import FactorScorer
from unskew.progress import Progress
from unskew.stats.glmm import fit_terms
from unskew.stats.multilevel import Block, MultilevelTerm
from unskew.stats.score_curve import ScoreCurve

_GIVEN_DEVIATION = 0.3
"""The first guess at how far a change of γ moves the log odds."""


class CorrectedSettings(Config):
    """The settings of `corrected`. Its penalties are inferred."""

    components: int = Field(64, ge=1, le=512)
    """Singular components of the log that describe a user or an item."""


class CorrectedLearner(Learner[IndexedScorer]):
    """Describes the log once, and regresses the random rows' labels on that."""

    def __init__(self, problem: LogProblem, settings: CorrectedSettings) -> None:
        self._problem = problem
        self._descriptors = Descriptors.of(problem, settings.components)

    def train(
        self, settings: CorrectedSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[IndexedScorer]:
        problem = self._problem
        rows = problem.random
        assert rows
        described = self._descriptors
        users = problem.users.encode(rows.users)
        items = problem.items.encode(rows.items)

        curve = None
        offsets = np.zeros(len(rows))
        if GIVEN in rows.extras:
            curve = ScoreCurve.fit(rows.extras[GIVEN], rows.targets)
            offsets = curve(rows.extras[GIVEN])
        blocks = [pair.block(users, items) for pair in described.pairs]
        blocks.append(Block(offsets[:, None], _GIVEN_DEVIATION))

        pair_term = MultilevelTerm(np.arange(len(rows)), blocks, own_deviation=0)
        item_term = MultilevelTerm(items, described.items, OWN_DEVIATION)
        user_term = MultilevelTerm(users, described.users, OWN_DEVIATION)
        intercept, _ = fit_terms([pair_term, item_term, user_term], rows.targets, offsets, True)

        # Every covariate of a pair is bilinear, so the whole is one factor model.
        *coefficients, (extra_slope,) = pair_term.coefficients_by_block()
        user_factors = [np.zeros((len(problem.users), 0))]
        item_factors = [np.zeros((len(problem.items), 0))]
        for pair, weights in zip(described.pairs, coefficients, strict=True):
            user_factors.append(pair.user_factors(weights))
            item_factors.append(pair.items)
        residual = FactorScorer.of_known_ids(
            np.hstack(user_factors),
            np.hstack(item_factors),
            user_term.effects,
            item_term.effects + intercept + pair_term.intercept,
        )
        if curve is None:
            return Trained(IndexedScorer.of(problem, residual))
        scorer = GivenScorer(residual, curve.rescaled(1 + extra_slope))
        return Trained(IndexedScorer.of(problem, scorer))


def seconds_needed(problem: LogProblem) -> float:
    """Estimate the time of a fit with default settings, on one core."""
    seconds_per_logged_row = 2e-6
    if problem.context.kind is not Feedback.POSITIVES:
        n_described_sides = bool(problem.context.user_features) + bool(
            problem.context.item_features
        )
        seconds_per_logged_row += 2e-6 + 3e-7 * MOST_SLOPES * n_described_sides
    return (
        0.1
        + seconds_per_logged_row * len(problem.log)
        + 1e-5 * len(problem.random or ())
        + 3e-5 * sum(problem.shape)
    )


def _bytes_needed(problem: LogProblem, settings: CorrectedSettings) -> float:
    per_id = 3000 + 60 * settings.components
    per_random_row = 2000 + 8 * settings.components
    per_logged_row = 150
    if problem.context.user_features or problem.context.item_features:
        per_logged_row += 8 * MOST_SLOPES
    return (
        per_id * sum(problem.shape)
        + per_random_row * len(problem.random or ())
        + per_logged_row * len(problem.log)
    )


CORRECTED = Method(
    name="corrected",
    settings=CorrectedSettings,
    learner=CorrectedLearner,
    bytes_needed=_bytes_needed,
    memory_settings="components",
    access=lambda settings: Access.LOG_AND_RANDOM,
    calibrates_itself=True,
)
