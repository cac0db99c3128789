"""Weights that make a log's rows stand for all pairs, for a trainer of the user's own.

A row's weight is its inverse propensity, as in the recipes. A random sample then corrects what
propensities cannot see: the weights are tilted until the log agrees with it in the label, in the
popularity of items and the activity of users, and in the label's trend with each.
"""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unskew.core.reader import WeightRequest
from unskew.errors import ConfigError, DataError
from unskew.io import Source, Table, read_whole
from unskew.io.columns import as_written
from unskew.io.threshold import IS_ONE, positive_rule
from unskew.io.weight_column import with_weights
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Feedback, LogMetadata, Observations
from unskew.logs.data.overlap import overlap_warning, require_shared_ids
from unskew.logs.data.profile import LogProfile
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.policy.mixed_log import is_mixed
from unskew.logs.readers.log_file import read_own
from unskew.logs.readers.roles import LogRoles
from unskew.stats.raking import raked

logger = logging.getLogger(__name__)

_MAX_FITTED_WEIGHT = 5
_MAX_LOGGED_WEIGHT = 50
"""Multiples of the average. Recorded propensities are exact, so they need less clipping."""
_LABEL_PRIOR_SD = 3
_TREND_PRIOR_SD = 0.3
_FEWEST_RANDOM_ROWS = 30
_UNUSABLE_ROLES = {
    "repeats": "Every row gets a weight, and a pair's repeats share it",
    "conversion": "For conversions, give the clicked rows with the conversion as --label",
    "weight": "Multiply your own weights by these afterwards",
}


def weigh_log(
    log: Source, roles: LogRoles, options: Mapping[str, Any], request: WeightRequest
) -> pd.DataFrame:
    """Return the log's complete rows, in order and with all their columns, and their weights."""
    _check_roles(roles)
    # Without times, the reader keeps the rows in the file's order.
    roles = roles.model_copy(update={"time": None})
    sides = {name: options.get(name) for name in ("user_features", "item_features", "positive")}
    data, (table, *_) = read_own(log, roles, options.get("random"), **sides)
    rows = _as_written(log, roles, table)

    is_logged = np.ones(len(table.frame), np.bool_)
    if is_mixed(table):
        data, _ = read_own(log, roles.model_copy(update={"random_flag": None}), **sides)
        logger.info("The propensities cover the random rows too, so all rows are weighted by them.")
    elif roles.random_flag is not None:
        is_logged = ~table.flags("random_flag")

    data = _with_rule(data, options.get("positive"))
    weights = np.ones(len(rows))  # a random row stands for all pairs as it is
    weights[is_logged] = _corrected(_inverse_propensities(data, request), data)
    return with_weights(rows, weights, table.origin)


def _check_roles(roles: LogRoles) -> None:
    for role, advice in _UNUSABLE_ROLES.items():
        if getattr(roles, role) is not None:
            raise ConfigError(f"Weights take no --{role}. {advice}.")
    if roles.user is None and roles.propensity is None:
        raise ConfigError("Weights need --user COLUMN, or the log's own --propensity COLUMN.")
    if roles.position is not None:
        logger.info("The weights undo which items were shown, and not the effect of their slots.")


def _as_written(log: Source, roles: LogRoles, table: Table) -> pd.DataFrame:
    """Return every column of the rows that the reader kept."""
    optional = roles.columns.keys() - table.columns.keys()
    whole = read_whole(roles.main_file(log), roles.columns, optional)
    return as_written(log, whole, table.frame.index)


def _with_rule(data: Observations, positive: str | None) -> Observations:
    """Set the positive rule, if there is one. Repeats and ratings stay as they are."""
    rule = positive_rule(positive, *(part.labels for part in data.parts().values()))
    log = replace(data.log, positive=rule)
    kind = Feedback.RATINGS
    if (log.labels == 1).all():
        log = replace(log, positive=IS_ONE)
        kind = Feedback.POSITIVES
    random = None
    if data.random:
        random = replace(data.random, positive=rule)
    if random and kind is Feedback.POSITIVES and rule is None:
        raise ConfigError("Say which of the random sample's labels are positive: --positive '>=4'.")
    return Observations(log, random, replace(data.context, kind=kind))


def _inverse_propensities(data: Observations, request: WeightRequest) -> np.ndarray:
    """Return the clipped inverse propensities, with a mean of 1."""
    log = data.log
    repeats = np.ones(len(log), np.int64)
    if "propensity" in log.extras:
        source = "the logged propensities"
        inverses = 1 / log.extras["propensity"]
        most = request.max_weight or _MAX_LOGGED_WEIGHT
    else:
        source = "propensities that are fitted to which pairs were logged"
        if data.context.kind is Feedback.POSITIVES:
            source = "the root of each item's popularity"
        inverses = 1 / _fitted_propensities(log, data.context, request.seed)
        most = request.max_weight or _MAX_FITTED_WEIGHT
        _, pairs, counts = np.unique(log.pair_keys(), return_inverse=True, return_counts=True)
        repeats = counts[pairs]

    clipped = _clipped(inverses, most)
    share = np.mean(clipped < inverses)
    logger.info("The weights invert %s, %.1f%% of which are clipped.", source, 100 * share)
    weights = clipped / repeats
    return weights / weights.mean()


def _clipped(weights: np.ndarray, most: float) -> np.ndarray:
    """Clip at `most` times the mean that is left, so that one outlier cannot raise the limit."""
    ordered = np.sort(weights)
    n_above = np.arange(len(ordered))[::-1]
    totals = ordered.cumsum()
    # The largest weight that is within the limit when all above it are cut to its size.
    is_within = ordered * len(ordered) <= most * (totals + n_above * ordered)
    last = np.flatnonzero(is_within).max(initial=0)
    if n_above[last] == 0:
        return weights
    return weights.clip(max=most * totals[last] / (len(ordered) - most * n_above[last]))


def _fitted_propensities(log: Interactions, context: LogMetadata, seed: int) -> np.ndarray:
    """Fit the propensities that `ips` would train with. They read no label."""
    import torch  # slow to import, and logged propensities do without

    from unskew.logs.methods.debiasing.nominal import nominal_propensities
    from unskew.logs.methods.debiasing.settings import RecipeSettings
    from unskew.logs.methods.problem import LogProblem

    if log.positive is None:  # a recipe's problem needs labels of 0 and 1
        log = replace(log, labels=1.0 * (log.labels > log.labels.mean()), positive=IS_ONE)
    problem = LogProblem(log, None, None, LogProfile.of(log), seed, torch.device("cpu"), context)
    return nominal_propensities(problem, RecipeSettings())(log).astype(np.float64)


def _corrected(weights: np.ndarray, data: Observations) -> np.ndarray:
    """Rake the weights to the random rows that the log could have held."""
    log = data.log
    random = data.random
    if not random:
        logger.info("They cannot undo a bias that acts through the label. --random can.")
        return weights

    sides = ["items"]
    if not data.context.anonymous:
        sides.append("users")
        require_shared_ids(log, random)
        if reason := overlap_warning(log, random):
            raise DataError(f"{reason} Leave out --random.")
    if data.context.kind is Feedback.POSITIVES:
        random = random[random.targets == 1]
    for side in sides:
        random = random[Vocabulary.of(getattr(log, side)).encode(getattr(random, side)) != UNKNOWN]
    if len(random) < _FEWEST_RANDOM_ROWS:
        raise DataError(
            f"Only {len(random)} random rows are like the log's, and a correction needs "
            f"{_FEWEST_RANDOM_ROWS}. Give more, or leave out --random and --random-flag."
        )

    features = _features(log, random, sides)
    prior_sd = np.full(features.shape[1], _TREND_PRIOR_SD)
    prior_sd[0] = _LABEL_PRIOR_SD
    corrected = raked(weights, features[: len(log)], features[len(log) :], prior_sd)
    message = f"{len(random):,} random rows correct them"
    if data.context.kind is not Feedback.POSITIVES:
        before, after = (np.average(log.targets, weights=w) for w in (weights, corrected))
        message += (
            f": the mean label is {log.targets.mean():.3f} in the log, {before:.3f} by "
            f"propensities alone, {after:.3f} corrected and {random.targets.mean():.3f} at random"
        )
    logger.info("%s.", message)
    return corrected


def _features(log: Interactions, random: Interactions, sides: list[str]) -> np.ndarray:
    """Return, for the rows of both: the label, each side's log count, and their products."""
    label = _standardised(np.concatenate([log.targets, random.targets]))
    columns = [label]
    for side in sides:
        ids = Vocabulary.of(getattr(log, side))
        logged = ids.encode(getattr(log, side))
        drawn = ids.encode(getattr(random, side))
        counts = _standardised(np.log(np.bincount(logged))[np.concatenate([logged, drawn])])
        columns += [counts, label * counts]
    return np.column_stack(columns)


def _standardised(values: np.ndarray) -> np.ndarray:
    if np.ptp(values) == 0:
        return np.zeros(len(values))
    return (values - values.mean()) / values.std()
