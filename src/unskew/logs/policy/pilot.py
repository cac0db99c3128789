"""Measure the noise of two models' difference, on the random rows that a team has so far."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.stats import rankdata

from unskew.core.scores import are_probabilities, score_roles
from unskew.errors import ConfigError, DataError
from unskew.io import Column, Source, Table, read_table
from unskew.io.non_cases import only_cases
from unskew.io.threshold import labels_under, positive_rule
from unskew.logs.readers.roles import LogRoles
from unskew.stats.estimate import FEWEST_USERS
from unskew.stats.metrics import log_losses


@dataclass(frozen=True)
class Noise:
    """The variance of a paired difference on n rows, over users: `by_row` / n + `by_users`."""

    by_row: float
    by_users: float
    """What more rows of the same users leave, where one model suits some users better."""

    @classmethod
    def of(cls, influence: np.ndarray, users: np.ndarray) -> Self:
        """Split the variance of a mean. `by_users` is from the products of one user's rows."""
        centred = influence - influence.mean()
        totals = np.bincount(users, centred)
        products = totals @ totals - centred @ centred
        return cls(float(centred.var()), max(0.0, float(products) / len(centred) ** 2))


@dataclass(frozen=True)
class Pilot:
    """Two columns of scores, and the noise of their difference in each metric that has any."""

    names: tuple[str, str]
    noise: dict[str, Noise]

    @classmethod
    def read(
        cls,
        log: Source,
        roles: LogRoles,
        random: Source | None,
        rule: str | None,
        scores: Sequence[Column],
    ) -> Self:
        """Read the scores from the random file, or else from the log's flagged rows."""
        if len(scores) != 2:
            raise ConfigError("A plan is for the difference of two models. Give --score twice.")
        by_role = score_roles(scores)
        table = _random_rows(log, roles, random, by_role)
        users = table.ids("user").codes
        labels = labels_under(table, rule, strict=True)
        positive = positive_rule(rule, labels)
        assert positive
        targets = positive(labels)
        if min(len(np.unique(users)), targets.sum(), (~targets).sum()) < FEWEST_USERS:
            raise DataError(
                f"Measuring scores takes random rows with {FEWEST_USERS} users, and as many "
                "positives and negatives. Give more, or leave out --score."
            )

        first, second = map(table.numbers, by_role)
        influences = {}
        if are_probabilities(np.append(first, second), expected=False):
            influences["log_loss"] = log_losses(targets, first) - log_losses(targets, second)
        influences["auc"] = _auc_influence(targets, first) - _auc_influence(targets, second)
        noise = {
            name: Noise.of(influence, users)
            for name, influence in influences.items()
            if influence.any()
        }
        if not noise:
            raise DataError("The two scores rank the random rows alike. Give two that differ.")
        return cls((str(scores[0]), str(scores[1])), noise)


def _random_rows(
    log: Source, roles: LogRoles, random: Source | None, scores: dict[str, Column]
) -> Table:
    if roles.user is None or roles.label is None:
        raise ConfigError("Scores are measured over users. Give --user COLUMN and --label COLUMN.")
    columns = {"user": roles.user, "label": roles.label} | scores
    source = roles.side_file(random)
    if roles.random_flag is not None:
        columns["random_flag"] = roles.random_flag
        source = roles.main_file(log)
    table = read_table(source, columns, conventions=roles.conventions)
    table = only_cases(table).complete_in("user", "label")
    if roles.random_flag is None:
        return table
    return replace(table, frame=table.frame[table.flags("random_flag")])


def _auc_influence(is_positive: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return each row's influence on the AUC, from its placement (DeLong and others, 1988)."""
    ranks = rankdata(scores)
    influence = np.empty(len(scores))
    for in_class, sign in (is_positive, 1), (~is_positive, -1):
        others_below = (ranks[in_class] - rankdata(scores[in_class])) / np.sum(~in_class)
        influence[in_class] = sign * (others_below - others_below.mean()) / in_class.mean()
    return influence
