"""A simulated clinical table to learn on."""

import numpy as np
import pandas as pd


def visits() -> dict[str, pd.DataFrame]:
    """Hospital visits. Lactate is ordered more for the old, and for those who go on to die."""
    rng, rows = np.random.default_rng(0), 1200
    age, ward = rng.integers(20, 90, rows), rng.choice(["cardiac", "general", "surgical"], rows)
    lactate = (2.2 + (age - 55) / 60 + rng.normal(0, 0.7, rows)).clip(0.3).round(1)
    smoker = rng.random(rows) < 0.3
    risk = (age - 55) / 25 + 0.8 * (lactate - 2.2) + 0.8 * (ward == "cardiac") + 0.5 * smoker
    died = rng.logistic(size=rows) < risk - 1.5
    table = pd.DataFrame(
        {
            "visit": [f"v{n:04}" for n in range(rows)],
            "age": age,
            "ward": ward,
            "smoker": np.where(smoker, "yes", "no"),
            "packs": np.where(smoker, rng.integers(1, 15, rows), np.nan),
            "lactate": lactate,
            "sodium": (140 + (age - 55) / 10 + rng.normal(0, 2, rows)).round(),
            "excess": (4 - 2 * lactate + rng.normal(0, 2, rows)).round(),
            "died": died.astype(int),
        }
    )
    ordered = rng.logistic(size=rows) < (age - 55) / 20 + 1.5 * died
    table["lactate"] = table["lactate"].where(ordered)
    labs = ["sodium", "excess"]
    table[labs] = table[labs].mask(rng.random((rows, 2)) < 0.15)
    return {"visits": table}
