"""From rows as they were read to a data set that is fit to train on."""

import logging
from dataclasses import replace

import numpy as np

from unskew.errors import ConfigError, DataError
from unskew.io.threshold import IS_ONE, Threshold, is_binary, positive_rule
from unskew.logs.data.context_columns import anyone
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Feedback, Observations
from unskew.logs.data.overlap import lack_of_overlap, require_shared_ids
from unskew.logs.data.repeats import merged

logger = logging.getLogger(__name__)


def prepare(data: Observations, rule: str | None) -> Observations:
    """Decide the task and the kind of log, and check that the rows can serve them.

    A reader gives the label 1 to each row of a file that has no labels.
    """
    if data.random is not None:
        parts = [data.log, data.random]
        if data.context.anonymous:
            parts = [replace(rows, users=anyone(len(rows))) for rows in parts]
        require_shared_ids(*parts)
    positive = positive_rule(rule, *(part.labels for part in data.parts().values()))
    _require_impressions(data, positive)
    if "conversion" in data.log.extras:
        data = _conversions(data, positive)
    elif (data.log.labels == 1).all():
        data = _positives(data, positive)
    elif positive is None:
        return _ratings(data)
    else:
        kind = Feedback.CLICKS if is_binary(data.log.labels) else Feedback.RATINGS
        data = _under(data, kind, positive, positive)

    if data.context.kind is not Feedback.POSITIVES:
        _require_both_outcomes(data.log)
    logger.info(data.context.kind.sentence)
    known_users = not data.context.anonymous
    if data.random and known_users and (warning := lack_of_overlap(data.log, data.random)):
        logger.warning(warning)
    return data


def _require_impressions(data: Observations, positive: Threshold | None) -> None:
    """A slot's or a request's effect shows only against the rows that were not clicked."""
    slots = "position" in data.log.extras
    if (slots or data.context.levels) and (data.log.labels == 1).all():
        raise ConfigError(
            f"{'--position' if slots else '--context'} needs every impression, clicked or not, and "
            "this log holds positives only. Add the other rows and give their --label COLUMN."
        )
    if slots and positive is None:
        raise ConfigError(
            "--position explains clicks, and these labels are not 0 and 1. "
            "Give a rule such as --positive '>0'."
        )


def _under(data: Observations, kind: Feedback, for_log: Threshold, rule: Threshold) -> Observations:
    random = replace(data.random, positive=rule) if data.random else None
    context = replace(data.context, kind=kind)
    return Observations(replace(data.log, positive=for_log), random, context)


def _needed(positive: Threshold | None, why: str) -> Threshold:
    if positive is None:
        raise ConfigError(f"{why}, and they are not 0 and 1. Give a positive rule such as '>=4'.")
    return positive


def _positives(data: Observations, positive: Threshold | None) -> Observations:
    if not data.random:
        positive = IS_ONE
    elif (data.random.labels == 1).all():
        logger.warning("Each random row counts as a positive. If they have labels, give --label.")
        positive = IS_ONE
    why = "The log holds positives only, so the random sample's labels must say what is positive"
    return _under(data, Feedback.POSITIVES, IS_ONE, _needed(positive, why))


def _conversions(data: Observations, positive: Threshold | None) -> Observations:
    click = _needed(positive, "With a conversion column the labels are clicks")

    def clicked(rows: Interactions, name: str) -> Interactions:
        converted, kept = rows.extras["conversion"], click(rows.labels)
        if not kept.any():
            raise DataError(f"The {name} has no click under the rule {click}. Check the labels.")
        if np.isnan(converted[kept]).any():
            raise DataError(
                f"The {name} has {np.isnan(converted[kept]).sum():,} clicks with a blank "
                "conversion. Write 0 where a click did not convert, or remove those rows."
            )
        if without := np.sum(converted[~kept] == 1):
            logger.warning("The %s has %d conversions without a click. None counts.", name, without)
        extras = {name: rows.extras[name] for name in rows.extras if name != "conversion"}
        return replace(rows, labels=converted, extras=extras)[kept]

    times = {name: column for name, column in data.log.extras.items() if name == "time"}
    unclicked = replace(data.log, extras=times)[~click(data.log.labels)]
    random = clicked(data.random, "random sample") if data.random else None
    context = replace(data.context, unclicked=unclicked or None)
    data = Observations(clicked(data.log, "log"), random, context)
    return _under(data, Feedback.CONVERSIONS, IS_ONE, IS_ONE)


def _ratings(data: Observations) -> Observations:
    if "propensity" in data.log.extras:
        raise ConfigError(
            "The labels are ratings, and the rating methods use no propensities. "
            "Leave those out, or give a positive rule such as '>=4'."
        )
    if data.random:
        logger.warning(
            "The labels are ratings, so the random sample is pooled with the log. "
            "To debias with it, give a positive rule such as '>=4'."
        )
    rows = data.log + data.random if data.random else data.log
    if data.context.levels:  # a rating in another context is another rating
        return Observations(rows, context=data.context)
    kept = merged(rows, "last")
    warn_of_superseded(len(rows), len(kept))
    return Observations(kept, context=data.context)


def warn_of_superseded(read: int, kept: int) -> None:
    if kept < read:
        logger.warning(
            "%d of %d ratings are followed by another for the same user and item. "
            "The last one of each pair is kept.",
            read - kept,
            read,
        )


def _require_both_outcomes(rows: Interactions) -> None:
    targets = rows.targets
    if targets.min() == targets.max():
        raise DataError(
            f"{'Every' if targets[0] else 'No'} logged label is positive under the rule "
            f"{rows.positive}; the labels run from {rows.labels.min():g} to "
            f"{rows.labels.max():g}. Change the positive rule, add the rows with the other "
            "outcome, or leave out the label to train on positives only."
        )
