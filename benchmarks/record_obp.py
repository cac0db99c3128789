"""Record Open Bandit Pipeline's estimates on a small seeded log, for the tests to check against.

Install OBP as `benchmarks.impressions` says, and run `python -m benchmarks.record_obp`.
"""

import json
from importlib.metadata import version
from pathlib import Path

import numpy as np

from benchmarks.impressions import obp_estimators

FILE = Path(__file__).parents[1] / "tests/stats/open_bandit_pipeline.json"
_ROWS = 40
_ITEMS = 3


def record() -> dict:
    """Return the log, under OBP's names for its arrays, and each estimator's value."""
    rng = np.random.default_rng(0)
    log = {
        "reward": rng.integers(2, size=_ROWS),
        "action": rng.integers(_ITEMS, size=_ROWS),
        # So wide that some weights lie between each two of Switch-DR's thresholds.
        "pscore": np.geomspace(0.002, 0.9, _ROWS).round(4),
        "action_dist": rng.multinomial(100, [1 / _ITEMS] * _ITEMS, _ROWS) / 100,
        "estimated_rewards_by_reg_model": rng.random((_ROWS, _ITEMS)).round(2),
    }

    inputs = log | {"position": np.zeros(_ROWS, int)}
    for name in "action_dist", "estimated_rewards_by_reg_model":
        inputs[name] = log[name][..., None]  # OBP's last axis is the slot
    estimates = {
        name: float(estimator.estimate_policy_value(**inputs))
        for name, estimator in obp_estimators().items()
    }
    arrays = {name: values.tolist() for name, values in log.items()}
    return {"obp": version("obp"), "estimates": estimates, "log": arrays}


if __name__ == "__main__":
    FILE.write_text(json.dumps(record()) + "\n")
