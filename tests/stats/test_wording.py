"""Figures in the outcome's own terms."""

import numpy as np
import pytest

from unskew.core.audit import audit
from unskew.stats.wording import change_in_words


@pytest.mark.parametrize(
    ("before", "after", "as_share", "words"),
    [
        (0.31, 0.15, True, "falls from 31% to 15%"),
        (0.004, 0.0062, True, "rises from 0.40% to 0.62%"),
        (0.312, 0.314, True, "rises from 31.2% to 31.4%"),
        (0.31, 0.31, True, "stays at 31%"),
        (3.621, 3.104, False, "falls from 3.62 to 3.10"),
        (-12500.2, 300.0, False, "rises from -12,500 to 300"),
        (0.0, 0.0, False, "stays at 0"),
    ],
)
def test_a_change_has_the_digits_that_show_it(before, after, as_share, words):
    assert change_in_words("it", before, after, as_share) == f"it {words}"


def test_an_audit_gives_the_mean_prediction_before_and_after_hiding():
    found = audit(lambda shown: shown.sum(1) / 20, np.ones((100, 8), bool))
    assert found.effect_in_words("the risk", as_share=True) == "the risk falls from 40% to 10%"
