"""AutoImpute (Talwar et al., 2018), plain, with Sparsity Normalization, or with a constant scale.

    x̂ = V · sigmoid(W · s·x + b) + c,    loss = Σ (x − x̂)² + λ/2 (‖W‖² + ‖V‖²)

Plain, s is 1. Under SN it is K over the cell's number of non-zero values, and in the control K
over the mean of that number. So SN and its control differ only in what they do to each cell.
"""

import math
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
from unskew.core.method import CountOrMean, Method, Searched, network_device_bytes, to_numpy
from unskew.counts.coders import Coder, HiddenLayer
from unskew.counts.problem import CountsProblem, CountsSettings
from unskew.kernels import Pattern, sampled_product, sampled_sum, sparse_product
from unskew.nn.sparsity_norm import SparsityNorm
from unskew.progress import Progress
from unskew.training.adam import Adam, ParameterGroup
from unskew.training.coordinate_search import Guess
from unskew.training.loop import Schedule, train

Descend: TypeAlias = Callable[[Tensor, float], None]
"""Takes one optimiser step on a loss, at a learning rate."""

_STEPS_PER_CHECK = 10


class AutoImputeSettings(CountsSettings):
    """The settings of plain AutoImpute."""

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
    """The settings of AutoImpute with Sparsity Normalization, and of its control."""

    k: CountOrMean = 50
    """SN's K, or `mean` for the mean number of detected genes."""


@dataclass(frozen=True, eq=False)
class _Batch:
    pattern: Pattern
    inputs: Tensor
    targets: Tensor


class _Autoencoder(nn.Module):
    """The network, on centred inputs and codes. The biases absorb both centres after training."""

    def __init__(self, input_centre: Tensor, code_centre: float, hidden: int, seed: int) -> None:
        super().__init__()
        genes = len(input_centre)
        generator = torch.Generator().manual_seed(seed)

        def standard_normal(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.randn(shape, generator=generator).to(input_centre.device))

        self.encoder = standard_normal(genes, hidden)
        self.decoder = standard_normal(genes, hidden)
        self.encoder_bias = standard_normal(hidden)
        self.bias = standard_normal(genes)
        self.input_centre = input_centre
        self.code_centre = code_centre

    def loss(self, batch: _Batch, skips_zeros: bool) -> Tensor:
        """Return the sum of squared errors, over the non-zero entries or over all."""
        pattern = batch.pattern
        offset = self.encoder_bias - self.input_centre @ self.encoder
        codes = torch.sigmoid(sparse_product(pattern, batch.inputs, self.encoder) + offset)
        codes = codes - self.code_centre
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
    """The learner. With `by_count`, inputs are divided by each cell's number of non-zero values."""

    def __init__(
        self, problem: CountsProblem, settings: AutoImputeSettings, by_count: bool
    ) -> None:
        self._problem = problem
        self._settings = settings
        self._by_count = by_count

        self._input_scale = 1.0
        if isinstance(settings, ScaledSettings):
            mean_count = max(problem.cells.values.nnz / problem.shape[0], 1)
            self._input_scale = float(settings.k or mean_count)
            if not by_count:
                self._input_scale /= mean_count

    def guesses(self) -> dict[str, Guess]:
        if self._problem.zeros == "missing":
            return {"penalty": Guess(100, 2)}
        return {"penalty": Guess(50, 4)}

    def train(
        self, settings: AutoImputeSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[Coder]:
        problem = self._problem
        if settings.recipe == "paper":
            network, descend = self._paper_recipe(settings)
        else:
            network, descend = self._quick_recipe(settings)
        batches = islice(self._shuffled_batches(), settings.steps)
        entries_per_cell = problem.entries / problem.shape[0]

        def step(rate: float) -> dict[str, Tensor]:
            for batch in islice(batches, _STEPS_PER_CHECK):
                loss = network.loss(batch, problem.zeros == "missing")
                loss = loss / (entries_per_cell * batch.pattern.shape[0])
                descend(loss, rate)
            return {"training": loss.clamp(min=0).sqrt()}

        checks = math.ceil(settings.steps / _STEPS_PER_CHECK)
        schedule = Schedule(epochs=checks, learning_rate=settings.learning_rate)
        curves = train(network, [step], schedule, progress=progress).curves
        return Trained(self._coder(network), curves)

    def _quick_recipe(self, settings: AutoImputeSettings) -> tuple[_Autoencoder, Descend]:
        """Set up Adam. The encoder's start and rate follow the inputs, so no sigmoid saturates."""
        problem = self._problem
        first = self._batches[0]
        cells, genes = first.pattern.shape
        columns, inputs = to_numpy(first.pattern.cols, first.inputs)
        sums = np.bincount(columns, inputs, genes)
        centre = torch.from_numpy(sums / cells).to(first.inputs)
        total_variance = float(first.inputs.square().sum() / cells - centre.square().sum())
        unit = 1.0
        if total_variance > 1e-6:
            unit = total_variance**-0.5
        network = _Autoencoder(centre, 0.5, settings.hidden, problem.seed)
        with torch.no_grad():
            network.encoder.mul_(0.3 * unit)
            network.decoder.mul_(0.03)
            network.encoder_bias.zero_()
            network.bias.copy_(torch.from_numpy(problem.gene_means))

        penalty = settings.penalty or 0
        rows = problem.entries
        groups = [
            ParameterGroup([network.encoder], penalty, rows, rate_multiple=unit),
            ParameterGroup([network.decoder], penalty, rows),
            ParameterGroup([network.encoder_bias, network.bias], 0, rows),
        ]
        return network, Adam(groups, betas=(0.9, 0.99)).descend

    def _paper_recipe(self, settings: AutoImputeSettings) -> tuple[_Autoencoder, Descend]:
        """Set up the paper's recipe: N(0, 1) weights, and RMSProp on the summed loss."""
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
        """Fixed minibatches, so that each one's sparsity pattern is prepared only once."""
        n_cells = len(self._problem.cells)
        order = np.random.default_rng(self._problem.seed).permutation(n_cells)
        n_batches = math.ceil(n_cells / self._settings.batch)
        return [self._make_batch(rows) for rows in np.array_split(order, n_batches)]

    def _make_batch(self, rows: np.ndarray) -> _Batch:
        def to_tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(self._problem.device)

        cells = self._problem.cells.take_cells(rows)
        values = cells.values
        starts = to_tensor(values.indptr.astype(np.int64))
        genes = to_tensor(values.indices.astype(np.int32))
        pattern = Pattern(values.shape, starts, genes)

        targets = to_tensor(values.data)
        inputs = targets
        if not self._settings.library_size:
            inputs = to_tensor(cells.at_own_depth().data)
        if self._by_count:
            inputs = SparsityNorm(self._input_scale)(inputs, pattern)
        else:
            inputs = self._input_scale * inputs
        return _Batch(pattern, inputs, targets)

    def _shuffled_batches(self) -> Iterator[_Batch]:
        rng = np.random.default_rng(self._problem.seed)
        while True:
            for index in rng.permutation(len(self._batches)):
                yield self._batches[index]

    @torch.no_grad()
    def _coder(self, network: _Autoencoder) -> HiddenLayer:
        """Export the network, with the centres folded into the biases and the scale into W."""
        decoder, bias, encoder, encoder_bias = to_numpy(
            network.decoder,
            network.bias - network.code_centre * network.decoder.sum(1),
            self._input_scale * network.encoder,
            network.encoder_bias - network.input_centre @ network.encoder,
        )
        return HiddenLayer(
            decoder=decoder,
            bias=bias,
            encoder=encoder,
            encoder_bias=encoder_bias,
            divides_by_count=np.array(self._by_count),
            at_own_depth=np.array(not self._settings.library_size),
        )


def _bytes_needed(problem: CountsProblem, settings: AutoImputeSettings) -> float:
    cells, genes = problem.shape
    layers = 4 * settings.hidden * (11 * genes + 6 * min(cells, settings.batch))
    return layers + 32 * problem.cells.values.nnz


def _method(
    name: str, settings: type[AutoImputeSettings], by_count: bool
) -> Method[CountsProblem, Coder]:
    learner = partial(AutoImpute, by_count=by_count)
    return Method(
        name,
        settings,
        learner,
        _bytes_needed,
        memory_settings="hidden or genes",
        device_bytes=network_device_bytes(_bytes_needed),
    )


PLAIN = _method("autoimpute", AutoImputeSettings, by_count=False)
NORMALISED = _method("autoimpute-sn", ScaledSettings, by_count=True)
SCALED = _method("autoimpute-scaled", ScaledSettings, by_count=False)
