"""AutoImpute (Talwar et al., 2018), plain, with Sparsity Normalization, or with a constant scale.

    x̂ = V · sigmoid(W · s·x + b) + c,    loss = Σ (x − x̂)² + λ/2 (‖W‖² + ‖V‖²)

Plain, s is 1. Under SN it is K over the cell's number of non-zero values, and in the control K
over the mean of that number. So SN and its control differ only in what they do to each cell.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from unskew.core.learner import Trained
from unskew.core.method import CountOrMean, Method, Searched, to_numpy
from unskew.counts.coders import Coder, HiddenLayer
from unskew.counts.problem import CountsProblem, CountsSettings
from unskew.kernels import Pattern, sampled_product, sampled_sum, sparse_product
from unskew.nn.sparsity_norm import SparsityNorm
from unskew.progress import Progress
from unskew.training.adam import Adam, Group
from unskew.training.coordinate_search import Guess
from unskew.training.loop import Schedule, train

Descend: TypeAlias = Callable[[Tensor, float], None]

_STEPS_PER_CHECK = 10


class AutoImputeSettings(CountsSettings):
    hidden: int = Field(64, ge=1)
    """The hidden layer's units."""
    steps: int = Field(300, ge=1)
    """Steps of the optimiser."""
    batch: int = Field(256, ge=1)
    """Cells in a step."""
    learning_rate: float = Field(0.02, gt=0)
    """The optimiser's rate."""
    penalty: Searched = None
    """λ on the weights."""
    library_size: bool = True
    """If false, the network reads cells at their own depth, so SN can stand in for scaling."""
    recipe: Literal["quick", "paper"] = "quick"
    """The paper starts every parameter from N(0, 1), and uses RMSProp at a level rate."""


class ScaledSettings(AutoImputeSettings):
    k: CountOrMean = 50
    """SN's K, or `mean` for the mean number of detected genes."""


@dataclass(frozen=True, eq=False)
class _Batch:
    pattern: Pattern
    inputs: Tensor
    targets: Tensor


class _Autoencoder(nn.Module):
    """It works on inputs less their `centre`, and on codes less `middle`. Biases absorb both."""

    def __init__(self, centre: Tensor, middle: float, hidden: int, seed: int) -> None:
        super().__init__()
        genes, generator = len(centre), torch.Generator().manual_seed(seed)
        shapes = (genes, hidden), (genes, hidden), (hidden,), (genes,)
        self.encoder, self.decoder, self.encoder_bias, self.bias = (
            nn.Parameter(torch.randn(shape, generator=generator).to(centre.device))
            for shape in shapes
        )
        self.centre, self.middle = centre, middle

    def loss(self, batch: _Batch, skips_zeros: bool) -> Tensor:
        """The sum of squared errors."""
        pattern, offset = batch.pattern, self.encoder_bias - self.centre @ self.encoder
        codes = torch.sigmoid(sparse_product(pattern, batch.inputs, self.encoder) + offset)
        codes = codes - self.middle
        biases = sampled_sum(pattern, codes.new_zeros(len(codes)), self.bias)
        estimates = sampled_product(pattern, codes, self.decoder) + biases
        if skips_zeros:
            return (estimates - batch.targets).square().sum()
        # The squares of all estimates add up through two small Gram matrices: nothing is dense.
        left = torch.cat([codes, codes.new_ones(len(codes), 1)], 1)
        right = torch.cat([self.decoder, self.bias[:, None]], 1)
        squares = ((left.T @ left) * (right.T @ right)).sum()
        return squares + (batch.targets * (batch.targets - 2 * estimates)).sum()


class AutoImpute:
    def __init__(
        self, problem: CountsProblem, settings: AutoImputeSettings, by_count: bool
    ) -> None:
        self._problem, self._settings, self._by_count = problem, settings, by_count
        mean_count = max(problem.cells.values.nnz / problem.shape[0], 1)
        self._gain = 1.0
        if isinstance(settings, ScaledSettings):
            self._gain = (settings.k or mean_count) / (1 if by_count else mean_count)

    def guesses(self) -> dict[str, Guess]:
        return {"penalty": Guess(100, 2) if self._problem.zeros == "missing" else Guess(50, 4)}

    def train(
        self, settings: AutoImputeSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[Coder]:
        problem = self._problem
        network, descend = (self._paper if settings.recipe == "paper" else self._quick)(settings)
        batches = islice(self._shuffled(), settings.steps)
        per_cell = problem.entries / problem.shape[0]

        def step(rate: float) -> dict[str, Tensor]:
            for batch in islice(batches, _STEPS_PER_CHECK):
                loss = network.loss(batch, problem.zeros == "missing")
                loss = loss / (per_cell * batch.pattern.shape[0])
                descend(loss, rate)
            return {"training": loss.clamp(min=0).sqrt()}

        checks = -(-settings.steps // _STEPS_PER_CHECK)
        schedule = Schedule(epochs=checks, learning_rate=settings.learning_rate)
        curves = train(network, [step], schedule, progress=progress).curves
        return Trained(self._coder(network), curves)

    def _quick(self, settings: AutoImputeSettings) -> tuple[_Autoencoder, Descend]:
        """The encoder's start and pace follow the size of the inputs, so no candidate saturates."""
        problem, first = self._problem, self._batches[0]
        cells, genes = first.pattern.shape
        columns, inputs = to_numpy(first.pattern.cols, first.inputs)
        sums = np.bincount(columns, inputs, genes)
        centre = torch.from_numpy(sums / cells).to(first.inputs)
        spread = float(first.inputs.square().sum() / cells - centre.square().sum())
        unit = spread**-0.5 if spread > 1e-6 else 1.0
        network = _Autoencoder(centre, 0.5, settings.hidden, problem.seed)
        with torch.no_grad():
            network.encoder.mul_(0.3 * unit)
            network.decoder.mul_(0.03)
            network.encoder_bias.zero_()
            network.bias.copy_(torch.from_numpy(problem.gene_means))
        penalty, rows = (settings.penalty or 0), problem.entries
        groups = [
            Group([network.encoder], penalty, rows, pace=unit),
            Group([network.decoder], penalty, rows),
            Group([network.encoder_bias, network.bias], 0, rows),
        ]
        return network, Adam(groups, betas=(0.9, 0.99)).descend

    def _paper(self, settings: AutoImputeSettings) -> tuple[_Autoencoder, Descend]:
        problem = self._problem
        centre = torch.zeros(problem.shape[1], device=problem.device)
        network = _Autoencoder(centre, 0, settings.hidden, problem.seed)
        groups: list[dict[str, Any]] = [
            {"params": [network.encoder, network.decoder], "weight_decay": settings.penalty or 0},
            {"params": [network.encoder_bias, network.bias]},
        ]
        optimiser = torch.optim.RMSprop(groups, settings.learning_rate, alpha=0.9)

        def descend(loss: Tensor, rate: float) -> None:
            optimiser.zero_grad()
            (problem.entries * loss).backward()
            optimiser.step()

        return network, descend

    @cached_property
    def _batches(self) -> list[_Batch]:
        """Cells are dealt once, so that each batch's pattern is prepared once."""
        cells = self._problem.cells
        order = np.random.default_rng(self._problem.seed).permutation(len(cells))
        hands = np.array_split(order, -(-len(cells) // self._settings.batch))
        return [self._batch(hand) for hand in hands]

    def _batch(self, hand: np.ndarray) -> _Batch:
        cells = self._problem.cells.of_cells(hand)
        values = cells.values
        read = values if self._settings.library_size else cells.at_own_depth()
        arrays = values.indptr.astype(np.int64), values.indices.astype(np.int32), read.data
        starts, genes, inputs, targets = (
            torch.from_numpy(array).to(self._problem.device) for array in (*arrays, values.data)
        )
        pattern = Pattern(values.shape, starts, genes)
        scaled = (
            SparsityNorm(self._gain)(inputs, pattern) if self._by_count else self._gain * inputs
        )
        return _Batch(pattern, scaled, targets)

    def _shuffled(self) -> Iterator[_Batch]:
        rng = np.random.default_rng(self._problem.seed)
        while True:
            yield from (self._batches[at] for at in rng.permutation(len(self._batches)))

    @torch.no_grad()
    def _coder(self, network: _Autoencoder) -> HiddenLayer:
        decoder, bias, encoder, encoder_bias = to_numpy(
            network.decoder,
            network.bias - network.middle * network.decoder.sum(1),
            self._gain * network.encoder,
            network.encoder_bias - network.centre @ network.encoder,
        )
        switches = np.array(self._by_count), np.array(not self._settings.library_size)
        return HiddenLayer(decoder, bias, encoder, encoder_bias, *switches)


def _bytes_needed(problem: CountsProblem, settings: AutoImputeSettings) -> float:
    cells, genes = problem.shape
    layers = 4 * settings.hidden * (11 * genes + 6 * min(cells, settings.batch))
    return layers + 32 * problem.cells.values.nnz


def _method(
    name: str, settings: type[AutoImputeSettings], by_count: bool
) -> Method[CountsProblem, Coder]:
    learner = partial(AutoImpute, by_count=by_count)
    return Method(name, settings, learner, _bytes_needed, shrink_with="hidden or genes")


PLAIN = _method("autoimpute", AutoImputeSettings, by_count=False)
NORMALISED = _method("autoimpute-sn", ScaledSettings, by_count=True)
SCALED = _method("autoimpute-scaled", ScaledSettings, by_count=False)
