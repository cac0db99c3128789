"""The Python form of the commands. Users import these from `unskew`."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

from unskew.errors import ConfigError
from unskew.models.loading import load_model
from unskew.models.model import Model
from unskew.progress import Progress, silent
from unskew.readers.given import Given, kind_of, read_given
from unskew.readers.tables import Column, Source, read_table
from unskew.stats.estimate import Estimate

if TYPE_CHECKING:
    from unskew.audit.sparsity import Audit
    from unskew.recipes import Recipe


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
    **roles: Unpack[Given],
) -> Model:
    """Train one model on a file or a frame. The roles name its columns, and decide the task.

    With `user` and `item` it is a log, with `counts=True` a count matrix, and otherwise a table
    with a `label`. Settings are chosen on rows that it holds out, and the final model learns from
    those too. `trials` searches more widely, and a `journal` file resumes that.
    """
    from unskew.tasks.single import fit_one, job_of  # only fitting needs torch

    job = job_of(seed, device, progress, trials, journal)
    return fit_one(*read_given(data, roles), method, settings or {}, job)


def load(folder: str | os.PathLike[str]) -> Model:
    """Open a saved model. It needs neither its training data nor a GPU."""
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

    With a `propensity` column, the rows are taken as a log, and the loss over all pairs of its
    users and items is estimated too: `log_loss_ips`, `log_loss_snips`, `log_loss_dr` and so on.
    """
    from unskew.tasks.scores import evaluate_cases, evaluate_table

    if min(cutoffs, default=0) < 1 or without_positives not in ("skip", "zero", "one"):
        raise ConfigError("Give cutoffs of 1 or more, and without_positives as skip, zero or one.")
    if propensity is not None and item is None:
        raise ConfigError("Estimates over all pairs need the items. Give --item COLUMN.")
    if item is not None and user is None:
        raise ConfigError("Items are ranked for users. Give --user COLUMN too.")
    ids = {"user": user, "item": item, "id": id, "group": group}
    _, wanted = kind_of(ids | {"label": label, "propensity": propensity})
    table = read_table(scores, wanted | {"score": score}).complete_in("user", "item", "label")
    if user is None:
        return evaluate_cases(table, positive)
    return evaluate_table(table, positive, cutoffs, without_positives)


def audit_sparsity(
    model: Model | Callable[[Any], Any],
    rows: Any,
    targets: Any = None,
    *,
    groups: Any = None,
    seed: int = 0,
) -> "Audit":
    """Test whether a model predicts from how many values a row has.

    `model` is unskew's own, with `rows` in the form that it was trained on. Or it is any function
    that takes a frame, array or tensor like `rows`, with NaN for gaps, and gives a number for each
    row; a classifier's `predict_proba` will do. `targets` let the audit tell an artefact from a
    count that carries information, and `groups` mark rows that are not independent.
    """
    if not isinstance(model, Model):
        from unskew.audit.foreign import audit_callable

        return audit_callable(model, rows, targets, groups, seed)
    if targets is not None or groups is not None:
        raise ConfigError("An unskew model finds its label and groups in the rows. Leave them out.")
    from unskew.tasks.audits import audit_saved

    return audit_saved(model, rows, seed=seed)


@dataclass(frozen=True, eq=False)
class Imputed:
    values: Any
    """The input in its own form, with its gaps filled. None if it was written to `out`."""
    filled: Any
    """For a table, a frame that is true at each cell that was filled."""
    facts: dict[str, Any]


def impute(
    data: Any,
    *,
    method: str = "auto",
    settings: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
    **roles: Unpack[Given],
) -> Imputed:
    """Fill a table's gaps or, with `counts=True`, a count matrix's zeros.

    A count matrix that is too large for memory can be written to `out` a block at a time.
    """
    from unskew.tasks.imputing import impute_any
    from unskew.tasks.single import job_of

    job, path = job_of(seed, device, progress), None if out is None else Path(out)
    return Imputed(*impute_any(data, roles, method, settings or {}, path, job))
