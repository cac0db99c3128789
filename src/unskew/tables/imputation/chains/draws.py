"""Several completed tables, one from each chain."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from threadpoolctl import ThreadpoolController

from unskew.progress import Progress
from unskew.results.analysis import Imputation
from unskew.tables.data.study import Study
from unskew.tables.formulas.formula import Formula
from unskew.tables.imputation.chains.chain import Chain
from unskew.tables.imputation.chains.plan import Plan, plan_of
from unskew.tables.imputation.chains.shifts import Shift

_BYTES_FOR_CHAINS, _BYTES_FOR_A_CELL = 1.2e9, 24
_CELLS_FOR_THREADS = 200_000
"""With fewer, the threads would mostly wait for the interpreter."""


@dataclass(frozen=True, eq=False)
class Draws:
    study: Study
    count: int
    cells: dict[int, np.ndarray]
    """By column: draws × its gaps. The observed cells are kept only once."""
    traces: dict[int, np.ndarray]
    """By column: draws × sweeps × the mean and the standard deviation of what was drawn."""

    def completed(self, draw: int) -> np.ndarray:
        values = self.study.values.copy()
        for column, drawn in self.cells.items():
            values[column, self.study.gaps[column]] = drawn[draw]
        return self.study.with_skips_applied(values)

    def of(self, column: int) -> np.ndarray:
        """One column of every completed table: draws × rows."""
        study = self.study
        values = np.tile(study.values[column], (self.count, 1))
        if column in self.cells:
            values[:, study.gaps[column]] = self.cells[column]
        for skip in (skip for skip in study.skips if skip.column == column):
            values[(self.of(skip.gate) == skip.answer) & study.gaps[column]] = skip.implied
        return values

    def difference(self, shift: Shift) -> float:
        """The mean of the shifted values, less that of the observed ones in the same subgroup."""
        study, column, among = self.study, shift.column, shift.among(self.study)
        donors = study.donors(column)
        seen = shift.measured(study.values[column, donors[among[donors]]])
        drawn = shift.measured(self.cells[column][:, among[study.gaps[column]]])
        return float(drawn.mean() - seen.mean())


def draw(
    study: Study,
    scales: Mapping[int, str],
    formula: Formula | None,
    shifts: Sequence[Shift],
    asked: Imputation,
    progress: Progress,
) -> Draws:
    """Run a chain for each draw, side by side. How many run at once does not change the result."""
    blas = ThreadpoolController().select(user_api="blas")
    threads = max((library["num_threads"] for library in blas.info()), default=1)
    with blas.limit(limits=1):
        plan = plan_of(study, scales, formula, shifts)
        # A lone column's model learns from observed values only, so a second sweep adds nothing.
        alone = len(plan.targets) < 2 and not plan.compatible and study.groups is None
        sweeps, count = 1 if alone else asked.iterations, asked.draws
        cells = {t.column: np.empty((count, len(t.rows))) for t in plan.targets}
        traces = {column: np.empty((count, sweeps, 2)) for column in cells}

        def run(at: int) -> None:
            chain = Chain(plan, (asked.seed, at))
            for sweep in range(sweeps):
                chain.sweep(everything=sweep in (0, 1, (sweeps - 1) // 2, sweeps - 1))
                for target in plan.targets:
                    drawn = cells[target.column][at] = chain.values[target.column].take(target.rows)
                    traces[target.column][at, sweep] = drawn.mean(), drawn.std()

        executor = ThreadPoolExecutor(_workers(plan, threads))
        try:
            for done, _ in enumerate(executor.map(run, range(count)), 1):
                progress("imputing", done, count)
        finally:  # so that Ctrl-C need not wait for the chains that have not begun
            executor.shutdown(cancel_futures=True)
    return Draws(study, count, cells, traces)


def _workers(plan: Plan, threads: int) -> int:
    cells = len(plan.study) * len(plan.predictors.needs)
    if cells < _CELLS_FOR_THREADS:
        return 1
    return max(1, min(threads, int(_BYTES_FOR_CHAINS / (_BYTES_FOR_A_CELL * cells))))
