"""What was drawn for each column, and whether its chains settled."""

import numpy as np
from scipy.special import stdtrit

from unskew.results.imputed import DrawnColumn
from unskew.tables.imputation.chains.draws import Draws

_MOST_BARS, _BINS = 12, 20
_FALSE_ALARMS = 0.002


def drawn_columns(draws: Draws) -> list[DrawnColumn]:
    """Those with the most gaps come first."""
    study, described = draws.study, []
    for column, drawn in sorted(draws.cells.items(), key=lambda pair: -pair[1].size):
        seen, trace = study.values[column, study.donors(column)], draws.traces[column]
        values, counts = np.unique(seen, return_counts=True)
        if study.levels[column] or len(np.union1d(values, drawn[0])) <= _MOST_BARS:
            shown = np.sort(values[np.argsort(-counts, kind="stable")[:_MOST_BARS]])
            bins: list[str] | list[float] = [study.spelt(column, value) for value in shown]
            shares = [[np.mean(cells == value) for value in shown] for cells in (seen, drawn)]
        else:
            low, high = np.quantile(np.r_[seen, drawn[0]], [0.005, 0.995])
            edges = np.histogram_bin_edges([low, high], _BINS)
            if np.all(values % 1 == 0):  # or bins would hold unequal numbers of whole values
                edges = np.arange(np.floor(low) - 0.5, high + 1, max(1, (high - low) // _BINS))
            bins = edges.tolist()
            shares = [np.histogram(cells, edges)[0] / cells.size for cells in (seen, drawn)]
        is_number = study.levels[column] is None
        described.append(
            DrawnColumn(
                name=study.names[column],
                gaps=drawn.shape[1],
                observed_mean=float(seen.mean()) if is_number else None,
                imputed_mean=float(drawn.mean()) if is_number else None,
                settled=_has_settled(trace, len(draws.cells)),
                trace=trace[..., 0].tolist(),
                bins=bins,
                observed=list(map(float, shares[0])),
                imputed=list(map(float, shares[1])),
            )
        )
    return described


def unsettled(columns: list[DrawnColumn]) -> list[str]:
    """A warning that names the columns whose chains still drift, if any do."""
    drifting = [column for column in columns if not column.settled]
    if not drifting:
        return []
    names, sweeps = ", ".join(repr(column.name) for column in drifting), len(drifting[0].trace[0])
    return [
        f"The chains have not settled for {names}: the imputed values were still drifting. "
        f"Give --iterations {4 * sweeps}, or --drop a column that all but repeats another."
    ]


def _has_settled(trace: np.ndarray, columns: int) -> bool:
    """Whether the chains have stopped moving together, over their second half.

    A move counts if it is beyond chance, and over half of what the draws differ by anyway.
    """
    chains, sweeps, _ = trace.shape
    if chains < 2:
        return True
    moves = trace[:, -1] - trace[:, (sweeps - 1) // 2]
    chance = stdtrit(chains - 1, 1 - _FALSE_ALARMS / columns) * moves.std(0, ddof=1) / chains**0.5
    least = np.maximum(chance, trace[:, -1].std(0, ddof=1) / 2) + 1e-9 * np.abs(trace).max()
    return bool(np.all(np.abs(moves.mean(0)) <= least))
