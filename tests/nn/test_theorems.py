"""The paper's four theorems, by Monte Carlo over inputs, masks and weights."""

import pytest
import torch

from unskew import SparsityNorm

WIDTHS, INPUT_MEAN, WEIGHT_MEAN, K = (60, 8, 6, 1), 1.5, 0.1, 20
SHARES = 0.2, 0.4, 0.8
DRAWS = 6000


def mean_output(share, activation, bias=0.0, normalised=False):
    torch.manual_seed(0)
    units = 2 * INPUT_MEAN * torch.rand(DRAWS, 1, WIDTHS[0])
    mask = torch.rand_like(units) < share
    units = SparsityNorm(K)(units, mask) if normalised else units * mask
    for width in WIDTHS[1:]:
        weights = WEIGHT_MEAN + 0.05 * torch.randn(DRAWS, units.shape[-1], width)
        units = activation(units @ weights + bias)
    return units.mean().item()


def at_the_means(count, activation, bias=0.0):
    """Each layer's function, applied to the mean of the layer before."""
    unit = torch.tensor(INPUT_MEAN)
    for inputs in (count, *WIDTHS[1:-1]):
        unit = activation(inputs * WEIGHT_MEAN * unit + bias)
    return unit.item()


def identity(units):
    return units


def affine(units):
    return 0.5 * units - 0.2


def convex(units):
    return torch.nn.functional.softplus(units - 1)


@pytest.mark.parametrize("share", SHARES)
def test_1_a_linear_networks_output_is_proportional_to_the_share_observed(share):
    product = 60 * 8 * 6 * WEIGHT_MEAN**3
    assert mean_output(share, identity) == pytest.approx(product * INPUT_MEAN * share, rel=0.02)


@pytest.mark.parametrize("share", SHARES)
def test_2_with_biases_and_affine_activations_it_is_affine_in_that_share(share):
    expected = at_the_means(60 * share, affine, bias=0.6)
    assert mean_output(share, affine, bias=0.6) == pytest.approx(expected, rel=0.02)


def test_3_with_convex_activations_a_bound_that_rises_with_the_share_lies_below_it():
    bounds = [at_the_means(60 * share, convex) for share in SHARES]
    assert bounds == sorted(set(bounds))
    for share, bound in zip(SHARES, bounds, strict=True):
        assert bound < mean_output(share, convex) < 1.2 * bound


@pytest.mark.parametrize("share", SHARES)
def test_4_under_sn_it_does_not_depend_on_the_share(share):
    expected = at_the_means(K, affine, bias=0.6)
    assert mean_output(share, affine, 0.6, normalised=True) == pytest.approx(expected, rel=0.02)
