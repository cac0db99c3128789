"""The simulated clinical tables of the examples."""

import numpy as np
import pandas as pd

_N_VISITS = 1200
_N_PATIENTS = 8000


def visits() -> dict[str, pd.DataFrame]:
    """Simulate two hospitals' visits. The second measures lactate in nearly everyone."""
    return {"visits": _hospital(0, readiness=0), "other-site": _hospital(1, readiness=3)}


def _hospital(seed: int, readiness: float) -> pd.DataFrame:
    """Lactate is ordered more for the old, for those who will die, and with more `readiness`."""
    rng = np.random.default_rng(seed)
    age = rng.integers(20, 90, _N_VISITS)
    ward = rng.choice(["cardiac", "general", "surgical"], _N_VISITS)
    lactate = (2.2 + (age - 55) / 60 + rng.normal(0, 0.7, _N_VISITS)).clip(0.3).round(1)
    smoker = rng.random(_N_VISITS) < 0.3
    risk = (age - 55) / 25 + 0.8 * (lactate - 2.2) + 0.8 * (ward == "cardiac") + 0.5 * smoker
    died = rng.logistic(size=_N_VISITS) < risk - 1.5
    table = pd.DataFrame(
        {
            "visit": [f"v{seed * _N_VISITS + number:04}" for number in range(_N_VISITS)],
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

    is_ordered = rng.logistic(size=_N_VISITS) < (age - 55) / 20 + 1.5 * died + readiness
    table["lactate"] = table["lactate"].where(is_ordered)
    # These two are missing completely at random.
    labs = ["sodium", "excess"]
    table[labs] = table[labs].mask(rng.random((_N_VISITS, 2)) < 0.15)
    return table


def screening() -> dict[str, pd.DataFrame]:
    """Simulate a practice's patients. The old come for a test, and so do those who feel unwell."""
    rng = np.random.default_rng(0)
    age = rng.integers(30, 86, _N_PATIENTS)
    sex = rng.choice(["female", "male"], _N_PATIENTS)
    bmi = rng.normal(27, 4, _N_PATIENTS).clip(17).round(1)
    unwell = rng.normal(size=_N_PATIENTS)  # recorded nowhere
    pressure = 128 + 0.6 * (age - 55) + 1.5 * (bmi - 27) + 4 * (sex == "male") + 7 * unwell
    patients = pd.DataFrame(
        {
            "patient": [f"p{number:04}" for number in range(_N_PATIENTS)],
            "age": age,
            "sex": sex,
            "bmi": bmi,
            "pressure": pressure.round(),
        }
    )

    came = rng.logistic(size=_N_PATIENTS) < (age - 55) / 20 + (bmi - 27) / 12 + 0.7 * unwell - 2.2
    return {
        "tested": patients[came].reset_index(drop=True),
        "patients": patients.drop(columns="pressure"),
        "random": patients.sample(150, random_state=rng).reset_index(drop=True),
    }
