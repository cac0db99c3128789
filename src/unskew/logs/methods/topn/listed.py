"""The list methods by name, with the time and memory that each is expected to take."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from unskew.core.method import Method
from unskew.logs.methods.learner import IndexedScorer
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.topn import learners
from unskew.logs.methods.topn.learners import (
    AlsSettings,
    GraphSettings,
    ListSettings,
    RidgeSettings,
)
from unskew.logs.methods.topn.ridge import most_inputs

ListMethod: TypeAlias = Method[LogProblem, IndexedScorer]


def _bytes(problem: LogProblem, settings: Any) -> float:
    rank = getattr(settings, "rank", None) or 0
    return (
        250 * len(problem.log) + min(4000 * problem.shape[1], 2e9) + 16 * rank * sum(problem.shape)
    )


def _method(name: str, settings: Any, learner: Any, **more: Any) -> ListMethod:
    return Method(name, settings, learner, _bytes, "rank or most_weights", ranks_only=True, **more)


_PLAIN = {"memory": 0, "discount": 0, "disliked": 0}
"""The baselines are as published, unless told otherwise. `auto` searches these too."""
EASE = _method("ease", RidgeSettings, learners.Ease, simple=True, defaults=_PLAIN | {"scaling": 0})
ALS = _method("als", AlsSettings, learners.Als, simple=True, defaults=_PLAIN)
GRAPH = _method("graph", GraphSettings, learners.Graph)
NEXT_ITEM = _method("next-item", RidgeSettings, learners.NextItem)
METHODS = EASE, ALS, GRAPH, NEXT_ITEM

AUDIENCE = _method("audience", ListSettings, learners.Audience, defaults=_PLAIN)
CONTENT = _method("content", ListSettings, learners.Content)


@dataclass(frozen=True)
class Cost:
    """In seconds of one core."""

    training: float
    per_user: float


def cost(method: ListMethod, problem: LogProblem) -> Cost:
    (users, items), rows = problem.shape, len(problem.log)
    pairs = float(np.square(problem.seen.sum(1), dtype=float).sum())
    inputs = most_inputs(items)
    blocks = items * inputs * (inputs * 6e-11 + 1.5e-8) * (1 + (items > inputs))
    linked = 3e-9 * items + 4e-7 * rows / users
    graph, als = (cls.usual_rank(problem.shape, rows) for cls in (learners.Graph, learners.Als))
    costs = {
        EASE.name: Cost(blocks + 5e-9 * pairs + 2e-9 * rows * items / inputs, linked),
        NEXT_ITEM.name: Cost(2 * blocks + rows * (2e-6 + 1e-8 * items / inputs), linked),
        GRAPH.name: Cost(
            5e-9 * pairs + graph * (1.4e-8 * rows + 5e-10 * graph * min(users, items)),
            linked + 2.5e-11 * graph * items,
        ),
        ALS.name: Cost(
            als * (2e-8 * rows + 1e-9 * als * (users + items)), (3e-9 + 2.5e-11 * als) * items
        ),
    }
    return costs.get(method.name, Cost(2e-7 * rows, 3e-9 * items))
