import numpy as np
import pandas as pd
import pytest
from scipy.special import expit


@pytest.fixture(scope="package")
def everyone():
    """`mar` marks volunteers by the columns alone, and `mnar` by an unrecorded part of y too."""
    rng = np.random.default_rng(0)
    n = 6000
    age = rng.integers(20, 80, n)
    region = rng.choice(["east", "north", "west"], n, p=[0.5, 0.3, 0.2])
    sex = rng.choice(["f", "m"], n)
    unrecorded = rng.normal(size=n)
    y = age / 10 + (region == "west") + 0.5 * (sex == "m") + unrecorded
    logit = (age - 50) / 25 + 0.7 * (region == "west") - 1.6
    columns = {"age": age, "region": region, "sex": sex, "y": y.round(3), "ill": (y > 6.5) * 1}
    return pd.DataFrame(
        {"id": [f"p{number}" for number in range(n)]}
        | columns
        | {
            "mar": rng.random(n) < expit(logit),
            "mnar": rng.random(n) < expit(logit + unrecorded),
        }
    )


@pytest.fixture
def cases(everyone):
    return everyone.drop(columns=["mar", "mnar"])


@pytest.fixture
def frame(cases):
    return cases.drop(columns=["y", "ill"])


@pytest.fixture
def table(everyone, cases):
    return cases[everyone["mar"]].reset_index(drop=True)


@pytest.fixture
def skewed(everyone, cases):
    return cases[everyone["mnar"]].reset_index(drop=True)


@pytest.fixture
def random(cases):
    return cases.sample(200, random_state=1).reset_index(drop=True)
