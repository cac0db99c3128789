"""The Python form of the commands. Users import these from `unskew`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from unskew.data.prepare import prepare
from unskew.errors import ConfigError
from unskew.models.loading import load_model
from unskew.models.model import Model
from unskew.progress import Progress, silent
from unskew.readers.own import Roles, read_own
from unskew.readers.tables import Column, Source, read_table
from unskew.stats.estimate import Estimate

if TYPE_CHECKING:
    from unskew.recipes import Recipe


def fit(
    data: Source,
    *,
    user: Column,
    item: Column,
    label: Column | None = None,
    positive: str | None = None,
    random: Source | None = None,
    random_flag: Column | None = None,
    conversion: Column | None = None,
    propensity: Column | None = None,
    user_features: Source | None = None,
    item_features: Source | None = None,
    method: "str | Recipe | None" = None,
    settings: Mapping[str, Any] | None = None,
    trials: int | None = None,
    journal: str | os.PathLike[str] | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
) -> Model:
    """Train one model on a log, given as a CSV or Parquet file or a pandas frame.

    Columns are named by header or by position from 1. With 0/1 labels or a `positive` rule such
    as ">=4", the model predicts the probability of a positive; with no label it ranks items;
    otherwise it predicts the label. Penalties are chosen on rows that it holds out, and the final
    model learns from those too. `trials` searches more widely, and a `journal` file resumes that.
    """
    # Only fitting needs torch.
    from unskew.models.debiasing.methods import methods_of
    from unskew.models.searching import Job
    from unskew.tasks.known import TASKS, check_servable, method_of
    from unskew.training.hardware import resolve_device
    from unskew.training.tuning import Tuning

    if not 0 <= seed < 2**63:
        raise ConfigError(f"The seed is {seed}. Give a whole number from 0 to 2**63 - 1.")
    if (trials is not None or journal) and (trials or 0) < 1:
        raise ConfigError("Tuning needs at least one trial. Give their number, as in --trials 30.")
    on = resolve_device(device)
    ids = {"user": user, "item": item, "random_flag": random_flag}
    roles = ids | {"label": label, "conversion": conversion, "propensity": propensity}
    read, tables = read_own(
        data, Roles.parse(roles, "Column roles"), random, user_features, item_features
    )
    rows = prepare(read, positive)
    task = TASKS[rows.task]
    if method is None or isinstance(method, str):
        chosen = method_of(task, method or task.servable(task.preferred, rows)[0])
    elif task.name == "debiasing":
        chosen = next(methods_of(method))
    else:
        raise ConfigError(f"A recipe is for when {TASKS['debiasing'].arises_when}.")
    arm = chosen.arm(settings or {})
    check_servable(task, arm, rows)
    training = task.hold_out(rows, seed)
    tuning = Tuning(trials, Path(journal) if journal else None) if trials else None
    model: Any = task.fit(
        arm, training, task.profile(training), Job(seed, on, True, tuning, progress)
    )
    model._record.columns = {role: tables[0].columns[role] for role in ("user", "item")}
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
    propensity: Column | None = None,
    cutoffs: Sequence[int] = (5,),
    without_positives: Literal["skip", "zero", "one"] = "skip",
) -> dict[str, Estimate]:
    """Measure anyone's scores against their labels, with 95% intervals over users.

    With a `propensity` column, the rows are taken as a log, and the loss over all pairs of its
    users and items is estimated too: `log_loss_ips`, `log_loss_snips`, `log_loss_dr` and so on.
    """
    from unskew.tasks.scores import evaluate_table

    if min(cutoffs, default=0) < 1 or without_positives not in ("skip", "zero", "one"):
        raise ConfigError("Give cutoffs of 1 or more, and without_positives as skip, zero or one.")
    if propensity is not None and item is None:
        raise ConfigError("Estimates over all pairs need the items. Give --item COLUMN.")
    wanted = {"user": user, "item": item, "label": label, "score": score, "propensity": propensity}
    table = read_table(scores, {role: c for role, c in wanted.items() if c is not None})
    return evaluate_table(
        table.complete_in("user", "item", "label"), positive, cutoffs, without_positives
    )
