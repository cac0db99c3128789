"""The baseline for DR and Res-DR: `nn.Embedding`, fused Adam and batches of 2,048 logged pairs.

It has the same heads, losses, priors and starting point as unskew's recipes.
"""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import softplus

from unskew.kernels import Entries
from unskew.logs.methods.debiasing.settings import RecipeSettings
from unskew.logs.methods.problem import LogProblem

BATCH = 2048
PROPENSITY_EPOCHS = 2
PROPENSITY_RATE = 0.03


class Head(nn.Module):
    def __init__(self, shape: tuple[int, int], rank: int, level: float) -> None:
        super().__init__()
        self.users, self.items = (nn.Embedding(size, rank) for size in shape)
        self.user_offsets, self.item_offsets = (nn.Embedding(size, 1) for size in shape)
        self.level = nn.Parameter(torch.tensor(level))
        nn.init.normal_(self.items.weight, std=0.05)
        for table in (self.users, self.user_offsets, self.item_offsets):
            nn.init.zeros_(table.weight)

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        offsets = (self.user_offsets(users) + self.item_offsets(items)).squeeze(1)
        return (self.users(users) * self.items(items)).sum(1) + offsets + self.level

    def groups(self, factors: float, offsets: float, level: float, rows: float) -> list[dict]:
        parts = (
            ([self.users.weight, self.items.weight], factors),
            ([self.user_offsets.weight, self.item_offsets.weight], offsets),
            ([self.level], level),
        )
        return [{"params": p, "weight_decay": w / rows, "eps": 1e-8 / rows} for p, w in parts]


def epochs(
    method: str, problem: LogProblem, settings: RecipeSettings, rate: float
) -> Iterator[Callable[[], float]]:
    """Train without end. After each epoch, yield a function that gives the validation loss."""
    torch.manual_seed(problem.seed)
    device, shape = problem.device, problem.shape
    log, random, validation = (
        _columns(problem.entries(part))
        for part in (problem.log, problem.random, problem.validation)
    )
    rows, pairs = len(log[0]), math.prod(shape)
    density, edge = rows / pairs, sum(math.sqrt(rows / size) for size in shape)
    small, level = settings.nuisance_rank, float(log[2].mean().logit())

    def batches() -> Iterator[tuple[Tensor, Tensor, Tensor, int]]:
        """Logged pairs, followed by pairs drawn from anywhere."""
        for batch in torch.randperm(rows, device=device).split(BATCH):
            drawn = (int(settings.sample_ratio * BATCH),)
            users = torch.cat([log[0][batch], torch.randint(shape[0], drawn, device=device)])
            items = torch.cat([log[1][batch], torch.randint(shape[1], drawn, device=device)])
            yield users, items, log[2][batch], len(batch)

    def descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    def inverse(logits: Tensor) -> Tensor:
        return 1 / logits.sigmoid().clamp(min=density / settings.max_weight)

    propensity = Head(shape, small, math.log(density / (1 - density))).to(device)
    optimiser = torch.optim.Adam(
        propensity.groups(1.7 * edge, 5, 0, pairs), PROPENSITY_RATE, fused=True
    )
    for _ in range(PROPENSITY_EPOCHS):
        for users, items, _, n in batches():
            p = propensity(users, items)
            descend(optimiser, softplus(p[n:]).mean() - density * p[:n].mean())
    propensity.requires_grad_(False)

    outcome, imputer = Head(shape, settings.rank, level), Head(shape, small, level)
    more_p, more_m = Head(shape, small, 0.0), Head(shape, small, 0.0)
    nn.ModuleList([outcome, imputer, more_p, more_m]).to(device)
    groups = outcome.groups(settings.penalty, settings.offset_penalty, 0, rows)
    base_rate = random[2].mean()

    def dr(users: Tensor, items: Tensor, labels: Tensor, n: int) -> Tensor:
        r = outcome(users, items).sigmoid()
        correction = (
            (labels - base_rate) * (2 - 4 * r[:n]) * inverse(propensity(users[:n], items[:n]))
        )
        return 2 * (r[n:] - base_rate).square().mean() + density * correction.mean()

    def res_dr(users: Tensor, items: Tensor, labels: Tensor, n: int) -> Tensor:
        z, p, m = outcome(users, items), propensity(users, items), imputer(users, items)
        corrected_p = p + more_p(users, items)
        corrected_m = (m.detach() + more_m(users, items)).sigmoid()

        def risk(z: Tensor, p: Tensor, m: Tensor) -> Tensor:
            correction = (m[:n] - labels) * z[:n] * inverse(p[:n])
            return (softplus(z[n:]) - m[n:] * z[n:]).mean() + density * correction.mean()

        on_random = cross_entropy(outcome(*random[:2]), random[2])
        both = (corrected_p.sigmoid() * z.sigmoid()).clamp(1e-18, 1 - 1e-6)
        missed = (m[:n].sigmoid() - labels) * z[:n].detach()
        losses = {
            "dr": risk(z, corrected_p.detach(), corrected_m.detach()),
            "imputation": (missed.square() * inverse(p[:n])).mean(),
            "joint": -torch.log1p(-both[n:]).mean() - density * (labels * both[:n].logit()).mean(),
            "uniform": on_random,
            "consistency": (risk(z.detach(), corrected_p, corrected_m) - on_random.detach()) ** 2,
        }
        return sum(settings.weights[name] * loss for name, loss in losses.items())

    if method == "res-dr":
        groups += imputer.groups(settings.penalty, settings.offset_penalty, 0, rows * density)
        groups += more_p.groups(edge, 10, 0, pairs) + more_m.groups(edge, 10, 10, len(random[0]))
    optimiser = torch.optim.Adam(groups, rate, fused=True)
    while True:
        for batch in batches():
            descend(optimiser, (res_dr if method == "res-dr" else dr)(*batch))
        yield lambda: cross_entropy(outcome(*validation[:2]), validation[2]).item()


def _columns(entries: Entries | None) -> tuple[Tensor, Tensor, Tensor]:
    assert entries
    return entries.pattern.rows.long(), entries.pattern.cols.long(), entries.values
