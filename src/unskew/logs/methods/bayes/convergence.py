"""Convergence diagnostics, on the latent scores of a few hundred pairs.

Single factors cannot be monitored, since they may rotate freely without changing any score.
"""

import numpy as np

from unskew.kernels.arrays import Array, to_device_of, to_numpy
from unskew.logs.methods.bayes.chain import Chain
from unskew.logs.methods.bayes.side import Side

_N_PAIRS = 256
_MAX_R_HAT = 1.1
_R_HAT_QUANTILE = 0.9


class ConvergenceMonitor:
    """Records the traces of some pairs' latent scores."""

    changing = ("_traces",)

    def __init__(self, chain: Chain, rng: np.random.Generator) -> None:
        self._chain = chain
        self._users = _sample_ids(chain.users, rng)
        self._items = _sample_ids(chain.items, rng)
        self._traces: list[np.ndarray] = []

    def record(self) -> None:
        """Append the chain's present state to the traces."""
        chain = self._chain
        products = chain.users.vectors[self._users] * chain.items.vectors[self._items]
        self._traces.append(to_numpy(products) @ chain.gains[-1] - chain.centre)

    def curves(self) -> dict[str, list[float]]:
        """Return the mean and the deviation of the latent scores in each sweep."""
        traces = np.array(self._traces, np.float64)
        # Stored records and MLflow runs know the latent score by the name "appeal".
        return {
            "sampler/appeal mean": traces.mean(1).tolist(),
            "sampler/appeal spread": traces.std(1).tolist(),
        }

    def note(self, burn_in: int) -> str:
        """Tell the user whether the chain converged."""
        traces = np.array(self._traces[burn_in:], np.float64)
        r_hat = np.quantile(split_r_hat(traces), _R_HAT_QUANTILE)
        if r_hat < _MAX_R_HAT:
            verdict = "converged"
            advice = ""
        else:
            verdict = "has not converged"
            advice = " More sweeps would steady its scores and intervals."
        return (
            f"The sampler {verdict} in {len(self._traces)} sweeps: split R-hat is at most "
            f"{r_hat:.2f} for {_R_HAT_QUANTILE:.0%} of {_N_PAIRS} watched pairs, and a typical one "
            f"has {np.median(effective_sample_size(traces)):.0f} effective draws.{advice}"
        )


def _sample_ids(side: Side, rng: np.random.Generator) -> Array:
    """Sample ids in proportion to their rows."""
    counts = side.row_counts
    return to_device_of(side.vectors, rng.choice(len(counts), _N_PAIRS, p=counts / counts.sum()))


def split_r_hat(traces: np.ndarray) -> np.ndarray:
    """Return each column's split R-hat (Gelman et al., 2013), near 1 if its two halves agree."""
    half_length = len(traces) // 2
    halves = np.stack([traces[:half_length], traces[-half_length:]])
    within = halves.var(1, ddof=1).mean(0) + 1e-12
    between = halves.mean(1).var(0, ddof=1)
    return np.sqrt((half_length - 1) / half_length + between / within)


def effective_sample_size(traces: np.ndarray) -> np.ndarray:
    """Return each column's effective sample size, by Geyer's (1992) initial positive sequence."""
    length = len(traces)
    # Padding to twice the length keeps the FFT's autocovariances from wrapping around.
    spectrum = np.abs(np.fft.rfft(traces - traces.mean(0), 2 * length, axis=0)) ** 2
    autocovariances = np.fft.irfft(spectrum, axis=0)[: length - length % 2]
    pair_sums = (autocovariances[::2] + autocovariances[1::2]) / (autocovariances[0] + 1e-12)
    is_in_sequence = np.cumprod(pair_sums > 0, 0)
    autocorrelation_time = 2 * np.sum(pair_sums * is_in_sequence, 0) - 1
    return length / autocorrelation_time.clip(1)
