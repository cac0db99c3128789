"""Connect tables and series to retraining: row identity, checks of new batches, and drift."""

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

_MIN_SHARE_TO_WATCH = 0.3
"""Only a variable that was observed this often can count as having vanished."""
_VANISHED_RATIO = 0.1
_MAX_UNKNOWN_SHARE = 0.5
_MIN_ROWS_PER_LEVEL = 10


class RetrainablePanel(Retrainable[Panel, PanelSplit, PanelModel]):
    """The retraining of a model of a table or a series."""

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
        times = np.full(len(data), np.nan)
        if "time" in data.rows:
            times = data.rows["time"].to_numpy(float)
        keys = pd.util.hash_pandas_object(identity.assign(time=times), index=False)
        is_random = data.is_random
        parts = ["table"]
        if is_random.any():
            parts.append("random")
        table = {
            "part": pd.Categorical.from_codes(is_random.astype(int), pd.Index(parts)),
            "judged": is_random | ~is_random.any(),
            "key": keys,
            "unit": pd.util.hash_array(data.rows["group"].to_numpy(object)),
            "time": times,
            "target": _recode_targets(layout, data),
        }
        return pd.DataFrame(table)

    def key_columns(self, data: Panel) -> list[str]:
        if data.layout.id is None:
            columns = ["values"]
        else:
            columns = ["id"]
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
        if data.binary:
            return "binary"
        return "number"

    def label_meaning(self, subject: Panel | PanelModel) -> str:
        if isinstance(subject, Panel):
            layout = subject.layout
        else:
            layout = subject._record.layout
        if layout.classes:
            return "the label has three or more classes"
        if layout.positive is None:
            return "the label is a number"
        return f"positive means {level_key(layout.positive)}"

    def scored_labels(self, model: PanelModel, data: Panel) -> ScoredLabels:
        if model._record.layout.score is not None:
            data = data[data.is_random]  # the table's rows have no scores
        if len(data) == 0:
            return ScoredLabels(np.empty(0), np.empty(0), np.empty(0))
        rows = metrics.rows_to_score(data)
        scores = scores_of(model, data)
        if data.layout.classes:  # centred, or the classes' shares alone would correlate
            scores = scores - scores.mean(0)
        return ScoredLabels(scores.ravel(), rows["target"].to_numpy(), rows["group"].to_numpy())

    def input_faults(
        self, model: PanelModel, known: Panel, batch: Panel, subject: str, fewest_ids: int
    ) -> Iterator[Fault]:
        layout = model._record.layout
        profile = model._record.profile
        batch_values = batch.laid_out_as(layout).values
        for index, variable in enumerate(layout.variables):
            values = batch_values[..., index]
            share_before = profile.scales[index].share
            share = VariableScale.of(values, variable.levels is not None).share
            if _has_vanished(share, share_before, len(batch)):
                yield Fault(
                    "values_lost",
                    f"{variable.name!r} has a usable value in {share:.0%} of {subject}, against "
                    f"{share_before:.0%} before.",
                    "Check that column's name and its export.",
                )

            codes = values[~np.isnan(values)]
            if variable.levels is None or len(codes) < fewest_ids:
                continue
            # A column with a category for every few rows meets new ones all the time.
            has_fixed_levels = _MIN_ROWS_PER_LEVEL * len(variable.levels) < profile.rows
            unknown_share = np.mean(codes < 0)
            if has_fixed_levels and unknown_share > _MAX_UNKNOWN_SHARE:
                yield Fault(
                    "unknown_ids",
                    f"{variable.name!r} has a category that the champion does not know in "
                    f"{unknown_share:.0%} of {subject}.",
                    "Check whether it was recoded.",
                )

    def drift(self, model: PanelModel, data: Panel, new: Panel) -> dict[str, float]:
        """Measure the new rows' drift. `exposure` is the largest change in an observed share."""
        if len(new) == 0:
            return {"observed_count": 0.0, "exposure": 0.0, "unknown_ids": 0.0}
        rows = new.laid_out_as(model._record.layout)
        before = model._record.profile
        after = PanelProfile.of(rows)
        share_changes = [
            abs(new_scale.share - old_scale.share)
            for new_scale, old_scale in zip(after.scales, before.scales, strict=True)
        ]
        is_categorical = [variable.levels is not None for variable in rows.layout.variables]
        return {
            "observed_count": after.k / before.k - 1,
            "exposure": max(share_changes),
            "unknown_ids": float((rows.values[..., is_categorical] < 0).any((1, 2)).mean()),
        }

    def split_of(self, training: Panel, test: Panel, seed: int) -> PanelSplit:
        return PanelSplit(splits.hold_out(training, seed), test)

    def all_but_test(self, split: PanelSplit) -> Panel:
        return split.training.with_validation_rows()

    def scored(
        self, model: PanelModel, split: PanelSplit, design: Design, metric: Metric
    ) -> Scored:
        return metrics.to_scored(split.test, scores_of(model, split.test))


def _has_vanished(share: float, share_before: float, n_rows: int) -> bool:
    """Test whether a commonly observed variable is now all but absent, beyond chance."""
    if share_before < _MIN_SHARE_TO_WATCH or share >= _VANISHED_RATIO * share_before:
        return False
    return binomial_z(share, share_before, n_rows) > SIGNIFICANT_Z


def _recode_targets(layout: Layout, data: Panel) -> np.ndarray:
    """Return the targets, with each class as its position in `layout`, or -1 if it is new."""
    if not (layout.classes and data.layout.classes):
        return data.targets
    model_classes = pd.Index([level_key(name) for name in layout.classes])
    positions = model_classes.get_indexer([level_key(name) for name in data.layout.classes])
    return positions[data.targets.astype(int)].astype(float)
