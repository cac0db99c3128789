"""Measure two columns of scores on the random rows that a team has so far."""

from collections.abc import Sequence
from dataclasses import replace

from unskew.core.scores import Measured, score_roles
from unskew.errors import ConfigError
from unskew.io import Column, Source, read_table
from unskew.io.non_cases import only_cases
from unskew.logs.evaluation.external_scores import evaluate_pairs
from unskew.logs.readers.log_file import LogRoles


def measure_pilot(
    log: Source,
    roles: LogRoles,
    random: Source | None,
    positive: str | None,
    scores: Sequence[Column],
) -> dict[str, Measured]:
    """Return each score's figures, from the random file or else the log's flagged rows."""
    if len(scores) != 2:
        raise ConfigError("A plan is for the difference between two models. Give --score twice.")
    if roles.user is None or roles.label is None or (random is None and roles.random_flag is None):
        raise ConfigError(
            "Scores are measured on the random rows so far. Give --user, --label, and --random "
            "or --random-flag, or leave out --score."
        )
    by_role = score_roles(scores)
    columns = {"user": roles.user, "label": roles.label} | by_role
    if roles.random_flag is None:
        table = read_table(roles.side_file(random), columns, conventions=roles.conventions)
        table = only_cases(table)
    else:
        columns["random_flag"] = roles.random_flag
        table = read_table(roles.main_file(log), columns, conventions=roles.conventions)
        table = only_cases(table).complete_in("user", "label")
        table = replace(table, frame=table.frame[table.flags("random_flag")])
    table = table.complete_in("user", "label")
    return {
        str(column): evaluate_pairs(table.with_copy(role, "score"), positive, (), "skip")
        for role, column in by_role.items()
    }
