"""The PyTorch losses against the recipes, in value and in every head's gradient."""

import re

import pytest
import torch

import unskew
from support.paths import ROOT
from unskew.logs.methods.debiasing.batch import Batch, Head, LossConstants, Pairs
from unskew.logs.methods.debiasing.recipes.ips import exposure
from unskew.logs.methods.debiasing.recipes.residual import RES_DR, RES_IPS
from unskew.nn import Logits, ResDRLoss, ResIPSLoss

DENSITY = 0.3


def outputs(n, generator):
    draws = (2 * torch.randn(n, generator=generator, dtype=torch.float64) for _ in Logits._fields)
    return Logits(*(values.requires_grad_() for values in draws))


def pairs(logits, labels, share):
    constants = LossConstants("cross_entropy", DENSITY, DENSITY / 5, 1, 0.5, 3)
    n = len(logits.outcome)
    shares = torch.full((n,), share / n, dtype=torch.float64)
    return Pairs(lambda head, _: logits._asdict().get(head), None, constants, labels, shares, n)


@pytest.mark.parametrize(("loss", "recipe"), [(ResIPSLoss, RES_IPS), (ResDRLoss, RES_DR)])
def test_a_loss_is_its_recipes(loss, recipe):
    generator = torch.Generator().manual_seed(0)
    logged, sampled, random = (outputs(n, generator) for n in (40, 25, 9))
    labels, random_labels = (torch.arange(n).double() % 3 % 2 for n in (40, 9))
    drawn = pairs(random, random_labels, 1)
    batch = Batch(pairs(logged, labels, DENSITY), drawn, drawn, pairs(sampled, None, 1), None)
    (phase,) = recipe.phases
    expected = sum(weight * term.of_total(term(batch)) for term, weight in phase.terms.items())
    expected = expected + exposure(batch)

    module = loss(DENSITY)
    found = module(logged, labels.bool(), sampled, random.outcome, random_labels)
    found = found + module.exposure(logged.propensity, sampled.propensity)
    torch.testing.assert_close(found, expected)
    leaves = [*logged, *sampled, random.outcome]
    gradients = [torch.autograd.grad(x, leaves, materialize_grads=True) for x in (found, expected)]
    torch.testing.assert_close(*gradients)
    assert [bool(g.any()) for g in gradients[0][:5]] == [
        Head(name) in recipe.heads for name in Logits._fields
    ]


def test_inputs_that_would_give_a_wrong_loss_are_refused():
    logits = outputs(4, torch.Generator().manual_seed(0))
    labels = torch.ones(4)
    for first, given, cause in [
        (logits, labels[:, None], "shapes"),
        (logits, 5 * labels, "outside 0 to 1"),
        (logits._replace(imputation=None), labels, "imputation"),
    ]:
        with pytest.raises(unskew.DataError, match=cause):
            ResDRLoss(DENSITY)(first, given, logits, logits.outcome, labels)
    with pytest.raises(unskew.ConfigError, match="density"):
        unskew.nn.ResIPSLoss(7000)


def test_the_manuals_two_towers_learn_the_order_and_shed_bias():
    page = (ROOT / "docs/your-network.md").read_text()
    names = {}
    with torch.random.fork_rng():
        exec("".join(re.findall("```python\n(.*?)```", page, re.S)), names)
    test = names["test"]
    assert names["metrics"]["auc"].low > 0.6
    logged_rate = names["labels"].mean().item()
    random_rate = (test["stars"] >= 4).mean()
    assert abs(test["score"].mean() - random_rate) < 0.7 * (logged_rate - random_rate)
