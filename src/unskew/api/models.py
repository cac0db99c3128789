"""`unskew.fit`, `unskew.load` and `unskew.audit_sparsity`: train, open and audit one model."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

from unskew.core.model import Model
from unskew.errors import ConfigError
from unskew.files import check_writable
from unskew.io import Source
from unskew.kinds.stored import load_model
from unskew.progress import Progress, silent
from unskew.roles import Roles, with_role_signature
from unskew.safeguards.outputs import protecting

if TYPE_CHECKING:
    from unskew.core.audit import Audit
    from unskew.recipes import Recipe
    from unskew.training.workers import Workers


@with_role_signature
def fit(
    data: Source,
    *,
    method: "str | Recipe | None" = None,
    settings: Mapping[str, Any] | None = None,
    trials: int | None = None,
    journal: str | os.PathLike[str] | None = None,
    seed: int = 0,
    device: str = "auto",
    cluster: Any = None,
    jobs: int = 1,
    checkpoint: str | os.PathLike[str] | None = None,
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
        cluster: A Dask scheduler's address, or a `Client`. Its workers read a log's files and
            share one fit of `bayes` or `als`. With another method they share the `trials`.
        jobs: The same with this many workers on this machine.
        checkpoint: A folder where `bayes` and `als` save their sweeps now and then. The same
            call goes on from there, and empties it when it ends.
        progress: Called with what is being done, how much is done, and the total.
        **roles: What the columns are, which decides the task. With `user` and `item` it is a
            log, with `counts=True` a count matrix, and otherwise a table with a `label`.

    Returns:
        The model, which reads new rows by the same column names.

    Examples:
        >>> unskew.fit(visits, id="visit", label="died", method="boosting").task
        'table'
    """
    from unskew.core.search import Job  # only fitting needs torch
    from unskew.kinds import readers
    from unskew.kinds.tasks import TASKS, method_of
    from unskew.training.checkpoints import Checkpoints

    job = Job.final(seed, device, progress, trials, journal)
    settings = settings or {}
    with protecting(data, *readers.files_among(roles)):
        if journal:
            check_writable(Path(journal))
        checkpoints = Checkpoints(Path(checkpoint)) if checkpoint else None

    with _connect_workers(cluster, jobs) as workers:
        job = replace(job, workers=workers, checkpoints=checkpoints)
        _, named_roles = readers.reader_for(roles)
        dataset: Any = readers.LOGS.read_in_shards(data, named_roles, method, settings, job)
        if dataset is None:
            dataset = readers.read_given(data, roles).data

        task = TASKS[dataset.task]
        if method is None:
            method = task.default_method
        candidate = task.configure(method_of(task, method), settings)
        model = task.fit_all(candidate, dataset, job)

    if checkpoints:
        checkpoints.clear()
    return model


@contextmanager
def _connect_workers(cluster: Any, jobs: int) -> Iterator["Workers | None"]:
    """Yield the Dask workers that share a fit, or None if it runs in this process alone."""
    if jobs < 1 or (cluster and jobs > 1):
        raise ConfigError("Give --jobs a number from 1, or give --cluster in its place.")
    if not cluster and jobs == 1:
        yield None
        return

    from unskew.cluster import Cluster, connect  # Dask is slow to import

    with connect(cluster, jobs) as client:
        yield Cluster(client)


def load(folder: str | os.PathLike[str]) -> Model:
    """Open a saved model. It needs neither its training data nor a GPU.

    Args:
        folder: What `Model.save` or `unskew fit` wrote.

    Returns:
        The model.

    Examples:
        >>> unskew.fit(log, user="user", item="item", method="popular").save("model")
        >>> unskew.load("model").method
        'popular'
    """
    return load_model(Path(folder))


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
    halve: str | Sequence[str] | None = None,
    shift: Mapping[str, float] | Sequence[str] | None = None,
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
        halve: For a table or events: variables to try as if measured half as often.
        shift: For a table: how far each column's missing values lie above what the observed ones
            suggest. The model is tried as if those values were measured.

    Returns:
        The drift, its likely cause, and a `sentence` that says both. With `halve` or
        `shift`, its `scenarios` have the model's accuracy and calibration in each.

    Examples:
        >>> labs = visits[["age", "lactate", "sodium", "excess"]]
        >>> unskew.audit_sparsity(lambda rows: rows.sum(axis=1), labs).outcome
        'sparsity bias'
    """
    if not isinstance(model, Model):
        if halve or shift:
            raise ConfigError("--halve and --shift are for an unskew model. Leave them out.")
        from unskew.core.audit_callable import audit_callable

        return audit_callable(model, rows, targets, groups, seed)

    if targets is not None or groups is not None:
        raise ConfigError("An unskew model finds its label and groups in the rows. Leave them out.")
    from unskew.kinds.tasks import TASKS

    task = TASKS[model.task]
    keywords = {
        "outcomes": outcomes,
        "layer": layer,
        "cells": cells,
        "halve": halve,
        "shift": shift,
    }
    options = {name: value for name, value in keywords.items() if value is not None}
    for name in options:
        if name not in task.audit_options:
            raise ConfigError(f"--{name} is not for a {model.task} model. Omit it.")
    return task.audit(model, rows, seed, **options)
