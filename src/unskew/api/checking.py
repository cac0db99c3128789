"""`unskew.check`: say how data is read, before anything is fitted."""

import shlex
from typing import Unpack

from unskew.core.reader import Account
from unskew.io import Source
from unskew.kinds import readers
from unskew.kinds.proposal import proposed_beside
from unskew.report.commands import flag_words
from unskew.roles import Roles, with_role_signature


@with_role_signature
def check(data: Source, **roles: Unpack[Roles]) -> Account:
    """Say how some data is read, and account for every row.

    Args:
        data: A path, a pandas, Polars or Arrow table, or an array.
        **roles: What its columns are. Without them, some are proposed.

    Returns:
        An account that prints as text. Its `summary` has the same as a dict.

    Examples:
        >>> unskew.check(log).summary["proposed_roles"]
        {'user': 'user', 'item': 'item', 'label': 'stars'}
    """
    proposed = proposed_beside(data, roles)
    lines = []
    if proposed:
        lines.append(f"Proposed roles: {shlex.join(flag_words(proposed))}")

    has_label = roles.get("label") or "label" in proposed
    if "variable" in proposed and not has_label:
        lines.append("These are events. Add --outcomes FILE and its --label COLUMN.")
        return Account({"task": "series", "proposed_roles": proposed}, lines)

    account = readers.read_given(data, {**roles, **proposed}).account()
    return Account(account.summary | {"proposed_roles": proposed}, lines + account.lines)
