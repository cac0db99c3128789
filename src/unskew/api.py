"""The Python form of the commands. Users import these from `unskew`."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from unskew.data.prepare import positive_rule, prepare
from unskew.data.profile import Profile
from unskew.data.splits import hold_out
from unskew.data.vocabulary import Vocabulary
from unskew.errors import ConfigError, DataError
from unskew.models.model import Model, load_model, record_of
from unskew.progress import Progress, silent
from unskew.readers.own import Roles, read_own
from unskew.readers.table import Column, Source, read_table
from unskew.stats.estimate import Estimate

log = logging.getLogger(__name__)

_HELD_OUT_OF_LOG = 0.1
_HELD_OUT_OF_RANDOM = 0.3


def fit(
    data: Source,
    *,
    user: Column,
    item: Column,
    label: Column,
    positive: str | None = None,
    random: Source | None = None,
    random_flag: Column | None = None,
    method: str | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
) -> Model:
    """Train one model on a log, given as a CSV or Parquet file or a pandas frame.

    Columns are named by header or by position from 1. With 0/1 labels or a `positive` rule such
    as ">=4", the model predicts the probability of a positive; otherwise it predicts the label.
    Penalties are chosen on rows that it holds out, and the final model learns from those too.
    """
    # Only fitting needs torch.
    from unskew.models.fitting import fit_method
    from unskew.tasks.task import TASKS
    from unskew.training.hardware import resolve_device

    if not 0 <= seed < 2**63:
        raise ConfigError(f"The seed is {seed}. Give a whole number from 0 to 2**63 - 1.")
    on = resolve_device(device)
    roles = {"user": user, "item": item, "label": label, "random_flag": random_flag}
    read, columns = read_own(data, Roles.parse(roles, "Column roles"), random)
    rows = prepare(read, positive)
    task, has_random = TASKS[rows.task], rows.random is not None
    chosen = task.default_method(has_random) if method is None else task.method(method)
    training = hold_out(rows, _HELD_OUT_OF_RANDOM if has_random else _HELD_OUT_OF_LOG, seed)
    model = fit_method(
        chosen,
        chosen.configure(settings or {}),
        training,
        Profile.of(training.log),
        seed=seed,
        device=on,
        refit=True,
        progress=progress,
    )
    record_of(model).columns = {role: columns[role] for role in ("user", "item")}
    return model


def load(folder: str | os.PathLike[str]) -> Model:
    """Open a saved model. It needs neither its training data nor a GPU."""
    return load_model(Path(folder))


def evaluate(
    scores: Source,
    *,
    user: Column,
    label: Column,
    score: Column = "score",
    item: Column | None = None,
    positive: str | None = None,
) -> dict[str, Estimate]:
    """Measure anyone's scores against their labels, with 95% intervals over users."""
    from unskew.stats.bootstrap import resample
    from unskew.stats.metrics import measure
    from unskew.stats.scored import Scored

    wanted = {"user": user, "item": item, "label": label, "score": score}
    table = read_table(scores, {role: c for role, c in wanted.items() if c is not None})
    table.require_rows()
    users, labels = table.ids("user"), table.numbers("label")
    rule = positive_rule(positive, labels)
    targets = labels if rule is None else rule(labels).astype(float)
    present = Vocabulary.of(users)
    rows = Scored(present.encode(users), len(present), targets, table.numbers("score"))
    measured = measure(rows, "rating" if rule is None else "debiasing", resample(len(present)))
    found = {
        name: figure.estimate() for name, figure in measured.items() if np.isfinite(figure.value)
    }
    if rule and "log_loss" not in found:
        log.warning("Some scores lie outside 0 to 1, so log_loss and brier are left out.")
    if rule and targets.min() == targets.max():
        log.warning("All labels fall on one side of the rule %s, so AUC is undefined.", rule)
    if not found:
        raise DataError(f"{table.origin}: no metric is defined on these rows. Check the labels.")
    return found
