"""`unskew.value`: off-policy evaluation of a model or a policy on logged impressions."""

import os
from collections.abc import Sequence
from pathlib import Path

from unskew.core.model import Model
from unskew.errors import ConfigError
from unskew.files import check_writable, write_text
from unskew.io import Column, Source
from unskew.io.file import with_options
from unskew.kinds import analyses
from unskew.kinds.stored import load_model
from unskew.results.valuation import Valuation


def value(
    log: Source,
    *,
    model: Model | str | os.PathLike[str] | None = None,
    policy: Source | None = None,
    user: Column | None = None,
    item: Column | None = None,
    label: Column | None = None,
    propensity: Column | None = None,
    positive: str | None = None,
    position: Column | None = None,
    context: str | Sequence[str] | None = None,
    time: Column | None = None,
    random: Source | None = None,
    random_flag: Column | None = None,
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | int | None = None,
) -> Valuation:
    """Estimate the mean label that a log would have had under another policy.

    Args:
        log: Impressions, one to a row, that the model or policy has not learnt from.
        model: A recommender or its folder. Its best item goes in the first slot, and so on.
        policy: In place of a model: a table of `user`, `item` and `probability`, or the lists of
            `recommend`. It may also go by the log's context and position columns, or by none.
        user: The column of user ids, if there are any.
        item: The column of items that were shown.
        label: The column of rewards: clicks, or any numbers.
        propensity: The column with the chance that this request's slot got this item.
        positive: Which labels count as 1, such as `">=4"`. Without it, they count as they are.
        position: The column of slots.
        context: The columns that describe a request.
        time: The column of times, as for `fit`. The estimate does not use it.
        random: Rows whose items were drawn evenly. They test the estimate.
        random_flag: Or a 0/1 column that marks such rows.
        out: An HTML page to write.
        seed: Decides the folds of the reward model.
        encoding: Of text that is not UTF-8.
        separator: Of delimited text, where it is in doubt.
        sheet: A workbook's sheet, by name or position.

    Returns:
        The `value`, the `logged` mean and the `lift`, with 95% intervals, and the `outcome`.

    Examples:
        >>> shown = unskew.example("impressions")["week1"]
        >>> even = shown[["item"]].drop_duplicates().assign(probability=1 / 20)
        >>> roles = {"item": "item", "label": "click", "propensity": "propensity"}
        >>> valuation = unskew.value(shown, policy=even, position="position", **roles)
        >>> round(valuation.support.mean_weight, 1)
        1.0
    """
    if (model is None) == (policy is None):
        raise ConfigError("Give what is to be valued: either --model FOLDER or --policy FILE.")
    if seed < 0:
        raise ConfigError(f"The seed is {seed}. Give a whole number from 0.")
    if out is not None:
        if Path(out).suffix.lower() != ".html":
            raise ConfigError(f"The page is HTML. End {out} in .html.")
        check_writable(Path(out), inputs=[log, model, policy, random])

    log = with_options(log, encoding, separator, sheet)
    policy = with_options(policy, encoding)
    columns = {
        "user": user,
        "item": item,
        "label": label,
        "propensity": propensity,
        "positive": positive,
        "position": position,
        "context": context,
        "time": time,
        "random": with_options(random, encoding),
        "random_flag": random_flag,
    }
    roles = {role: column for role, column in columns.items() if column is not None}
    if model is None or isinstance(model, Model):
        recommender = model
    else:
        recommender = load_model(Path(model))
    valuation = analyses.value(log, roles, recommender, policy, seed)

    if out is not None:
        from unskew.report.value_page import render_valuation  # Matplotlib is slow to import

        keywords: dict[str, object] = {"model": model, "policy": policy, **roles}
        if seed != 0:
            keywords["seed"] = seed
        write_text(Path(out), render_valuation(valuation, log, keywords))
    return valuation
