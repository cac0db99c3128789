"""From a user's log, and a model or a policy's file, to a valuation."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from unskew.core.model import Model
from unskew.errors import ConfigError, DataError
from unskew.io import Source
from unskew.io.threshold import positive_rule
from unskew.logs.data.observations import Observations
from unskew.logs.model import Recommender, parts_of
from unskew.logs.policy.mixed_log import is_mixed
from unskew.logs.policy.model_policy import ModelPolicy, trained_on
from unskew.logs.policy.policy_file import PolicyFile
from unskew.logs.policy.propensity_check import refute_propensities
from unskew.logs.policy.valuation import evaluate_policy, with_uniform_propensities
from unskew.logs.readers.log_file import read_own
from unskew.logs.readers.roles import LogRoles
from unskew.results.valuation import Valuation

_NEEDED = {
    "item": "the item that was shown",
    "label": "each row's reward, such as a click",
    "propensity": "the chance that this request's slot got this item",
}
_NO_SLOTS = "With no position column, each row is a request for one item: a list's first."
_MIXED = "The propensities cover the random rows too, so the estimate uses all rows."
_NO_TEST = "The model learnt from the random rows, so they cannot test its value and are left out."


def value_policy(
    log: Source, options: Mapping[str, Any], model: Model | None, policy: Source | None, seed: int
) -> Valuation:
    """Estimate what a model's lists, or the policy in a file, would have earned on a log."""
    for role, meaning in _NEEDED.items():
        if role not in options:
            raise ConfigError(f"A policy's value needs {meaning}. Give --{role} COLUMN.")
    columns = {role: options[role] for role in options.keys() & LogRoles.model_fields.keys()}
    roles = LogRoles.parse(columns, "Column roles")
    if model is not None:
        return _value_model(log, roles, options, model, seed)

    assert policy is not None
    data, notes = _read(log, roles, options)
    policy_file = PolicyFile(policy, data.context)
    if policy_file.has_lists and roles.position is None:
        notes.append(_NO_SLOTS)
    return evaluate_policy(data, policy_file.match_log, notes, seed)


def _value_model(
    log: Source, roles: LogRoles, options: Mapping[str, Any], model: Model, seed: int
) -> Valuation:
    if not isinstance(model, Recommender):
        raise ConfigError(
            f"A {model.task} model picks no items. Give a recommender, or --policy FILE."
        )
    parts = parts_of(model)

    # The model's context columns are read whether or not the user names them.
    model_columns = list(parts.context_levels)
    folded = {name.casefold() for name in model_columns}
    other_columns = [name for name in roles.context if name.casefold() not in folded]
    data, notes = _read(log, roles.updated({"context": model_columns + other_columns}), options)
    if trained_on(parts, data.log, data.context):
        raise DataError(
            "The model was trained on rows of this log, so it would get credit for clicks that it "
            "remembers. Value it on other rows, such as those logged after its training."
        )

    if roles.position is None:
        notes.append(_NO_SLOTS)
    if data.random and trained_on(parts, data.random, data.context):
        data = replace(data, random=None)
        notes.append(_NO_TEST)
    policy = ModelPolicy.of(parts, data.log, data.context)
    valuation = evaluate_policy(data, policy, [policy.note, *notes], seed)
    return replace(valuation, lists=policy.recommend_keywords(data.log))


def _read(
    log: Source, roles: LogRoles, options: Mapping[str, Any]
) -> tuple[Observations, list[str]]:
    """Return the rows, and notes on how they were read.

    Any numbers may be rewards, and repeats stay, so the rows are not prepared for training.
    """
    data, tables = read_own(log, roles, options.get("random"))
    notes = []
    if is_mixed(tables[0]):
        data, _ = read_own(log, roles.model_copy(update={"random_flag": None}))
        notes.append(_MIXED)
    _require_sound_propensities(data, roles)
    rule = positive_rule(options.get("positive"), *(part.labels for part in data.parts().values()))
    random = None
    if data.random:
        random = replace(data.random, positive=rule)
    return Observations(replace(data.log, positive=rule), random, data.context), notes


def _require_sound_propensities(data: Observations, roles: LogRoles) -> None:
    flagged = 0
    if data.random and roles.random_flag is not None:
        flagged = len(data.random)
    if reason := refute_propensities(data.log, data.context, flagged):
        raise DataError(
            f"The propensities in column {roles.propensity!r} contradict the log: {reason}. Give "
            "the chance that this request's slot got this item, after any filter or re-ranking. "
            "Keep one row for each draw, and do not select rows by item or by click."
        )
    if data.random and (
        reason := refute_propensities(with_uniform_propensities(data.random), data.context)
    ):
        raise DataError(
            f"The random rows were not drawn evenly from their items: {reason}. Give rows that "
            "were, or leave out --random and --random-flag."
        )
