"""Find out whether a model has learnt from the rows that are meant to validate it."""

import numpy as np

from unskew.tables.data.panel import Panel
from unskew.tables.data.profile import PanelProfile
from unskew.tables.model import PanelModel


def share_learnt(model: PanelModel, rows: Panel) -> float:
    """Estimate the share of the rows that trained or recalibrated the model."""
    if _has_profile(rows, model._record.profile):
        return 1.0
    return max((sketch.overlap(rows.values) for sketch in model._sketches), default=0.0)


def _has_profile(rows: Panel, profile: PanelProfile) -> bool:
    """Recognise the whole training file, which needs no sketch."""
    if len(rows) != profile.rows:
        return False
    ours, theirs = (
        [each.target_mean, *(value for s in each.scales for value in (s.share, s.mean))]
        for each in (PanelProfile.of(rows), profile)
    )
    return bool(np.allclose(ours, theirs))
