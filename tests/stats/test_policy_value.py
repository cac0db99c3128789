import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import softmax
from scipy.stats import ttest_1samp

from benchmarks.impressions import Case, against_obp
from unskew.logs.policy.target_policy import Policy
from unskew.stats.policy_value import OffPolicyEstimator


def test_the_estimators_on_four_rows():
    rewards = np.array([1.0, 0, 1, 0])
    weights = np.array([0.5, 1, 4, 0])
    shown = np.array([0.5, 0.25, 0.5, 0.75])
    expected = np.array([0.5, 0.25, 0.5, 0.25])
    rows = OffPolicyEstimator(rewards, weights, shown, expected, np.arange(4))
    points = {name: estimate.value for name, estimate in rows.estimators().items()}
    by_hand = {"ips": 4.5 / 4, "snips": 4.5 / 5.5, "direct": 0.375, "dr": 0.375 + 2 / 4}
    by_hand["sndr"] = 0.375 + 2 / 5.5
    assert {name: points[name] for name in by_hand} == pytest.approx(by_hand)
    assert rows.doubly_robust(rows.switched(0.5)) == pytest.approx(0.375 + 0.25 / 4)
    shrunk = 0.5 * 2 / 4.25 - 0.25 * 4 / 5 + 0.5 * 16 / 20
    assert rows.doubly_robust(rows.shrunk(4)) == pytest.approx(0.375 + shrunk / 4)


@given(st.integers(0, 1000), st.booleans())
def test_every_interval_holds_its_estimate(seed, binary):
    rng = np.random.default_rng(seed)
    rewards = rng.random(60) < 0.2 if binary else rng.normal(size=60)
    guesses = rng.random((2, 60))
    rows = OffPolicyEstimator(
        rewards.astype(float), rng.pareto(1.5, 60), *guesses, rng.integers(30, size=60)
    )
    unbiased = [rows.estimators()[name] for name in ("ips", "snips", "dr", "sndr")]
    for estimate in (*unbiased, rows.value(), rows.lift(), rows.logged()):
        assert estimate.low <= estimate.value <= estimate.high


def test_copies_of_a_users_rows_do_not_narrow_the_interval():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=200), rng.exponential(size=200), *np.zeros((2, 200)), np.arange(200)
    once = OffPolicyEstimator(*columns).logged()
    often = OffPolicyEstimator(*(c.repeat(9) for c in columns)).logged()
    assert often.high - often.low == pytest.approx(once.high - once.low, rel=0.02)


def test_equal_clusters_get_students_interval():
    rng = np.random.default_rng(0)
    users = np.arange(4).repeat(50)
    rewards = np.tile([-0.1, 0.1], 100) + rng.normal(size=4)[users]
    found = OffPolicyEstimator(rewards, np.ones(200), *np.zeros((2, 200)), users).logged()
    expected = ttest_1samp(rewards.reshape(4, 50).mean(1), 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=0.02)


@pytest.mark.parametrize("users", [3, 10, 25])
@pytest.mark.parametrize("imbalance", [0, 1.2])
def test_intervals_cover_the_value_with_few_users(users, imbalance):
    rng = np.random.default_rng(0)
    held = []
    for _ in range(300):
        shares = softmax(imbalance * rng.normal(size=users))
        units = np.append(np.arange(users), rng.choice(users, 600, p=shares))
        clicks = rng.random(len(units)) < rng.uniform(0.1, 0.5, users)[units]
        weights = rng.choice([0.5, 1.5], len(units))
        guesses = np.full((2, len(units)), 0.3)
        found = OffPolicyEstimator(clicks.astype(float), weights, *guesses, units).value()
        held.append(found.low <= 0.3 <= found.high)
    assert 0.91 <= np.mean(held) < 1


@pytest.mark.parametrize("most", [2, 50])
def test_a_policys_mean_is_unbiased_however_few_of_its_items_are_visited(most):
    rng = np.random.default_rng(0)
    chances = rng.dirichlet(np.ones(30), 2)
    rewards = rng.random(60)
    policy = Policy(np.arange(20_000) % 2, sparse.csr_array(chances))
    means = np.zeros(2)
    for rows, entries, weights in policy.choices(np.arange(20_000), most, rng):
        np.add.at(means, rows % 2, weights * rewards[entries] / 10_000)
    assert means == pytest.approx((chances * rewards.reshape(2, 30)).sum(1), abs=0.006)


@pytest.mark.slow
def test_intervals_cover_the_truth_under_heavy_weights_and_rare_clicks():
    held = []
    for seed in range(12):
        case = Case.drawn("heavy", 0.02, 1, seed)
        for draw in range(10):
            found = case.valued(case.world.impressions(4000, draw))
            held.append(found.value.low <= case.truth[0] <= found.value.high)
    assert 0.9 <= np.mean(held) < 1


@pytest.mark.slow
def test_the_points_equal_those_of_open_bandit_pipeline():
    pytest.importorskip("obp", reason="Open Bandit Pipeline is not installed")
    _, result, _ = next(against_obp(None, worlds=range(1)))
    assert float(result.split()[2]) < 1e-12
