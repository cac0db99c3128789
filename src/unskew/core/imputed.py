"""What filling a table or a count matrix gives."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Imputed:
    """The result of `unskew.impute`."""

    values: Any
    """The input in its own form, with its gaps filled. None if it was written to `out`."""
    filled: Any
    """For a table, a frame that is true at each cell that was filled."""
    facts: dict[str, Any]
    """What was done, as `--json` prints it. Its `sentence` says so in words."""
