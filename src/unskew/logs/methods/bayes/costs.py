"""What a fit will take, estimated from the sizes of its data."""

from unskew.logs.methods.bayes.covariates import MOST_FEATURES
from unskew.logs.methods.bayes.layout import MOST_SLOPES
from unskew.logs.methods.bayes.settings import BayesSettings, rows_of, sizes_of
from unskew.logs.methods.problem import LogProblem


def bytes_needed(problem: LogProblem, settings: BayesSettings) -> float:
    sizes, (features, slopes) = sizes_of(problem, settings), _feature_counts(problem)
    width = sizes.rank + 3 + slopes + (12 + slopes) * bool(problem.random)
    per_id = 12 * (sizes.components + features) + (32 + settings.draws) * width + 36 * sizes.rank
    here = len(problem.log) / problem.rows  # a log in shards has its room already
    return 50 * here * rows_of(problem, settings) + per_id * sum(problem.shape)


def seconds_needed(problem: LogProblem, settings: BayesSettings) -> tuple[float, float]:
    """To set up, and for each sweep, on one ordinary core."""
    sizes, (features, slopes) = sizes_of(problem, settings), _feature_counts(problem)
    rows, (users, items) = rows_of(problem, settings), problem.shape
    covariates = sizes.components + features

    def side(ids: int, width: int) -> float:
        return rows * (20 + width**2 / 30) + ids * (1000 + 5 * width**2 + covariates * width / 4)

    sweep = 100 * rows + side(users, sizes.rank + slopes) + side(items, sizes.rank)
    set_up = rows * (1500 + 8 * sizes.components) + (users + items) * (5000 + covariates**2)
    return 1e-9 * set_up, 0.004 + 1e-9 * (sweep + 300 * covariates**2)


def _feature_counts(problem: LogProblem) -> tuple[int, int]:
    """At most how many components of features there are, and how many slopes."""
    tables = problem.context.user_features, problem.context.item_features
    users, items = (min(MOST_FEATURES, len(t.names.categories)) if t else 0 for t in tables)
    return users + items, min(MOST_SLOPES, items)
