"""Two weeks of impressions, and models fitted on the first."""

import pytest

import unskew
from support.impressions import CONTEXT, QUICK, ROLES, world


@pytest.fixture(scope="session")
def click_world():
    return world(context=1, personal=0.3)


@pytest.fixture(scope="session")
def weeks(click_world):
    """Two independent logs."""
    return click_world.impressions(4000, 1), click_world.impressions(4000, 2)


@pytest.fixture(scope="session")
def personal_model(weeks):
    return unskew.fit(weeks[0], **ROLES, position="position", context=CONTEXT, **QUICK)


@pytest.fixture(scope="session")
def anonymous_model(weeks):
    roles = {"item": "item", "label": "click", "position": "position", "context": CONTEXT}
    return unskew.fit(weeks[0], **roles, **QUICK)
