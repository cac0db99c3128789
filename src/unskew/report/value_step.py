"""The command that follows from a policy's value."""

from typing import NamedTuple

from unskew.report.commands import command_line, file_options, path_or
from unskew.results.valuation import Valuation

_EXPLORED_SHARE = 0.05


class Step(NamedTuple):
    purpose: str
    command: str


def next_step(valuation: Valuation, log: object, model: object) -> Step | None:
    """Return None if there is nothing to type: the policy loses, or it is the user's own file."""
    if valuation.lists is None or valuation.outcome == "no gain":
        return None

    options = {"users": path_or(log, "LOG"), **file_options(log), **valuation.lists}
    folder = path_or(model, "MODEL")
    if valuation.outcome == "gain":
        return Step(
            "This writes the lists that were valued. To serve the policy, keep its options and "
            "give tomorrow's requests as --users.",
            command_line("recommend", folder, **options, out="lists.csv"),
        )
    return Step(
        "To find out sooner, show these lists to some users. They are the policy's, with a few "
        "random slots, and with the propensities that the next estimate needs.",
        command_line("recommend", folder, **options, explore=_EXPLORED_SHARE, out="trial.csv"),
    )
