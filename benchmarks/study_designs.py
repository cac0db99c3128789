"""Simulated studies with gaps at random, one for each design that the manual offers."""

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit, ndtr

_VISITS = np.arange(4)


def trial(random: Generator, errors: str, persons: int = 200) -> pd.DataFrame:
    """Four visits, and a slope of 0 under placebo and 0.5 under the drug, with no dropout."""
    arm = np.arange(persons)[:, None] % 2
    noise = random.normal(size=(persons, len(_VISITS)))
    if errors == "slopes":
        intercepts, slopes = random.normal(size=(2, persons, 1))
        noise = intercepts + 0.5 * slopes * _VISITS + 0.7 * noise
    else:
        for visit in _VISITS[1:]:
            noise[:, visit] = 0.8 * noise[:, visit - 1] + 0.6 * noise[:, visit]
    y = 0.5 * arm * _VISITS + noise
    return pd.DataFrame(
        {
            "person": np.arange(persons).repeat(len(_VISITS)),
            "visit": np.tile(_VISITS, persons),
            "arm": arm.repeat(len(_VISITS)),
            "y": y.ravel(),
        }
    )


def has_left(table: pd.DataFrame, random: Generator) -> np.ndarray:
    """Mark the rows after dropout, which is likelier after a high value. Some 45% leave."""
    y = table["y"].to_numpy(float).reshape(-1, len(_VISITS))
    leaves = random.random(y.shape) < expit(-1.7 + 1.2 * (y - y.mean()) / y.std())
    return (np.cumsum(leaves, 1) - leaves > 0).ravel()


def dropout(random: Generator, errors: str) -> pd.DataFrame:
    """Those who left have no rows, and 5% of the others' later values are empty."""
    table = trial(random, errors)
    is_gone = has_left(table, random)
    # A value that decided a dropout must be observed, or the gaps would not be at random.
    stays = ~np.r_[is_gone[1:], False]
    is_skipped = stays & (table["visit"] > 0) & (random.random(len(table)) < 0.05)
    return table.assign(y=table["y"].mask(is_skipped))[~is_gone]


def departure(random: Generator, kind: str, persons: int = 200, hide: bool = True) -> pd.DataFrame:
    """After dropout the drug's arm lies 1 higher (`shift`), or has placebo's mean (`jump`)."""
    table = trial(random, "ar1", persons)
    is_gone = has_left(table, random)
    change = {"shift": 1, "jump": -0.5 * table["visit"]}[kind]
    table["y"] += is_gone * table["arm"] * change
    return table[~(is_gone & hide)]


def risks(random: Generator, rows: int = 500, hide: bool = True) -> pd.DataFrame:
    """A trial with a binary outcome, of which 35% are lost by x."""
    x = random.normal(size=rows)
    arm = np.arange(rows) % 2
    y = (random.random(rows) < expit(-0.5 + 0.8 * arm + x)).astype(float)
    y[hide & (random.random(rows) < expit(-0.8 + x))] = np.nan
    return pd.DataFrame({"y": y, "arm": arm, "x": x})


def selection(random: Generator, rows: int = 1000) -> pd.DataFrame:
    """Whether y is observed depends on its own error, and on z, which y does not."""
    x, z, shared, own = random.normal(size=(4, rows))
    y = np.where(x + z + shared > 0, x + 0.6 * shared + 0.8 * own, np.nan)
    return pd.DataFrame({"y": y, "x": x, "z": z})


def binary_dropout(random: Generator) -> pd.DataFrame:
    """The log odds rise by 0.3 a visit under the drug. A normal copula joins the visits."""
    table = trial(random, "ar1", 300)
    signal = table["arm"] * table["visit"]
    uniform = ndtr(table["y"] - 0.5 * signal)
    table["y"] = (1 - uniform < expit(0.3 * signal)).astype(int)
    return table[~has_left(table, random)]


def count_dropout(random: Generator) -> pd.DataFrame:
    """The log rate rises by 0.2 a visit under the drug, and each person has a frailty."""
    table = trial(random, "ar1")
    frailty = random.gamma(3, 1 / 3, len(table))[table["person"]]
    table["y"] = random.poisson(3 * frailty * np.exp(0.2 * table["arm"] * table["visit"]))
    return table[~has_left(table, random)]


def clusters(random: Generator, n_clusters: int) -> pd.DataFrame:
    """Half of the clinics are treated. They have 10 to 50 rows, and 35% of y is lost by x."""
    clinic = np.arange(n_clusters).repeat(random.integers(10, 51, n_clusters))
    x, noise = random.normal(size=(2, len(clinic)))
    x += 0.5 * random.normal(size=n_clusters)[clinic]
    y = 0.5 * (clinic % 2) + 0.6 * x + 0.5 * random.normal(size=n_clusters)[clinic] + noise
    is_lost = random.random(len(y)) < expit(-0.8 + x)
    return pd.DataFrame(
        {"clinic": clinic, "treated": clinic % 2, "x": x, "y": np.where(is_lost, np.nan, y)}
    )


def rates(random: Generator, is_overdispersed: bool, rows: int = 500) -> pd.DataFrame:
    """Counts over unequal years, of which 38% are lost by x. If overdispersed, z has gaps too."""
    x, z = random.normal(size=(2, rows))
    years = random.uniform(0.5, 4, rows)
    means = years * np.exp(0.5 * x - 0.3 * z)
    if is_overdispersed:
        means *= random.gamma(1.5, 1 / 1.5, rows)
        z[random.random(rows) < expit(-1.5 - 0.5 * x)] = np.nan
    y = np.where(random.random(rows) < expit(-0.6 + x), np.nan, random.poisson(means))
    return pd.DataFrame({"y": y, "x": x, "z": z, "years": years})


def survey(random: Generator, lost: str, rows: int = 600) -> pd.DataFrame:
    """A fifth of the population is half of the sample. Its slope is 0.3, and the others' 0.8."""
    is_oversampled = np.arange(rows) % 2 == 1
    x = random.normal(size=rows)
    y = np.where(is_oversampled, 0.3, 0.8) * x + random.normal(size=rows)
    table = pd.DataFrame({"x": x, "y": y, "weight": np.where(is_oversampled, 1, 4)})
    cause = table["x" if lost == "y" else "y"]
    return table.assign(**{lost: table[lost].mask(random.random(rows) < expit(-0.5 + cause))})


def assay(random: Generator, role: str, rows: int = 400) -> pd.DataFrame:
    """The lowest 30% of a level are written as <10. It is log-normal, unless it is the outcome."""
    z, spread, noise = random.normal(size=(3, rows))
    standard = 0.6 * z + 0.8 * spread + 0.524
    level = 10 * np.exp(0.6 * standard)
    y = -0.4 * z + noise
    if role == "outcome":
        level = 10 + 3 * standard
    elif role == "log":
        y += np.log(level)
    else:
        y += 0.1 * level
    cells = np.where(level < 10, "<10", level.round(3).astype(str))
    return pd.DataFrame({"level": cells, "z": z, "y": y})


def body_mass(random: Generator, rows: int = 400) -> pd.DataFrame:
    """Weight, and so the index, is lost by the outcome in 35% of the rows, and height in 10%."""
    height = random.normal(1.7, 0.09, rows)
    weight = 26 * height**2 * np.exp(0.15 * random.normal(size=rows))
    y = 0.2 * (weight / height**2 - 26) + random.normal(size=rows)
    weight[random.random(rows) < expit(-0.8 + y)] = np.nan
    height[random.random(rows) < 0.1] = np.nan
    return pd.DataFrame({"y": y, "weight": weight, "height": height, "bmi": weight / height**2})


def stages(random: Generator, rows: int = 200) -> pd.DataFrame:
    """Five ordered stages, lost by the outcome in 35% of the rows."""
    z = random.normal(size=rows)
    stage = np.digitize(z + random.logistic(size=rows), [-1.6, -0.5, 0.5, 1.6])
    y = 0.4 * stage + 0.5 * z + random.normal(size=rows)
    codes = np.where(random.random(rows) < expit(-1.4 + 0.7 * y), -1, stage)
    return pd.DataFrame(
        {"y": y, "z": z, "stage": pd.Categorical.from_codes(codes, list("abcde"), ordered=True)}
    )
