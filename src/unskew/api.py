"""The Python form of the commands. Users import these from `unskew`."""

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

from unskew.core.imputed import Imputed
from unskew.core.model import Model
from unskew.core.reader import Account
from unskew.errors import ConfigError
from unskew.io import Column, Source, read_table
from unskew.kinds import readers
from unskew.kinds.proposal import proposed_beside
from unskew.kinds.stored import load_model
from unskew.progress import Progress, silent
from unskew.roles import Roles, showing_roles
from unskew.stats.estimate import Estimate

if TYPE_CHECKING:
    from unskew.core.audit import Audit
    from unskew.recipes import Recipe


@showing_roles
def check(data: Source, **roles: Unpack[Roles]) -> Account:
    """Say how some data is read, and account for every row.

    Args:
        data: A path, a pandas, Polars or Arrow table, or an array.
        **roles: What its columns are. Without them, some are proposed.

    Returns:
        An account that prints as text. Its `summary` has the same as a dict.

    Example:
        >>> unskew.check(log).summary["proposed_roles"]
        {'user': 'user', 'item': 'item', 'label': 'stars'}
    """
    proposed = proposed_beside(data, roles)
    flags = (
        f"--{role.replace('_', '-')}" + ("" if column is True else f" {shlex.quote(column)}")
        for role, column in proposed.items()
    )
    proposal = [f"Proposed roles: {' '.join(flags)}"] if proposed else []
    if "variable" in proposed and not (roles.get("label") or "label" in proposed):
        lines = [*proposal, "These are events. Add --outcomes FILE and its --label COLUMN."]
        return Account({"task": "series", "proposed_roles": proposed}, lines)
    account = readers.read_given(data, {**roles, **proposed}).account()
    return Account(account.summary | {"proposed_roles": proposed}, proposal + account.lines)


@showing_roles
def fit(
    data: Source,
    *,
    method: "str | Recipe | None" = None,
    settings: Mapping[str, Any] | None = None,
    trials: int | None = None,
    journal: str | os.PathLike[str] | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
    **roles: Unpack[Roles],
) -> Model:
    """Train one model. Its settings are chosen on held-out rows, and it then learns from all.

    Args:
        data: A path, a pandas, Polars or Arrow table, or an array.
        method: A method's name, or a recipe of your own. The default is `auto`.
        settings: Those that you fix, such as `{"rank": 16}`.
        trials: Tune with Optuna for this many trials, in place of the quick search.
        journal: A file of those trials, from which tuning resumes.
        seed: The same seed gives the same model.
        device: `auto`, `cpu` or `cuda`.
        progress: Called with what is being done, how much is done, and the total.
        **roles: What the columns are, which decides the task. With `user` and `item` it is a
            log, with `counts=True` a count matrix, and otherwise a table with a `label`.

    Returns:
        The model, which reads new rows by the same column names.

    Example:
        >>> unskew.fit(visits, id="visit", label="died", method="boosting").task
        'table'
    """
    from unskew.core.searching import Job  # only fitting needs torch
    from unskew.kinds.tasks import TASKS, method_of

    job, given = Job.final(seed, device, progress, trials, journal), settings or {}
    rows = readers.read_given(data, roles).data
    task = TASKS[rows.task]
    chosen = task.default(rows, given) if method is None else method_of(task, method)
    return task.fit_all(chosen.candidate(given), rows, job)


def load(folder: str | os.PathLike[str]) -> Model:
    """Open a saved model. It needs neither its training data nor a GPU.

    Args:
        folder: What `Model.save` or `unskew fit` wrote.

    Returns:
        The model.

    Example:
        >>> unskew.fit(log, user="user", item="item", method="popular").save("model")
        >>> unskew.load("model").method
        'popular'
    """
    return load_model(Path(folder))


def evaluate(
    scores: Source,
    *,
    label: Column,
    score: Column = "score",
    user: Column | None = None,
    item: Column | None = None,
    id: Column | None = None,
    group: Column | None = None,
    positive: str | None = None,
    propensity: Column | None = None,
    cutoffs: Sequence[int] = (5,),
    without_positives: Literal["skip", "zero", "one"] = "skip",
) -> dict[str, Estimate]:
    """Measure anyone's scores, with 95% intervals over users or, in a table, groups or rows.

    Args:
        scores: Rows that have a label and a score.
        label: The column of labels.
        score: The column of scores.
        user: The column of user ids. Without it, the rows are a table's.
        item: The column of item ids.
        id: A table's column of case ids.
        group: A table's column that marks rows which are not independent.
        positive: Which labels are positive, such as `">=4"`.
        propensity: Each row's chance of being logged. With it, the loss over all pairs is
            estimated too: `log_loss_ips`, `log_loss_snips`, `log_loss_dr` and so on.
        cutoffs: For NDCG and recall.
        without_positives: The NDCG of a user who has no positive.

    Returns:
        An estimate for each metric, by name.

    Example:
        >>> scored = log.assign(score=log["stars"])
        >>> unskew.evaluate(scored, user="user", label="stars")["rmse"].value
        0.0
    """
    if min(cutoffs, default=0) < 1 or without_positives not in ("skip", "zero", "one"):
        raise ConfigError("Give cutoffs of 1 or more, and without_positives as skip, zero or one.")
    if propensity is not None and item is None:
        raise ConfigError("Estimates over all pairs need the items. Give --item COLUMN.")
    if item is not None and user is None:
        raise ConfigError("Items are ranked for users. Give --user COLUMN too.")
    ids = {"user": user, "item": item, "id": id, "group": group}
    _, wanted = readers.reader_for(ids | {"label": label, "propensity": propensity})
    table = read_table(scores, wanted | {"score": score}).complete_in("user", "item", "label")
    if user is None:
        return readers.evaluate_cases(table, positive)
    return readers.evaluate_pairs(table, positive, cutoffs, without_positives)


def audit_sparsity(
    model: Model | Callable[[Any], Any],
    rows: Any,
    targets: Any = None,
    *,
    groups: Any = None,
    seed: int = 0,
    outcomes: Source | None = None,
    layer: str | None = None,
    cells: Literal["rows", "columns"] | None = None,
) -> "Audit":
    """Test whether a model predicts from how many values a row has.

    Args:
        model: An unskew model. Or any function that takes a frame, array or tensor like `rows`,
            with NaN for gaps, and gives a number for each row: `predict_proba` will do.
        rows: In the form that the model was trained on.
        targets: For a function. They tell an artefact from a count that carries information.
        groups: For a function. They mark rows that are not independent.
        seed: Decides which values are hidden.
        outcomes: For a model of events: a file with each id's label.
        layer: For a model of counts: the layer that holds them.
        cells: For a model of counts: whether cells are in `rows` or `columns`.

    Returns:
        The drift, its likely cause, and a `sentence` that says both.

    Example:
        >>> labs = visits[["age", "lactate", "sodium", "excess"]]
        >>> unskew.audit_sparsity(lambda rows: rows.sum(axis=1), labs).outcome
        'sparsity bias'
    """
    if not isinstance(model, Model):
        from unskew.core.foreign import audit_callable

        return audit_callable(model, rows, targets, groups, seed)
    if targets is not None or groups is not None:
        raise ConfigError("An unskew model finds its label and groups in the rows. Leave them out.")
    from unskew.kinds.tasks import TASKS

    task, given = TASKS[model.task], {"outcomes": outcomes, "layer": layer, "cells": cells}
    options = {name: value for name, value in given.items() if value is not None}
    for name in options.keys() - set(task.audit_options):
        raise ConfigError(f"--{name} is not for a {model.task} model. Omit it.")
    return task.audit(model, rows, seed, **options)


@showing_roles
def impute(
    data: Any,
    *,
    method: str = "auto",
    settings: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
    **roles: Unpack[Roles],
) -> Imputed:
    """Fill a table's gaps or, with `counts=True`, a count matrix's zeros.

    Args:
        data: A path, a table in memory, a matrix or an AnnData.
        method: Such as `mice` for a table, or `autoimpute-sn` for counts.
        settings: For counts, those that you fix.
        out: For counts, a file to write a block at a time, so that the result need not fit in
            memory.
        seed: The same seed gives the same values.
        device: `auto`, `cpu` or `cuda`.
        progress: Called with what is being done, how much is done, and the total.
        **roles: What the columns are. Those that have a role are neither read nor filled.

    Returns:
        The filled values, and what was done.

    Example:
        >>> filled = unskew.impute(visits, id="visit", label="died", method="mean").values
        >>> int(filled.isna().sum().sum())
        0
    """
    from unskew.core.searching import Job
    from unskew.kinds.tasks import TASKS

    job, (reader, given) = Job.final(seed, device, progress), readers.reader_for(roles)
    path = None if out is None else Path(out)
    return TASKS[reader.task].impute(data, given, method, settings or {}, path, job)
