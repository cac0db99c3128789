"""Check that another site codes the label as training did. A guess would reverse every figure."""

from collections.abc import Sequence

import numpy as np

from unskew.errors import ConfigError, DataError
from unskew.io import Table
from unskew.io.threshold import IS_ONE
from unskew.tables.data.panel import Layout
from unskew.tables.readers.labels import classes_of, known_targets, read_labels

_MOST_SHOWN = 6


def with_site_coding(layout: Layout, labels: Table, positive: str | None) -> Layout:
    """Return the layout with the rule by which this site's label is read, or ask for one."""
    labels.require_rows()
    if positive is not None:
        if layout.positive is None:
            raise ConfigError("--positive is for a model of a label with two values. Omit it.")
        _, rule = read_labels(labels, positive)
        return layout.model_copy(update={"positive": rule, "label_codes": {}})

    if layout.classes:
        _require_known_classes(layout, labels)
    elif layout.positive is not None:
        _require_same_coding(layout, labels)
    return layout


def _require_known_classes(layout: Layout, labels: Table) -> None:
    is_unknown = np.isnan(known_targets(labels, layout))
    if is_unknown.any():
        places, names = classes_of(labels)
        name = names[places[is_unknown.argmax()]]
        raise DataError(
            f"{labels.where('label')} has the class {name!r}, and the model knows only "
            f"{_listed(layout.classes or [])}. Recode it, or leave such rows out with "
            f"--missing '{labels.columns['label']}={name}'."
        )


def _require_same_coding(layout: Layout, labels: Table) -> None:
    rule = layout.positive
    assert rule is not None
    _, names = classes_of(labels)
    if len(names) < 2:
        return  # too few outcomes, whatever they mean
    numbers = labels.parsed("label")[0]
    is_a_cutoff = rule[0] in "<>" and np.isfinite(numbers).all()
    has_both = len(np.unique(known_targets(labels, layout))) == 2
    if is_a_cutoff:
        is_clear = has_both
    elif rule == str(IS_ONE):  # among 1 and 2, either may be the event
        is_clear = bool(np.isin(numbers, (0, 1)).all())
    else:
        is_clear = has_both and len(names) == 2
    if not is_clear:
        raise DataError(
            f"{labels.where('label')} has {_listed(names)}, and in training positive meant "
            f"{rule.removeprefix('==')}. Say what is positive here, as in --positive "
            f"{names[-1]!r}, and name any code for an unknown outcome with --missing."
        )


def _listed(names: Sequence[str]) -> str:
    more = ", ..." if len(names) > _MOST_SHOWN else ""
    return ", ".join(names[:_MOST_SHOWN]) + more
