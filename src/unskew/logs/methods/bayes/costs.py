"""Estimates of the memory and time that a fit takes. The constants come from measurements."""

from unskew.logs.data.features import Features
from unskew.logs.methods.bayes.covariates import MAX_FEATURE_COMPONENTS
from unskew.logs.methods.bayes.layout import MAX_SLOPES
from unskew.logs.methods.bayes.settings import BayesSettings, count_sampler_rows, sizes_of
from unskew.logs.methods.problem import LogProblem


def bytes_needed(problem: LogProblem, settings: BayesSettings) -> float:
    """Estimate the peak memory of a fit in this process."""
    sizes = sizes_of(problem, settings)
    n_features, n_slopes = _count_features_and_slopes(problem)
    width = sizes.rank + 3 + n_slopes
    if problem.random:
        width += 12 + n_slopes
    per_id = 12 * (sizes.components + n_features) + (32 + settings.draws) * width + 36 * sizes.rank

    share_in_memory = len(problem.log) / problem.rows  # a log in shards has its room already
    for_rows = 50 * share_in_memory * count_sampler_rows(problem, settings)
    return for_rows + per_id * sum(problem.shape)


def device_bytes(problem: LogProblem, settings: BayesSettings) -> float:
    """Estimate a GPU's part of that: the sweeps' rows and vectors, and not the set-up or draws."""
    sizes = sizes_of(problem, settings)
    per_id = 4 * sizes.components + 32 * (sizes.rank + 3)
    share_in_memory = len(problem.log) / problem.rows
    for_rows = 30 * share_in_memory * count_sampler_rows(problem, settings)
    return for_rows + per_id * sum(problem.shape)


def seconds_needed(problem: LogProblem, settings: BayesSettings) -> tuple[float, float]:
    """Estimate the seconds for the set-up, and for each sweep, on one ordinary core."""
    sizes = sizes_of(problem, settings)
    n_features, n_slopes = _count_features_and_slopes(problem)
    n_covariates = sizes.components + n_features
    n_rows = count_sampler_rows(problem, settings)
    n_users, n_items = problem.shape

    def side_ns(n_ids: int, width: int) -> float:
        per_id = 700 + 3 * width**2 + n_covariates * width / 4
        return n_rows * (12 + width**2 / 50) + n_ids * per_id

    setup_ns = n_rows * (800 + 4 * sizes.components)
    setup_ns += (n_users + n_items) * (5000 + n_covariates**2)
    sweep_ns = 60 * n_rows + side_ns(n_users, sizes.rank + n_slopes) + side_ns(n_items, sizes.rank)
    sweep_ns += 300 * n_covariates**2
    return 1e-9 * setup_ns, 0.004 + 1e-9 * sweep_ns


def _count_features_and_slopes(problem: LogProblem) -> tuple[int, int]:
    """Bound the number of both sides' feature components, and of the users' slopes."""
    user_components = _count_components(problem.context.user_features)
    item_components = _count_components(problem.context.item_features)
    return user_components + item_components, min(MAX_SLOPES, item_components)


def _count_components(features: Features | None) -> int:
    if not features:
        return 0
    return min(MAX_FEATURE_COMPONENTS, len(features.names.categories))
