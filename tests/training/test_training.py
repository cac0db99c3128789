import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from unskew import TrainingError
from unskew.training.adam import Adam, ParameterGroup
from unskew.training.coordinate_search import Guess, coordinate_search
from unskew.training.loop import Schedule, train


def test_adam_equals_torchs_with_the_penalty_in_the_loss(device):
    start = torch.linspace(-1, 2, 6, device=device).reshape(2, 3)
    ours, theirs = nn.Parameter(start.clone()), nn.Parameter(start.clone())
    optimiser = Adam([ParameterGroup([ours], penalty=3, n_rows=10)], betas=(0.7, 0.9))
    reference = torch.optim.Adam([theirs], 0.1, betas=(0.7, 0.9))
    for _ in range(5):
        optimiser.descend((ours.T.cumsum(0) ** 2).sum(), 0.1)
        reference.zero_grad()
        ((theirs.T.cumsum(0) ** 2).sum() + 3 * theirs.square().sum() / 20).backward()
        reference.step()
    assert_close(ours, theirs)


def counting():
    """A network whose one weight counts the epochs."""
    network = nn.Linear(1, 1, bias=False).requires_grad_(False)
    network.weight.zero_()
    return network, lambda rate: {"count": network.weight.add_(1).sum()}


def test_patience_stops_and_restores_the_best_epoch():
    network, step = counting()
    history = train(network, [step], Schedule(patience=3), lambda: (network.weight.sum() - 4).abs())
    assert (history.final_epoch, network.weight.item(), len(history.curves["count"])) == (4, 4, 7)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.parametrize("epoch", [1, 10, 23])
def test_a_loss_that_is_not_finite_names_its_epoch(bad, epoch):
    network, count = counting()

    def step(rate):
        return {"risk": torch.where(count(rate)["count"] == epoch, bad, 1.0)}

    with pytest.raises(TrainingError, match=f"risk loss is not finite at epoch {epoch}\\."):
        train(network, [step], Schedule(epochs=23))


def search(noise):
    rng = np.random.default_rng(0)

    def trial(values):
        jitter = rng.normal(0, noise, 50)
        distance = np.log2(values["a"] / 8) ** 2 + np.log2(values["b"] / 0.5) ** 2
        return values, 1 + distance + jitter - jitter.mean()

    return coordinate_search({"a": Guess(1, 2), "b": Guess(1, 2)}, trial)


def test_the_search_climbs_to_the_best_setting():
    assert search(noise=0.01) == {"a": 8, "b": 0.5}


def test_the_search_keeps_its_guess_when_rows_cannot_tell():
    assert search(noise=100) == {"a": 1, "b": 1}
