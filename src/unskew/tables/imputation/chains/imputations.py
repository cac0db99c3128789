"""Run the chains in parallel, and hold the multiply imputed data that they produce."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from threadpoolctl import ThreadpoolController

from unskew.progress import Progress
from unskew.results.analysis import ImputationOptions
from unskew.tables.data.study import Study
from unskew.tables.imputation.chains.chain import Chain
from unskew.tables.imputation.chains.imputation_model import ImputationModel
from unskew.tables.imputation.chains.shifts import Shift

_MAX_BYTES_FOR_CHAINS = 1.2e9
_BYTES_PER_CELL = 24
"""A chain's working memory for each cell of its design matrix."""
_MIN_CELLS_FOR_THREADS = 200_000
"""With a smaller design matrix, the threads would mostly wait for the interpreter."""


@dataclass(frozen=True, eq=False)
class Imputations:
    """A multiply imputed data set, like mice's `mids`. The observed values are stored once."""

    study: Study
    n_imputations: int
    """The number of imputations, m."""
    imputed: dict[int, np.ndarray]
    """By column: imputations × missing rows."""
    traces: dict[int, np.ndarray]
    """By column: imputations × iterations × the mean and the SD of the imputed values."""

    def completed(self, index: int) -> np.ndarray:
        """Return one completed table, as columns × rows."""
        values = self.study.values.copy()
        for column, imputed in self.imputed.items():
            values[column, self.study.gaps[column]] = imputed[index]
        return self.study.with_derived(self.study.with_skips_applied(values))

    def completed_column(self, column: int) -> np.ndarray:
        """Return one column of every completed table, as imputations × rows."""
        study = self.study
        values = np.tile(study.values[column], (self.n_imputations, 1))
        if column in self.imputed:
            values[:, study.gaps[column]] = self.imputed[column]
        for skip in study.skips:
            if skip.column == column:
                values[(self.completed_column(skip.gate) == skip.answer) & study.gaps[column]] = (
                    skip.implied
                )
        if derivation := study.derivations.get(column):
            sources = {source: self.completed_column(source) for source in derivation.sources}
            values = np.where(np.isnan(values), derivation.compute(sources), values)
        return values

    def marginal_difference(self, shift: Shift) -> float:
        """Return the mean of the shifted values, less that of the subgroup's observed values."""
        study = self.study
        in_subgroup = shift.row_mask(study)
        donors = study.observed_rows(shift.column)
        observed = study.values[shift.column, donors[in_subgroup[donors]]]
        imputed = self.imputed[shift.column][:, shift.shifted_rows(study)[study.gaps[shift.column]]]
        return shift.mean(imputed) - shift.mean(observed)


def run_chains(
    build_model: Callable[[], ImputationModel],
    options: ImputationOptions,
    progress: Progress,
    finish: Callable[[Chain], None] | None = None,
) -> Imputations:
    """Run one chain for each imputation. The number of threads does not change the result.

    `finish` may change what a chain has imputed, after its last iteration.
    """
    # The threads that BLAS would have used run whole chains instead.
    blas = ThreadpoolController().select(user_api="blas")
    n_threads = max((library["num_threads"] for library in blas.info()), default=1)
    with blas.limit(limits=1):
        model = build_model()
        n_iterations = options.iterations
        if model.is_monotone:
            n_iterations = 1

        m = options.draws
        imputed = {
            target.column: np.empty((m, len(target.missing_rows))) for target in model.targets
        }
        traces = {column: np.empty((m, n_iterations, 2)) for column in imputed}
        # Every column is visited at the start, and where the test for drift reads the traces.
        full_iterations = {0, 1, (n_iterations - 1) // 2, n_iterations - 1}

        def run_chain(index: int) -> None:
            chain = Chain(model, (options.seed, index))
            for iteration in range(n_iterations):
                chain.iterate(visit_all=iteration in full_iterations)
                if finish and iteration == n_iterations - 1:
                    finish(chain)
                for target in model.targets:
                    column = target.column
                    imputed[column][index] = chain.imputed[column]
                    # A trace is of the chain itself, without what is added after dropout.
                    drawn = chain.values[column].take(target.missing_rows)
                    traces[column][index, iteration] = [drawn.mean(), drawn.std()]

        executor = ThreadPoolExecutor(_count_workers(model, n_threads))
        try:
            for done, _ in enumerate(executor.map(run_chain, range(m)), 1):
                progress("imputing", done, m)
        finally:  # so that Ctrl-C need not wait for the chains that have not begun
            executor.shutdown(cancel_futures=True)
    return Imputations(study=model.study, n_imputations=m, imputed=imputed, traces=traces)


def _count_workers(model: ImputationModel, n_threads: int) -> int:
    n_cells = len(model.study) * len(model.predictors)
    if n_cells < _MIN_CELLS_FOR_THREADS:
        return 1
    n_fitting_in_memory = int(_MAX_BYTES_FOR_CHAINS / (_BYTES_PER_CELL * n_cells))
    return max(1, min(n_threads, n_fitting_in_memory))
