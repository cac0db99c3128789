import pytest

import unskew
from impressions.shown import CONTEXT, QUICK, ROLES, world


@pytest.fixture(scope="session")
def shop():
    return world(context=1, personal=0.3)


@pytest.fixture(scope="session")
def weeks(shop):
    """Two independent logs."""
    return shop.impressions(4000, 1), shop.impressions(4000, 2)


@pytest.fixture(scope="session")
def personal(weeks):
    return unskew.fit(weeks[0], **ROLES, position="position", context=CONTEXT, **QUICK)


@pytest.fixture(scope="session")
def anonymous(weeks):
    roles = {"item": "item", "label": "click", "position": "position", "context": CONTEXT}
    return unskew.fit(weeks[0], **roles, **QUICK)
