import numpy as np
import pytest
import torch

import unskew
from logs.methods.debiasing.test_terms import BY_NAME, random_heads, value
from support.generated import PENALTIES, ROLES, confounded, frames
from unskew.logs.methods.debiasing import blocks, steps, terms
from unskew.logs.methods.debiasing.batch import Head


def parameters_of(heads, *which):
    return [g.parameters[0] for g in heads.groups(which, block=0) + heads.groups(which)]


def test_the_adversary_raises_the_risk_but_stays_within_gamma():
    recipe = BY_NAME["rd-ips"]
    heads, phase = random_heads(recipe), recipe.phases[0]
    before, step = value(terms.robust_ips, heads).item(), phase.rule(phase.terms, heads, 0)
    for _ in range(50):
        step(0.1)
    log = heads.batch(0, [], 0).log
    assert value(terms.robust_ips, heads) > 1.05 * before
    assert ((log.bounded_weight - 1) / (log.weight - 1)).log().abs().max() <= np.log(3)


def test_the_look_ahead_gradient_is_that_of_the_loss_after_a_trial_step(monkeypatch):
    monkeypatch.setattr(steps, "_step_size", lambda group, ids: 0.5)
    meta, real = BY_NAME["autodebias"].phases
    heads = random_heads(BY_NAME["autodebias"])
    groups = heads.groups([Head.OUTCOME], block=0) + heads.groups([Head.OUTCOME])
    outcome = parameters_of(heads, Head.OUTCOME)

    def after_a_trial_step():
        loss = sum(weight * value(term, heads) for term, weight in real.terms.items())
        saved = [parameter.detach().clone() for parameter in outcome]
        for group, p, slope in zip(
            groups, outcome, torch.autograd.grad(loss, outcome), strict=True
        ):
            p.data.sub_(0.5 * (slope + group.penalty / group.n_rows * p.data))
        result = value(terms.uniform, heads).item()
        for parameter, values in zip(outcome, saved, strict=True):
            parameter.data.copy_(values)
        return result

    objective = meta.rule(meta.terms, heads, 0)._objective(item_shift=1)(0)
    for head in meta.heads:
        effects = heads.networks[head].label_offsets
        (gradient,) = torch.autograd.grad(objective, effects, retain_graph=True)
        effects.data[1] += 0.05
        above = after_a_trial_step()
        effects.data[1] -= 0.1
        assert gradient[1].item() == pytest.approx((above - after_a_trial_step()) / 0.1, 0.02)
        effects.data[1] += 0.05


@pytest.mark.parametrize(
    "name",
    [
        "snips",
        "res-dr",
        "cause",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("res-ips-plus-sn", "escm2-dr")),
    ],
)
def test_blocks_of_users_train_the_model_that_one_block_does(name, monkeypatch):
    log, random = frames(confounded())

    def scores():
        settings = PENALTIES | {"calibrate": False}
        settings |= {"weights": {"uniform": 0.1}} if name == "res-dr" else {}
        model = unskew.fit(log, **ROLES, random=random, method=name, settings=settings)
        return model.predict(random)["score"]

    one_block = scores()
    monkeypatch.setitem(blocks.ROWS_PER_BLOCK, "cpu", 700)
    assert 0 < (scores() - one_block).abs().mean() < 0.01
