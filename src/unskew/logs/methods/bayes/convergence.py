"""Whether the sweeps can be trusted, judged by the appeal of a few hundred pairs.

Single factors cannot be judged, since they may turn freely without changing any score.
"""

import numpy as np

from unskew.kernels.arrays import to_device_of, to_numpy
from unskew.logs.methods.bayes.chain import Chain

_PAIRS = 256
_SETTLED = 1.1
_SHARE = 0.9


class Monitor:
    changing = ("_traces",)

    def __init__(self, chain: Chain, rng: np.random.Generator) -> None:
        self._chain, sides = chain, (chain.users, chain.items)
        # Any user with any item, each as often as it is logged.
        self._users, self._items = (
            to_device_of(
                side.vectors, rng.choice(len(side.rows), _PAIRS, p=side.rows / side.rows.sum())
            )
            for side in sides
        )
        self._traces: list[np.ndarray] = []

    def add(self, turn: float) -> None:
        chain = self._chain
        products = chain.users.vectors[self._users] * chain.items.vectors[self._items]
        self._traces.append(to_numpy(products) @ chain.gains[-1] - turn)

    def curves(self) -> dict[str, list[float]]:
        traces = np.array(self._traces, np.float64)
        return {
            "sampler/appeal mean": traces.mean(1).tolist(),
            "sampler/appeal spread": traces.std(1).tolist(),
        }

    def note(self, burn_in: int) -> str:
        traces = np.array(self._traces[burn_in:], np.float64)
        worst = np.quantile(split_r_hat(traces), _SHARE)
        state = "converged" if worst < _SETTLED else "has not converged"
        advice = "" if worst < _SETTLED else " More sweeps would steady its scores and intervals."
        return (
            f"The sampler {state} in {len(self._traces)} sweeps: split R-hat is at most "
            f"{worst:.2f} for {_SHARE:.0%} of {_PAIRS} watched pairs, and a typical one has "
            f"{np.median(effective_draws(traces)):.0f} effective draws.{advice}"
        )


def split_r_hat(traces: np.ndarray) -> np.ndarray:
    """For each column. It is near 1 if the chain's two halves agree."""
    half = len(traces) // 2
    halves = np.stack([traces[:half], traces[-half:]])
    within = halves.var(1, ddof=1).mean(0) + 1e-12
    return np.sqrt((half - 1) / half + halves.mean(1).var(0, ddof=1) / within)


def effective_draws(traces: np.ndarray) -> np.ndarray:
    """For each column, from its autocorrelations up to the first pair that is not positive."""
    count = len(traces)
    spectrum = np.abs(np.fft.rfft(traces - traces.mean(0), 2 * count, axis=0)) ** 2
    covariances = np.fft.irfft(spectrum, axis=0)[: count - count % 2]
    pairs = (covariances[::2] + covariances[1::2]) / (covariances[0] + 1e-12)
    return count / (2 * np.sum(pairs * np.cumprod(pairs > 0, 0), 0) - 1).clip(1)
