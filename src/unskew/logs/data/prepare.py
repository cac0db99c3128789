"""Decide a log's task and kind of feedback, and check that its rows can be trained on."""

import logging
from dataclasses import replace

import numpy as np

from unskew.errors import ConfigError, DataError
from unskew.io.threshold import IS_ONE, Threshold, is_binary, positive_rule
from unskew.logs.data import baskets
from unskew.logs.data.context_columns import anyone
from unskew.logs.data.interactions import GIVEN, Interactions
from unskew.logs.data.observations import Feedback, Observations
from unskew.logs.data.overlap import overlap_warning, require_shared_ids
from unskew.logs.data.repeats import merge_repeats

logger = logging.getLogger(__name__)

_REPEATS_TO_MENTION = 0.1


def prepare(data: Observations, rule: str | None) -> Observations:
    """Return the data with its positive rule and its kind of feedback set.

    A reader gives the label 1 to each row of a file that has no labels.
    """
    if data.random is not None:
        parts = [data.log, data.random]
        if data.context.anonymous:
            parts = [replace(rows, users=anyone(len(rows))) for rows in parts]
        require_shared_ids(*parts)
    positive = positive_rule(rule, *(part.labels for part in data.parts().values()))
    _require_impressions(data, positive)
    if data.random and GIVEN in data.random.extras:
        _require_labels_for_scores(data, positive)
    if data.random:
        data = replace(data, random=baskets.without_events(data.random))

    if "conversion" in data.log.extras:
        data = _as_conversions(data, positive)
    elif (data.log.labels == 1).all():
        data = _as_positives(data, positive)
    elif positive is None:
        return _as_ratings(data)
    elif is_binary(data.log.labels):
        data = _with_rules(data, Feedback.CLICKS, positive, positive)
    else:
        data = _with_rules(data, Feedback.RATINGS, positive, positive)

    if data.context.kind is not Feedback.POSITIVES:
        _require_both_outcomes(data.log)
    logger.info(data.context.kind.sentence)
    _warn_of_poor_overlap(data)
    return _with_habits(data)


def lists_hold_picks(data: Observations) -> bool:
    """Whether lists are of what a user will pick, and not of what they would like if shown."""
    if "position" in data.log.extras or data.context.levels:
        return False
    return data.context.goal == "picked" or not (data.context.goal or data.random)


def _warn_of_poor_overlap(data: Observations) -> None:
    if data.random and not data.context.anonymous:
        warning = overlap_warning(data.log, data.random)
        if warning:
            logger.warning(warning)


def _with_habits(data: Observations) -> Observations:
    """Note whether users come back for items, and whether other events lead to positive ones."""
    context = data.context
    log = data.log
    habits = baskets.Habits()
    if lists_hold_picks(data) and (share := baskets.repeated_share(log)):
        habits = baskets.Habits.of(log, context.dated)
        is_untimed = context.kind is Feedback.POSITIVES and "time" not in log.extras
        if is_untimed and share > _REPEATS_TO_MENTION:
            logger.warning(
                "%.0f%% of the rows repeat a pair, and lists leave out what a user has. Give "
                "--time COLUMN to learn when users come back for an item.",
                100 * share,
            )

    context = replace(context, comes_back=habits.comes_back, funnel=habits.has_funnel)
    if not context.has_baskets:
        log = baskets.without_events(log)
    elif "time" in log.extras:
        log = baskets.in_basket_order(log)
    return Observations(log, data.random, context)


def _require_impressions(data: Observations, positive: Threshold | None) -> None:
    """Refuse positions or context without unclicked rows, against which their effects show."""
    has_positions = "position" in data.log.extras
    if (has_positions or data.context.levels) and (data.log.labels == 1).all():
        flag = "--position" if has_positions else "--context"
        raise ConfigError(
            f"{flag} needs every impression, clicked or not, and "
            "this log holds positives only. Add the other rows and give their --label COLUMN."
        )
    if has_positions and positive is None:
        raise ConfigError(
            "--position explains clicks, and these labels are not 0 and 1. "
            "Give a rule such as --positive '>0'."
        )


def _require_labels_for_scores(data: Observations, positive: Threshold | None) -> None:
    """Refuse --score unless random rows with both outcomes can calibrate it."""
    assert data.random
    if data.context.goal == "picked":
        raise ConfigError(
            "--score is judged on random rows, which no one picked. Leave out --goal."
        )
    rule = _require_rule(positive, "--score is calibrated to the share of positive labels")
    is_positive = rule(data.random.labels)
    if is_positive.all() or not is_positive.any():
        raise DataError(
            f"--score needs random rows of both outcomes, and under the rule {rule} they all have "
            "the same. Give their --label, or change --positive."
        )


def _with_rules(
    data: Observations, kind: Feedback, log_rule: Threshold, random_rule: Threshold
) -> Observations:
    random = None
    if data.random:
        random = replace(data.random, positive=random_rule)
    context = replace(data.context, kind=kind)
    return Observations(replace(data.log, positive=log_rule), random, context)


def _require_rule(positive: Threshold | None, reason: str) -> Threshold:
    if positive is None:
        raise ConfigError(
            f"{reason}, and they are not 0 and 1. Give a positive rule such as '>=4'."
        )
    return positive


def _as_positives(data: Observations, positive: Threshold | None) -> Observations:
    if not data.random:
        positive = IS_ONE
    elif (data.random.labels == 1).all():
        logger.warning("Each random row counts as a positive. If they have labels, give --label.")
        positive = IS_ONE
    reason = "The log holds positives only, so the random sample's labels must say what is positive"
    return _with_rules(data, Feedback.POSITIVES, IS_ONE, _require_rule(positive, reason))


def _as_conversions(data: Observations, positive: Threshold | None) -> Observations:
    """Keep the clicked rows, labelled by conversion, and move the others to the context."""
    click_rule = _require_rule(positive, "With a conversion column the labels are clicks")
    times = {name: column for name, column in data.log.extras.items() if name == "time"}
    unclicked = replace(data.log, extras=times)[~click_rule(data.log.labels)]
    context = replace(data.context, unclicked=unclicked or None)

    random = None
    if data.random:
        random = _clicked_rows(data.random, click_rule, "random sample")
    clicks = Observations(_clicked_rows(data.log, click_rule, "log"), random, context)
    return _with_rules(clicks, Feedback.CONVERSIONS, IS_ONE, IS_ONE)


def _clicked_rows(rows: Interactions, click_rule: Threshold, name: str) -> Interactions:
    converted = rows.extras["conversion"]
    clicked = click_rule(rows.labels)
    if not clicked.any():
        raise DataError(f"The {name} has no click under the rule {click_rule}. Check the labels.")
    blanks = np.isnan(converted[clicked]).sum()
    if blanks:
        raise DataError(
            f"The {name} has {blanks:,} clicks with a blank "
            "conversion. Write 0 where a click did not convert, or remove those rows."
        )
    unexplained = np.sum(converted[~clicked] == 1)
    if unexplained:
        logger.warning("The %s has %d conversions without a click. None counts.", name, unexplained)

    extras = {role: column for role, column in rows.extras.items() if role != "conversion"}
    return replace(rows, labels=converted, extras=extras)[clicked]


def _as_ratings(data: Observations) -> Observations:
    if "propensity" in data.log.extras:
        raise ConfigError(
            "The labels are ratings, and the rating methods use no propensities. "
            "Leave those out, or give a positive rule such as '>=4'."
        )
    _warn_of_poor_overlap(data)
    if data.context.levels:  # a rating in another context is another rating
        return data
    log = merge_repeats(data.log, "last")
    random = None
    if data.random:
        random = merge_repeats(data.random, "last")
    warn_of_superseded(len(data.log) + len(data.random or ()), len(log) + len(random or ()))
    return Observations(log, random, data.context)


def warn_of_superseded(read: int, kept: int) -> None:
    """Warn if fewer ratings were kept than read, because some pairs were rated again."""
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
