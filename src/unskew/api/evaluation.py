"""`unskew.evaluate`: validate a saved model, or measure scores or lists that any model made."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from unskew.api.keywords import without_unset
from unskew.api.scoring import Scoring
from unskew.core.model import Model
from unskew.core.storage import holds_a_model
from unskew.errors import ConfigError
from unskew.io import Column, Conventions, Source
from unskew.io.file import with_options
from unskew.progress import Progress, silent


def evaluate(
    scores: Any,
    rows: Source | None = None,
    *,
    label: Column | None = None,
    score: Column | Sequence[Column] = "score",
    user: Column | None = None,
    item: Column | None = None,
    id: Column | None = None,
    group: Column | None = None,
    weight: Column | None = None,
    positive: str | None = None,
    propensity: Column | None = None,
    cutoffs: Sequence[int] | None = None,
    without_positives: Literal["skip", "zero", "one"] = "skip",
    lists: Source | Sequence[Source] | Mapping[str, Source] | None = None,
    metric: str | None = None,
    log: Source | None = None,
    missing: str | Sequence[str] | Mapping[str, Any] | None = None,
    decimal: Literal["point", "comma"] | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | int | None = None,
    outcomes: Source | None = None,
    rename: str | Sequence[str] | Mapping[str, str] | None = None,
    drop: str | Sequence[Column] | None = None,
    force: bool = False,
    recalibrate: bool = False,
    out: str | os.PathLike[str] | None = None,
    report: str | os.PathLike[str] | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Any:
    """Measure anyone's scores or lists, or validate a saved model on another site's rows.

    Intervals are 95%, over users, groups or rows.

    Args:
        scores: Rows that have a label and a score. With `lists`, the test rows. With `rows`, a
            model of a table or a series, or its folder.
        rows: Another site's labelled rows. Their roles are as in training, unless you name others.
        label: The column of labels.
        score: The column of scores. Of several, each is set against the first.
        user: The column of user ids. Without it, the rows are a table's.
        item: The column of item ids.
        id: A table's column of case ids.
        group: A table's column that marks rows which are not independent.
        weight: A table's column of how many cases each row stands for.
        positive: Which labels are positive, such as `">=4"`.
        propensity: Each row's chance of being logged. With it, the loss over all pairs is
            estimated too: `log_loss_ips`, `log_loss_snips`, `log_loss_dr` and so on.
        cutoffs: For NDCG and recall. By default 5, and for lists 10 and 20.
        without_positives: The NDCG of a user who has no positive.
        lists: Top-N lists with the columns `user`, `item` and `rank`, one for each user. The
            test rows then need no score and, if all are positives, no label. Several go in a
            list, or in a dict by name, and each is set against the first.
        metric: What the verdict on several is about. By default AUC, RMSE or the lists' NDCG, and
            with `propensity` the loss by SNIPS.
        log: With `lists`, the training rows. They add recall by popularity, weighted recall and
            coverage.
        missing: Values that stand for a gap, such as `"label=-1"`. Such rows are left out.
        decimal: The decimal mark, where numbers such as 1,234 leave it unclear.
        encoding: Of text that is not UTF-8.
        separator: Of delimited text, where it is in doubt.
        sheet: A workbook's sheet, by name or position.
        outcomes: For a model of events: a file with each id's label.
        rename: For a model: by a name in `rows`, the name that it had in training.
        drop: For a model: variables to take as never measured.
        force: Validate on rows that seem to be in other units, or that the model has learnt from.
        recalibrate: Fit the level and slope of the model in `out` to `rows`.
        out: A folder for a copy of the model that reads this site's columns.
        report: An HTML file for the validation's page.
        seed: Decides the folds on which recalibrating and refitting are tried.
        progress: Called with what is being done, how much is done, and the total.

    Returns:
        An `Estimate` for each metric, by name. For several scores or lists, an `Evaluation`. For a
        model, a `Validation`.

    Examples:
        >>> scored = log.assign(score=log["stars"])
        >>> unskew.evaluate(scored, user="user", label="stars")["rmse"].value
        0.0
    """
    columns = without_unset(label=label, id=id, group=group, weight=weight)
    model_options = without_unset(
        rename=rename,
        drop=drop,
        force=force or None,
        recalibrate=recalibrate or None,
        seed=seed or None,
    )
    log_columns = without_unset(user=user, item=item, propensity=propensity)

    if rows is None:
        if _is_a_model(scores):
            raise ConfigError("That is a model. After it, give the rows to validate it on.")
        files = without_unset(outcomes=outcomes, out=out, report=report)
        _refuse(model_options | files, "is for a saved model, as in `evaluate MODEL ROWS`")
        conventions = {"missing": missing or {}, "decimal": decimal}
        scoring = Scoring(
            rows=with_options(scores, encoding, separator, sheet),
            columns=log_columns | columns,
            conventions=Conventions.parse(conventions, "Column roles"),
            positive=positive,
            cutoffs=cutoffs,
            without_positives=without_positives,
            metric=metric,
            log=with_options(log, encoding),
        )
        if lists is None:
            return scoring.of_scores(score)
        if score != "score":
            raise ConfigError("--score and --lists are measured apart. Give one of them.")
        return scoring.of_lists(lists, encoding)

    from unskew.api.validation import validate_model

    score_options = without_unset(
        score=None if score == "score" else score,
        cutoffs=cutoffs,
        without_positives=None if without_positives == "skip" else without_positives,
        lists=lists,
        metric=metric,
        log=log,
    )
    _refuse(
        log_columns | score_options,
        "is for a file of scores or lists, and not for a model and its rows",
    )
    options = without_unset(positive=positive, missing=missing, decimal=decimal)
    rows = with_options(rows, encoding, separator, sheet)
    outcomes = with_options(outcomes, encoding)
    return validate_model(
        scores, rows, outcomes, columns | options | model_options, out, report, progress
    )


def _is_a_model(source: object) -> bool:
    if isinstance(source, str | os.PathLike):
        return holds_a_model(Path(source))
    return isinstance(source, Model)


def _refuse(given: Mapping[str, Any], reason: str) -> None:
    if given:
        name = next(iter(given))
        flag = "-k" if name == "cutoffs" else f"--{name.replace('_', '-')}"
        raise ConfigError(f"{flag} {reason}. Omit it.")
