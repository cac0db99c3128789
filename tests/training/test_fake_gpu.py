"""The stand-in for a GPU refuses what CUDA refuses, and allows what it allows."""

import numpy as np
import pytest
import torch

from support.fake_gpu import DEVICE, DeviceError, fake_gpu
from unskew.kernels.batches import PaddedBatches
from unskew.training.adam import Adam, ParameterGroup


class HostGradient(torch.autograd.Function):
    """Its forward pass is sound, and its backward pass forgets the device."""

    @staticmethod
    def forward(ctx, values):
        return 2 * values

    @staticmethod
    def backward(ctx, gradient):
        return gradient * torch.full(gradient.shape, 2.0)


FAULTS = {
    "sum": lambda weights: weights + torch.ones(3),
    "layer left on the host": lambda weights: torch.nn.Linear(3, 1)(weights),
    "host indexed by device": lambda weights: torch.ones(3)[weights.long()],
    "host indices to select": lambda weights: weights.index_select(0, torch.tensor([0])),
    "host total": lambda weights: torch.zeros(()).add_(weights.sum()),
    "numpy": lambda weights: np.asarray(weights.detach()),
    "generator": lambda weights: torch.rand(3, generator=torch.Generator(), device=DEVICE),
    "optimiser": lambda weights: Adam([ParameterGroup([weights])], (0.9, 0.99)).update(
        [torch.ones(3)], 0.1
    ),
    "cumsum": lambda weights: weights.cumsum(0),
}
FAULTS_OF_GRADIENTS = {
    "host tensor": HostGradient.apply,
    "atomic index_add": lambda weights: weights.index_select(0, weights.long()),
    "atomic scatter_add": lambda weights: weights.gather(0, weights.long()),
}


@pytest.mark.parametrize("name", FAULTS)
def test_it_refuses(name):
    with fake_gpu(), pytest.raises(DeviceError):
        FAULTS[name](torch.ones(3, device=DEVICE, requires_grad=True))


@pytest.mark.parametrize("name", FAULTS_OF_GRADIENTS)
def test_it_refuses_in_a_backward_pass(name):
    with fake_gpu():
        loss = FAULTS_OF_GRADIENTS[name](torch.ones(3, device=DEVICE, requires_grad=True)).sum()
        with pytest.raises(DeviceError):
            loss.backward()


def test_it_allows_copies_numbers_and_host_indices():
    with fake_gpu():
        weights = torch.tensor([1.0, 2, 3], device=DEVICE, requires_grad=True)
        (weights[np.array([0, 2])].square() * torch.tensor(2.0)).sum().backward()
        assert weights.grad.device == DEVICE
        assert torch.empty(3).copy_(weights.grad).tolist() == [4, 0, 12]


@pytest.mark.parametrize("counts", [[0, 3, 0, 1, 2, 0], [0, 0]])
def test_row_sums_need_no_running_sum(counts):
    rows = np.repeat(range(len(counts)), counts)
    values = np.random.default_rng(0).random(len(rows), np.float32)
    with fake_gpu():
        batches = PaddedBatches(np.append(0, np.cumsum(counts)), rows, DEVICE)
        sums = batches.row_sums(torch.tensor(values, device=DEVICE)).tolist()
    assert sums == pytest.approx(np.bincount(rows, values, len(counts)))
