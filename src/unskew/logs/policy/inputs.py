"""From a user's log, and a model or a policy's file, to a valuation."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from unskew.core.model import Model
from unskew.core.valuation import Valuation
from unskew.errors import ConfigError, DataError
from unskew.io import Source
from unskew.io.threshold import positive_rule
from unskew.logs.data.observations import Observations
from unskew.logs.model import Recommender
from unskew.logs.policy.model_policy import ModelPolicy, impressions_of, trained_on
from unskew.logs.policy.propensity_check import contradiction
from unskew.logs.policy.target_policy import PolicyFile
from unskew.logs.policy.valuation import drawn_evenly, valuation_of
from unskew.logs.readers.log_file import LogRoles, read_own

_NEEDED = {
    "item": "the item that was shown",
    "label": "each row's reward, such as a click",
    "propensity": "the chance that this request's slot got this item",
}
_NO_SLOTS = "With no position column, each row is a request for one item: a list's first."
_NO_TEST = "The model learnt from the random rows, so they cannot test its value and are left out."


def value_policy(
    log: Source, given: Mapping[str, Any], model: Model | None, policy: Source | None, seed: int
) -> Valuation:
    """`given` holds the roles. A model's context columns are read whether or not they are named."""
    for role in (role for role in _NEEDED if role not in given):
        raise ConfigError(f"A policy's value needs {_NEEDED[role]}. Give --{role} COLUMN.")
    columns = {role: given[role] for role in given.keys() & LogRoles.model_fields.keys()}
    roles = LogRoles.parse(columns, "Column roles")
    of_lists = [_NO_SLOTS] * (roles.position is None)
    if model is None:
        assert policy is not None
        data = _read(log, roles, given)
        file = PolicyFile(policy, data.context)
        return valuation_of(data, file.on, of_lists * file.has_lists, seed)
    if not isinstance(model, Recommender):
        raise ConfigError(
            f"A {model.task} model picks no items. Give a recommender, or --policy FILE."
        )
    theirs = list(impressions_of(model).levels)
    others = [name for name in roles.context if name.casefold() not in map(str.casefold, theirs)]
    data = _read(log, roles.updated({"context": theirs + others}), given)
    if trained_on(model, data.log, data.context):
        raise DataError(
            "The model was trained on rows of this log, so it would get credit for clicks that it "
            "remembers. Value it on other rows, such as those logged after its training."
        )
    if data.random and trained_on(model, data.random, data.context):
        data, of_lists = replace(data, random=None), [*of_lists, _NO_TEST]
    lists = ModelPolicy.of(model, data.log, data.context)
    return valuation_of(data, lists, [lists.note, *of_lists], seed)


def _read(log: Source, roles: LogRoles, given: Mapping[str, Any]) -> Observations:
    """Any numbers may be rewards, and repeats stay, so the rows are not prepared for training."""
    data, _ = read_own(log, roles, given.get("random"))
    _require_sound_propensities(data, roles)
    rule = positive_rule(given.get("positive"), *(part.labels for part in data.parts().values()))
    random = data.random and replace(data.random, positive=rule)
    return Observations(replace(data.log, positive=rule), random, data.context)


def _require_sound_propensities(data: Observations, roles: LogRoles) -> None:
    flagged = 0
    if data.random and roles.random_flag is not None:
        flagged = len(data.random)
    if found := contradiction(data.log, data.context, flagged):
        raise DataError(
            f"The propensities in column {roles.propensity!r} contradict the log: {found}. Give "
            "the chance that this request's slot got this item, after any filter or re-ranking. "
            "Keep one row for each draw, and do not select rows by item or by click."
        )
    if data.random and (found := contradiction(drawn_evenly(data.random), data.context)):
        raise DataError(
            f"The random rows were not drawn evenly from their items: {found}. Give rows that "
            "were, or leave out --random and --random-flag."
        )
