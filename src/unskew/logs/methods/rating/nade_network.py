"""The networks of CF-NADE (Zheng et al., 2016) and CF-UIcA (Du et al., 2018).

    h = tanh(b + α Σ_{i∈C} Σ_{k≤r_i} W[k, i]),    s_k = Σ_{t≤k} (c[t, j] + V[t, j] · h)

C is some of a row's ratings, j a column outside it, and s the logits of j's levels. α is K / |C|
under Sparsity Normalization, and otherwise 1.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from unskew.kernels import Entries, Pattern, sampled_product, sampled_sum, sparse_product
from unskew.logs.methods.rating.ordinal import accumulated, ordinal_cost
from unskew.nn.sparsity_norm import SparsityNorm

_LATEST_CUT = 0.95
"""A later cut would leave a few targets with huge weights."""


class Nade(nn.Module):
    def __init__(
        self,
        levels: int,
        width: int,
        hidden: int,
        generator: torch.Generator,
        norm: SparsityNorm | None = None,
    ) -> None:
        super().__init__()

        def small(fan_in: int) -> nn.Parameter:
            bound = 0.1 * math.sqrt(3 / fan_in)
            weights = torch.empty(levels, width, hidden)
            return nn.Parameter(weights.uniform_(-bound, bound, generator=generator))

        self.encoder, self.decoder = small(levels * width), small(hidden)
        self.encoder_bias = nn.Parameter(torch.zeros(hidden))
        self.decoder_bias = nn.Parameter(torch.zeros(levels, width))
        self.norm = norm

    def encode(self, context: Entries) -> Tensor:
        """The context's values are levels. Each picks one row of W's running sums."""
        table, pattern = accumulated(self.encoder).flatten(0, 1), context.pattern
        rows, width = pattern.shape
        picks = Pattern((rows, len(table)), pattern.starts, context.values * width + pattern.cols)
        ones = table.new_ones(len(pattern))
        alpha = self.norm(ones, pattern) if self.norm else ones
        return torch.tanh(sparse_product(picks, alpha, table) + self.encoder_bias)

    def decode(self, wanted: Pattern, codes: Tensor) -> Tensor:
        """Logits: levels × entries."""
        nothing = codes.new_zeros(len(codes))
        steps = [
            sampled_product(wanted, codes, weights) + sampled_sum(wanted, nothing, biases)
            for weights, biases in zip(self.decoder, self.decoder_bias, strict=True)
        ]
        return accumulated(torch.stack(steps))


class Autoregressive(nn.Module):
    """CF-NADE is one `Nade`, on the log's rows. CF-UIcA adds the logits of one on its columns."""

    def __init__(self, log: Entries, nades: Sequence[Nade]) -> None:
        super().__init__()
        self._log, self.nades = log, list(nades)
        self._registered = nn.ModuleList(nades)
        self._views = [(log.pattern, torch.arange(len(log.pattern), device=log.pattern.device))]
        """The log as each `Nade` reads it, and where those entries lie in the log."""
        if len(nades) > 1:
            self._views.append(log.pattern.transposed)

    def codes(self) -> list[Tensor]:
        """With every logged rating as context."""
        return [
            nade.encode(Entries(pattern, self._log.values[order]))
            for nade, (pattern, order) in zip(self.nades, self._views, strict=True)
        ]

    def logits(self, wanted: Pattern, codes: Sequence[Tensor]) -> Tensor:
        logits = self.nades[0].decode(wanted, codes[0])
        if len(self.nades) > 1:
            by_column, order = wanted.transposed
            logits = logits.index_add(1, order.long(), self.nades[1].decode(by_column, codes[1]))
        return logits

    def draw(self, generator: torch.Generator) -> tuple[Tensor, list[Tensor]]:
        """A random order of the ratings, as times between 0 and 1, and a cut for each row."""
        device = self._log.pattern.device
        times = torch.rand(len(self._log.pattern), generator=generator).to(device)
        cuts = (torch.rand(pattern.shape[0], generator=generator) for pattern, _ in self._views)
        return times, [_LATEST_CUT * cut.to(device) for cut in cuts]

    def loss(self, times: Tensor, cuts: Sequence[Tensor]) -> Tensor:
        """A row's context is its ratings before its cut. The targets are in no context.

        Each target weighs the inverse of its chance to be one, so this estimates the mean cost of
        a logged rating.
        """
        log, codes, latest = self._log, [], torch.zeros_like(times)
        for nade, (pattern, order), by_row in zip(self.nades, self._views, cuts, strict=True):
            cut = by_row[pattern.rows]
            (context,) = torch.where(times[order] < cut)
            codes.append(nade.encode(Entries(pattern.subset(context), log.values[order[context]])))
            latest[order] = latest[order].maximum(cut)
        (targets,) = torch.where(times >= latest)
        costs = ordinal_cost(self.logits(log.pattern.subset(targets), codes), log.values[targets])
        return (costs / (1 - latest[targets])).sum() / len(times)
