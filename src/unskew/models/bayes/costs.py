"""What a fit will take, estimated from the sizes of its data."""

from unskew.models.bayes.facts import MOST_FEATURES
from unskew.models.bayes.layout import MOST_SLOPES
from unskew.models.bayes.learner import rows_of, sizes_of
from unskew.models.bayes.settings import BayesSettings
from unskew.models.pairs.problem import Problem


def bytes_needed(problem: Problem, settings: BayesSettings) -> float:
    sizes, (features, slopes) = sizes_of(problem, settings), _feature_counts(problem)
    width = sizes.rank + 3 + slopes + (12 + slopes) * bool(problem.random)
    per_id = (
        12 * (sizes.components + features) + 2 * (12 + settings.draws) * width + 70 * sizes.rank
    )
    return 100 * rows_of(problem, settings) + per_id * sum(problem.shape)


def seconds_needed(problem: Problem, settings: BayesSettings) -> tuple[float, float]:
    """To set up, and for each sweep, on one ordinary core."""
    sizes, (features, slopes) = sizes_of(problem, settings), _feature_counts(problem)
    rows, (users, items) = rows_of(problem, settings), problem.shape
    facts = sizes.components + features

    def side(ids: int, width: int) -> float:
        return rows * (20 + width**2 / 30) + ids * (1000 + 5 * width**2 + facts * width / 4)

    sweep = 100 * rows + side(users, sizes.rank + slopes) + side(items, sizes.rank)
    set_up = rows * (1500 + 8 * sizes.components) + (users + items) * (5000 + facts**2)
    return 1e-9 * set_up, 0.004 + 1e-9 * (sweep + 300 * facts**2)


def _feature_counts(problem: Problem) -> tuple[int, int]:
    """At most how many components of features there are, and how many slopes."""
    tables = problem.context.user_features, problem.context.item_features
    users, items = (min(MOST_FEATURES, len(t.names.categories)) if t else 0 for t in tables)
    return users + items, min(MOST_SLOPES, items)
