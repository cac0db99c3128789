"""The simulated clinical table of the examples."""

import numpy as np
import pandas as pd

_N_VISITS = 1200


def visits() -> dict[str, pd.DataFrame]:
    """Simulate hospital visits. Lactate is ordered more for the old, and for those who will die."""
    rng = np.random.default_rng(0)
    age = rng.integers(20, 90, _N_VISITS)
    ward = rng.choice(["cardiac", "general", "surgical"], _N_VISITS)
    lactate = (2.2 + (age - 55) / 60 + rng.normal(0, 0.7, _N_VISITS)).clip(0.3).round(1)
    smoker = rng.random(_N_VISITS) < 0.3
    risk = (age - 55) / 25 + 0.8 * (lactate - 2.2) + 0.8 * (ward == "cardiac") + 0.5 * smoker
    died = rng.logistic(size=_N_VISITS) < risk - 1.5
    table = pd.DataFrame(
        {
            "visit": [f"v{number:04}" for number in range(_N_VISITS)],
            "age": age,
            "ward": ward,
            "smoker": np.where(smoker, "yes", "no"),
            # A skip pattern: only smokers are asked.
            "packs": np.where(smoker, rng.integers(1, 15, _N_VISITS), np.nan),
            "lactate": lactate,
            "sodium": (140 + (age - 55) / 10 + rng.normal(0, 2, _N_VISITS)).round(),
            "excess": (4 - 2 * lactate + rng.normal(0, 2, _N_VISITS)).round(),
            "died": died.astype(int),
        }
    )

    is_ordered = rng.logistic(size=_N_VISITS) < (age - 55) / 20 + 1.5 * died
    table["lactate"] = table["lactate"].where(is_ordered)
    # These two are missing completely at random.
    labs = ["sodium", "excess"]
    table[labs] = table[labs].mask(rng.random((_N_VISITS, 2)) < 0.15)
    return {"visits": table}
