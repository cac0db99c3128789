"""Regressions with inferred penalties, and curves from scores to log odds."""

import numpy as np
import pytest
from scipy.special import expit, logit

from unskew.stats.glmm import fit_terms
from unskew.stats.multilevel import Block, MultilevelTerm
from unskew.stats.score_curve import ScoreCurve


def test_it_recovers_coefficients_and_spread_and_shrinks_noise_away():
    rng = np.random.default_rng(0)
    useful, noise = rng.normal(3, 1, (400, 2)), rng.normal(size=(400, 30))
    effects = useful @ [0.8, -0.5] + rng.normal(0, 0.3, 400)
    keys = rng.integers(390, size=8000)  # the last ten keys have no rows
    targets = effects[keys] + rng.normal(size=8000)
    term = MultilevelTerm(keys, [Block(useful, 0.1), Block(noise, 0.1)], own_deviation=1)
    intercept, _ = fit_terms([term], targets, np.zeros(8000), binary=False)

    found, spurious = term.coefficients_by_block()
    assert found == pytest.approx([0.8, -0.5], abs=0.06)
    assert term.variance**0.5 == pytest.approx(0.3, abs=0.06)
    means = np.bincount(keys, targets) / np.bincount(keys)
    unshrunk = np.linalg.lstsq(np.c_[noise, useful, np.ones(400)][:390], means)[0][:30]
    assert np.linalg.norm(spurious) < 0.6 * np.linalg.norm(unshrunk)
    assert intercept + term.effects[390:] == pytest.approx(useful[390:] @ [0.8, -0.5], abs=0.2)


@pytest.mark.parametrize(
    "scale",
    [lambda z: 1e6 + 50 * z, lambda z: 1e-9 * z, expit, lambda z: np.exp(3 * z), np.round],
    ids=["shifted", "tiny", "probability", "heavy-tailed", "tied"],
)
def test_a_score_on_any_scale_is_calibrated_and_keeps_its_order(scale):
    rng = np.random.default_rng(0)
    truth = expit(rng.normal(-1, 2, 4000))
    scores = scale(logit(truth))
    curve = ScoreCurve.fit(scores, 1.0 * (rng.random(4000) < truth))
    assert np.abs(expit(curve(scores)) - truth).mean() < 0.04
    span = np.ptp(scores)
    beyond = np.linspace(scores.min() - span, scores.max() + span, 1001)
    assert (np.diff(curve(beyond)) > 0).all()
