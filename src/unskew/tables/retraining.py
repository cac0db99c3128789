"""What retraining needs to know about a table or a series."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from unskew.core.design import Design
from unskew.core.retrainable import Fault, LabelType, Retrainable, ScoredLabels
from unskew.io.cells import level_key
from unskew.stats.metrics import Metric
from unskew.stats.scored import Scored
from unskew.stats.shift import SIGNIFICANT_Z, binomial_z
from unskew.tables import metrics
from unskew.tables.data import splits
from unskew.tables.data.panel import Layout, Panel
from unskew.tables.data.profile import PanelProfile
from unskew.tables.data.scale import VariableScale
from unskew.tables.data.splits import PanelSplit
from unskew.tables.model import PanelModel, scores_of

_COMMON, _VANISHED = 0.3, 0.1
"""A variable that was observed this often has vanished if it falls to this share of that."""
_MOST_UNKNOWN = 0.5


class RetrainablePanel(Retrainable[Panel, PanelSplit, PanelModel]):
    keeps_units_whole = True

    def rows(self, data: Panel, model: PanelModel) -> pd.DataFrame:
        layout = model._record.layout
        if data.layout.id is None:
            # A line number changes as a window slides, so a row is known by its values. They are
            # read as the model reads them, so that a new column or category changes no key.
            values = data.laid_out_as(layout).values[:, 0]
            identity = pd.DataFrame(np.nan_to_num(values, nan=np.inf))
        else:
            identity = pd.DataFrame({"id": data.rows["id"].to_numpy()})
        times = data.rows["time"].to_numpy(float) if "time" in data.rows else np.nan
        keys = pd.util.hash_pandas_object(identity.assign(time=times), index=False)
        table = {
            "part": pd.Categorical(["table"]).repeat(len(data)),
            "judged": True,
            "key": keys,
            "unit": pd.util.hash_array(data.rows["group"].to_numpy(object)),
            "time": times,
            "target": _targets_as_in(layout, data),
        }
        return pd.DataFrame(table)

    def key_columns(self, data: Panel) -> list[str]:
        columns = ["values" if data.layout.id is None else "id"]
        if "time" in data.rows:
            columns.append("time")
        return columns

    def rows_learnt(self, model: PanelModel) -> int:
        return model._record.profile.rows

    def select(self, data: Panel, positions: np.ndarray) -> Panel:
        return data[positions]

    def label_type(self, data: Panel) -> LabelType:
        if data.layout.classes:
            return "classes"
        return "binary" if data.binary else "number"

    def label_meaning(self, subject: Panel | PanelModel) -> str:
        layout = subject.layout if isinstance(subject, Panel) else subject._record.layout
        if layout.classes:
            return "the label has three or more classes"
        if layout.positive is None:
            return "the label is a number"
        return f"positive means {level_key(layout.positive)}"

    def scored_labels(self, model: PanelModel, data: Panel) -> ScoredLabels:
        rows = metrics.rows_to_score(data)
        scores = scores_of(model, data)
        if data.layout.classes:  # centred, or the classes' shares alone would correlate
            scores = scores - scores.mean(0)
        return ScoredLabels(scores.ravel(), rows["target"].to_numpy(), rows["group"].to_numpy())

    def input_faults(
        self, model: PanelModel, known: Panel, batch: Panel, subject: str, fewest_ids: int
    ) -> Iterator[Fault]:
        layout, profile = model._record.layout, model._record.profile
        values = batch.laid_out_as(layout).values
        for at, (variable, scale) in enumerate(zip(layout.variables, profile.scales, strict=True)):
            cells = values[..., at]
            observed = cells[~np.isnan(cells)]
            share = VariableScale.of(cells, variable.levels is not None).share
            has_vanished = scale.share >= _COMMON and share < _VANISHED * scale.share
            if has_vanished and binomial_z(share, scale.share, len(batch)) > SIGNIFICANT_Z:
                yield Fault(
                    "values_lost",
                    f"{variable.name!r} has a usable value in {share:.0%} of {subject}, against "
                    f"{scale.share:.0%} before.",
                    "Check that column's name and its export.",
                )
            if variable.levels is not None and len(observed) >= fewest_ids:
                # A column with a category for every few rows meets new ones all the time.
                is_closed = 10 * len(variable.levels) < profile.rows
                unknown = np.mean(observed < 0)
                if is_closed and unknown > _MOST_UNKNOWN:
                    yield Fault(
                        "unknown_ids",
                        f"{variable.name!r} has a category that the champion does not know in "
                        f"{unknown:.0%} of {subject}.",
                        "Check whether it was recoded.",
                    )

    def drift(self, model: PanelModel, data: Panel, new: Panel) -> dict[str, float]:
        """Exposure is the largest change in how often a variable is observed."""
        if len(new) == 0:
            return {"observed_count": 0.0, "exposure": 0.0, "unknown_ids": 0.0}
        rows = new.laid_out_as(model._record.layout)
        before, after = model._record.profile, PanelProfile.of(rows)
        changes = [abs(a.share - b.share) for a, b in zip(after.scales, before.scales, strict=True)]
        coded = [variable.levels is not None for variable in rows.layout.variables]
        return {
            "observed_count": after.k / before.k - 1,
            "exposure": max(changes),
            "unknown_ids": float((rows.values[..., coded] < 0).any((1, 2)).mean()),
        }

    def split_of(self, training: Panel, test: Panel, seed: int) -> PanelSplit:
        return PanelSplit(splits.hold_out(training, seed), test)

    def all_but_test(self, split: PanelSplit) -> Panel:
        return split.training.with_validation_rows()

    def scored(
        self, model: PanelModel, split: PanelSplit, design: Design, metric: Metric
    ) -> Scored:
        return metrics.scored(split.test, scores_of(model, split.test))


def _targets_as_in(layout: Layout, data: Panel) -> np.ndarray:
    """A class is its position among the model's classes, or -1 if it is new."""
    if not (layout.classes and data.layout.classes):
        return data.targets
    known = pd.Index([level_key(name) for name in layout.classes])
    positions = known.get_indexer([level_key(name) for name in data.layout.classes])
    return positions[data.targets.astype(int)].astype(float)
