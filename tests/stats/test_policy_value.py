import json
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from scipy.stats import ttest_1samp

from benchmarks.impressions import Case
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
    assert rows.doubly_robust(rows.switch_weights(0.5)) == pytest.approx(0.375 + 0.25 / 4)
    shrunk = 0.5 * 2 / 4.25 - 0.25 * 4 / 5 + 0.5 * 16 / 20
    assert rows.doubly_robust(rows.shrinkage_weights(4)) == pytest.approx(0.375 + shrunk / 4)


@pytest.mark.parametrize("binary", [True, False])
def test_every_interval_covers_its_truth_about_95_times_in_100(binary):
    """Three items, a policy that prefers the one least logged, and a wrong reward model."""
    logging_policy = np.array([0.6, 0.3, 0.1])
    new_policy = np.array([0.2, 0.3, 0.5])
    mean_rewards = np.array([0.2, 0.3, 0.5])
    predicted = np.array([0.3, 0.25, 0.35])
    value = new_policy @ mean_rewards
    logged = logging_policy @ mean_rewards
    truths = dict.fromkeys(["ips", "snips", "dr", "sndr", "value"], value)
    truths |= {"logged": logged, "lift": value - logged}

    rng = np.random.default_rng(0)
    rows = 400
    covered = {name: [] for name in truths}
    for _ in range(500):
        items = rng.choice(3, rows, p=logging_policy)
        if binary:
            rewards = rng.binomial(1, mean_rewards[items]).astype(float)
        else:
            rewards = rng.normal(mean_rewards[items], 0.5)
        weights = (new_policy / logging_policy)[items]
        expected = np.full(rows, new_policy @ predicted)
        log = OffPolicyEstimator(rewards, weights, predicted[items], expected, np.arange(rows))
        estimates = log.estimators()
        estimates |= {"value": log.value(), "logged": log.logged(), "lift": log.lift()}
        for name, truth in truths.items():
            covered[name].append(estimates[name].low <= truth <= estimates[name].high)

    # The margin is three standard errors.
    coverage = {name: np.mean(hits) for name, hits in covered.items()}
    assert coverage == pytest.approx(dict.fromkeys(truths, 0.95), abs=0.03)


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


def test_the_points_equal_those_of_open_bandit_pipeline():
    """`python -m benchmarks.record_obp` recorded the log and OBP's estimates."""
    recorded = json.loads(Path(__file__).with_name("open_bandit_pipeline.json").read_text())
    arrays = {name: np.array(values) for name, values in recorded["log"].items()}
    policy = arrays["action_dist"]
    predicted = arrays["estimated_rewards_by_reg_model"]
    rows = np.arange(len(policy))
    shown = rows, arrays["action"]
    log = OffPolicyEstimator(
        arrays["reward"].astype(float),
        policy[shown] / arrays["pscore"],
        predicted[shown],
        (policy * predicted).sum(1),
        rows,
    )

    names = {"DM": "direct", "IPS": "ips", "SNIPS": "snips", "DR": "dr", "SNDR": "sndr"}
    points = {name: log.estimators()[key].value for name, key in names.items()}
    for threshold in 10, 30, 100:
        points[f"Switch-DR {threshold}"] = log.doubly_robust(log.switch_weights(threshold))
    for penalty in 100, 1000, 10_000:
        points[f"DRos {penalty}"] = log.doubly_robust(log.shrinkage_weights(penalty))
    assert points == pytest.approx(recorded["estimates"], rel=1e-12)
