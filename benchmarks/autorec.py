"""One training step of item AutoRec, against dense masked PyTorch from the same weights."""

import statistics
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from benchmarks.measure import Heading, Row, alone, long_tailed, seconds
from unskew.io.download import fetch
from unskew.kinds.readers import published
from unskew.kinds.tasks import TASKS
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.profile import LogProfile
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.rating.autorec import AutoRec
from unskew.ops.workspace import find_workspace
from unskew.training.cpu import tuned_cpu

PENALTY, RATE, HIDDEN = 300, 0.003, 500
DENSE_ENTRIES_AT_ONCE = 70_000_000
"""All of MovieLens 1M, or a thousand items of 10M as in the published code."""


def on_movielens_1m(device: torch.device) -> Iterator[Row]:
    return _compare("MovieLens 1M", _movielens_1m, 15, device)


def on_the_shape_of_movielens_10m(device: torch.device) -> Iterator[Row]:
    return _compare("Generated, in MovieLens 10M's shape", _like_movielens_10m, 4, device)


def _movielens_1m() -> Interactions:
    source = published("ml-1m")
    return source.read(fetch(source, find_workspace() / "data" / "01_raw")).log


def _like_movielens_10m() -> Interactions:
    return long_tailed(69_878, 10_677, 10_000_054)


def _compare(
    work: str, data: Callable[[], Interactions], steps: int, device: torch.device
) -> Iterator[Row]:
    (ours, our_rmse), our_peak = alone(_time, _sparse, data, steps, device)
    (dense, dense_rmse), dense_peak = alone(_time, _dense, data, steps, device)
    yield Heading("Ratings", "Ours", "Dense", "Speed", "Training RMSE of both")
    yield (
        work,
        f"{ours:.2f} s, {our_peak:.1f} GB",
        f"{dense:.2f} s, {dense_peak:.1f} GB",
        f"{dense / ours:.1f}×",
        f"{our_rmse:.4f} and {dense_rmse:.4f}, at step {steps}",
    )


def _time(
    build: Callable[[LogProblem], Callable[[], Tensor]],
    data: Callable[[], Interactions],
    steps: int,
    device: torch.device,
) -> tuple[float, float]:
    log, errors = data(), []
    with tuned_cpu():  # the baseline gets flushed denormals too
        step = build(LogProblem(log, None, None, LogProfile.of(log), 0, device))
        times = [seconds(lambda: errors.append(step().detach())) for _ in range(steps)]
    return statistics.median(times[1:]), float(errors[-1])


def _sparse(problem: LogProblem) -> Callable[[], Tensor]:
    method = TASKS["rating"].find("autorec-item")
    settings = method.candidate({"penalty": PENALTY, "hidden": HIDDEN}).settings
    (step,) = method.learner(problem, settings).set_up(settings).steps
    return lambda: step(RATE)["training"]


def _dense(problem: LogProblem) -> Callable[[], Tensor]:
    log, scale = problem.log_entries(by_item=True), problem.profile.targets
    unit, rows = scale.deviation / 1.1, len(log.values)
    ratings = torch.zeros(log.pattern.shape, device=problem.device)
    ratings[log.pattern.rows, log.pattern.cols] = (log.values - scale.mean) / unit + 3.5
    blocks = ratings.split(DENSE_ENTRIES_AT_ONCE // ratings.shape[1])
    masks = [(block != 0).float() for block in blocks]

    net = AutoRec(ratings.shape[1], HIDDEN, problem.generator()).to(problem.device)
    counts = (ratings != 0).sum(1)
    net.mean_input.copy_((counts / counts.sum()) @ ratings)
    groups = [
        {"params": [net.encoder, net.decoder], "weight_decay": PENALTY},
        {"params": [net.encoder_bias, net.decoder_bias], "lr": 10 * RATE},
    ]
    optimiser = torch.optim.Adam(groups, RATE, betas=(0.9, 0.99), fused=True)

    def step() -> Tensor:
        optimiser.zero_grad()
        total = torch.zeros((), device=problem.device)
        for block, mask in zip(blocks, masks, strict=True):
            codes = torch.sigmoid(torch.addmm(net.bias, block, net.encoder)) - 0.5
            predicted = torch.addmm(net.decoder_bias, codes, net.decoder.T)
            loss = torch.nn.functional.mse_loss(predicted * mask, block, reduction="sum")
            loss.backward()
            total += loss.detach()
        optimiser.step()
        return unit * (total / rows).sqrt()

    return step
