"""What `evaluate MODEL ROWS` advises at simulated sites whose true risks are known."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch
from scipy.special import expit, logit

import unskew
from benchmarks.measure import Heading, Row
from unskew.io.published import quietly

_RUNS = 200
_SIZES = 300, 2000
_SITES = {"Sound": (0, 1), "Level +0.6": (0.6, 1), "Slope 0.6": (0, 0.6)}
"""How the true log odds follow from the model's: a shift, and a slope about their mean."""
_OUTCOMES = "use", "recalibrate", "cannot tell"


def _patients(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Three correlated readings, of which one is taken more often in the old."""
    values = rng.normal(size=(rows, 3)) + 0.5 * rng.normal(size=(rows, 1))
    table = pd.DataFrame(values, columns=["age", "pulse", "lactate"])
    table["died"] = rng.binomial(1, expit(values @ [0.6, 0.3, 0.6] - 1.8))
    table["lactate"] = table["lactate"].where(rng.random(rows) < expit(table["age"]))
    return table


def advice(device: torch.device) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    with quietly():
        model = unskew.fit(_patients(rng, 5000), label="died", method="logistic")
    everyone = _patients(rng, 200_000)
    predicted = model.predict(everyone)["score"].to_numpy()
    centre = logit(predicted).mean()

    yield Heading("Site", "Rows", *(f"`{name}`" for name in _OUTCOMES), "Other", "O/E", "Slope")
    for name, (shift, slope) in _SITES.items():
        risks = expit(centre + shift + slope * (logit(predicted) - centre))
        ratio = risks.mean() / predicted.mean()
        for size in _SIZES:
            outcomes: Counter[str] = Counter()
            holds = []
            for _ in range(_RUNS):
                chosen = rng.choice(len(everyone), size, replace=False)
                site = everyone.iloc[chosen].assign(died=rng.binomial(1, risks[chosen]))
                with quietly():
                    found = unskew.evaluate(model, site)
                outcomes[found.outcome if found.outcome in _OUTCOMES else "other"] += 1
                intervals = (found.levels[0].ratio, ratio), (found.slope, slope)
                holds.append([each.low <= truth <= each.high for each, truth in intervals])
            shares = [outcomes[outcome] / _RUNS for outcome in (*_OUTCOMES, "other")]
            yield name, f"{size:,}", *(f"{share:.1%}" for share in (*shares, *np.mean(holds, 0)))
