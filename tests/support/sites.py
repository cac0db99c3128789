"""Hospitals that differ in known ways."""

import numpy as np
import pandas as pd
from scipy.special import expit


def hospital(seed, rows=1500, level=0.0, slope=1.0, of_urea=0.0, kind="binary"):
    """`level` and `slope` change the usual risk, and `of_urea` adds an effect that it lacks."""
    rng = np.random.default_rng(seed)
    age = rng.normal(60, 12, rows).round(1)
    lactate = rng.gamma(4, 0.5, rows).round(2)
    urea = rng.normal(8, 2, rows).round(2)
    ward = rng.choice(["cardiac", "general"], rows)
    usual = (age - 60) / 15 + (lactate - 2) + 0.5 * (ward == "cardiac")
    risk = level - 1 + slope * usual + of_urea * (urea - 8)
    latent = risk + rng.logistic(size=rows)
    labels = {
        "binary": (rng.random(rows) < expit(risk)).astype(int),
        "number": (100 + 5 * latent).round(1),
        "classes": np.array(["home", "ward", "icu"])[np.digitize(latent, [-1.5, 0.5])],
    }
    columns = {"age": age, "lactate": lactate, "urea": urea, "ward": ward}
    table = pd.DataFrame(columns).assign(urea=lambda t: t["urea"].mask(rng.random(rows) < 0.2))
    return table.assign(visit=[f"p{seed}-{n}" for n in range(rows)], died=labels[kind])
