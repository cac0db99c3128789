"""Each recipe's losses against dense formulas, worked out here over all twelve pairs."""

import numpy as np
import pytest
import torch
from scipy.special import expit, logit

from support.generated import interactions
from unskew.logs.data.profile import LogProfile
from unskew.logs.methods.debiasing import head_specs, terms
from unskew.logs.methods.debiasing.batch import Head, LossConstants
from unskew.logs.methods.debiasing.blocks import split_into_blocks
from unskew.logs.methods.debiasing.heads import Heads
from unskew.logs.methods.debiasing.network import HeadNetwork
from unskew.logs.methods.debiasing.recipes import RECIPES
from unskew.logs.methods.problem import LogProblem

_ = np.nan
LOG = np.array([[1, 0, _, 1], [_, 1, _, _], [0, 1, 0, _]])
RANDOM = np.array([[_, _, 0, _], [1, _, _, 0], [_, _, _, 0]])
BASE_RATE, GAMMA, DENSITY, TEMPERING = 0.2, 3, 7 / 12, 0.5
OUT, P, M = Head.OUTCOME, Head.PROPENSITY, Head.IMPUTATION
DP, DM, DL = Head.PROPENSITY_RESIDUAL, Head.IMPUTATION_RESIDUAL, Head.LABEL_RESIDUAL
W1, W2, T = Head.WEIGHT, Head.IMPUTATION_WEIGHT, Head.TEACHER

# For each recipe and phase, the heads that each term's gradient must reach, and no others.
EXPOSURE, IMPUTER = {"exposure": {P}}, {"imputation": {M}}
MULTI_DR = {"dr": {OUT}, "imputation_over_all_pairs": {M}}
ESMM = {"joint": {OUT, P}} | EXPOSURE
RES = {"joint": {OUT, DP}, "uniform": {OUT}}
PLUS = {"joint": {OUT, DP}, "moments": {DL}, "random_rows": {OUT}}
EXPECTED = {
    "naive": [{"naive": {OUT}}],
    "uniform": [{"uniform": {OUT}}],
    "pooled": [{"pooled": {OUT}}],
    "eib": [{"eib": {OUT}}],
    "ips": [EXPOSURE, {"ips": {OUT}}],
    "snips": [EXPOSURE, {"snips": {OUT}}],
    "dr": [EXPOSURE, {"dr": {OUT}}],
    "dr-jl": [EXPOSURE, IMPUTER, {"dr": {OUT}}],
    "mrdr": [EXPOSURE, {"least_variance": {M}}, {"dr": {OUT}}],
    "stable-dr": [IMPUTER, EXPOSURE | {"stability": {P}}, {"snips": {OUT}}],
    "rd-ips": [EXPOSURE, {"robust_ips": {W1}}, {"robust_ips": {OUT}}],
    "rd-dr": [EXPOSURE, IMPUTER, {"robust_dr": {W1}}, {"robust_dr": {OUT}}],
    "esmm": [ESMM],
    "multi-ips": [{"ips": {OUT}} | EXPOSURE],
    "multi-dr": [MULTI_DR | EXPOSURE],
    "escm2-ips": [{"ips": {OUT}} | ESMM],
    "escm2-dr": [MULTI_DR | ESMM],
    "cause": [{"naive": {OUT}, "twin": {T}, "alignment": {OUT}}],
    "kd-label": [{"teaching": {T}}, {"naive": {OUT}, "distillation": {OUT}}],
    "autodebias": [
        {"reweighted": {W1}, "pseudo_labelled": {W2, M}},
        {"reweighted": {OUT}, "pseudo_labelled": {OUT}},
    ],
    "bal-ips": [EXPOSURE, {"evenness": {W1}, "consistency": {W1}}, {"balanced_ips": {OUT}}],
    "bal-dr": [
        EXPOSURE,
        IMPUTER,
        {"evenness": {W1}, "imputed_evenness": {W2}, "consistency": {W1, W2}},
        {"balanced_dr": {OUT}},
    ],
    "res-ips": [EXPOSURE, {"ips": {OUT}, "consistency": {DP}} | RES],
    "res-dr": [EXPOSURE, {"dr": {OUT}, "consistency": {DP, DM}} | IMPUTER | RES],
    "res-ips-plus": [EXPOSURE, {"tempered_ips": {OUT}} | PLUS],
    "res-dr-plus": [EXPOSURE, {"tempered_dr": {OUT}, "corrected_imputation": {M}} | PLUS],
}
BY_NAME = {recipe.name: recipe for recipe in RECIPES}


def rows_of(matrix, copies=1):
    cells = zip(*np.isfinite(matrix).nonzero(), strict=True)
    return interactions([(u, i, matrix[u, i]) for u, i in cells] * copies, "==1")


def random_heads(recipe, loss="cross_entropy", floor=0.0, copies=1):
    """The recipe's heads with random weights, and a batch whose sample is every pair."""
    log, generator = rows_of(LOG, copies), torch.Generator().manual_seed(0)
    problem = LogProblem(log, rows_of(RANDOM), None, LogProfile.of(log), 0, torch.device("cpu"))
    dimensions = head_specs.Dimensions(7, 4, 12, DENSITY, 0.4, 1, 2, 2, 1, 1, GAMMA)
    specs = head_specs.DEFAULTS | recipe.forms
    networks = {
        head: HeadNetwork(specs[head](dimensions), LOG.shape, generator) for head in recipe.heads
    }
    for parameter in torch.nn.ModuleList(networks.values()).parameters():
        parameter.data.normal_(0, 0.4, generator=generator)
    (block,), random = split_into_blocks(problem, 10, None, False), problem.entries(problem.random)
    constants = LossConstants(loss, DENSITY, floor, TEMPERING, BASE_RATE, GAMMA)
    return Heads(networks, [block.with_random(random, random)], constants)


def standardised(counts):
    return (np.log1p(counts) - np.log1p(counts).mean()) / np.log1p(counts).std()


@torch.no_grad()
def by_hand(heads, loss, risk):
    o, r = np.isfinite(LOG), np.nan_to_num(LOG)
    in_u, r_u = np.isfinite(RANDOM), np.nan_to_num(RANDOM)
    popularity, activity = standardised(o.sum(0)), standardised(o.sum(1))[:, None]
    phi = np.array(np.broadcast_arrays(1.0, popularity, activity))
    label = np.where(o, r, 2).astype(int)

    def z(head, label=label):
        net = heads.networks.get(head)
        if net is None:
            return np.zeros(LOG.shape)
        total = np.full(LOG.shape, float(net.spec.initial_logit))
        if net.factorisation:
            users, items = net.factorisation.users, net.factorisation.items
            offsets = users.offsets[:, None] + items.offsets + net.factorisation.intercept
            total += (users.table @ items.table.T + offsets).numpy()
        if net.spec.uses_label:
            total += net.label_offsets.numpy()[label, 0]
        if net.spec.uses_covariates:
            total += np.einsum("uik,kui->ui", net.label_slopes.numpy()[label + 0 * o], phi[1:])
        return total

    def entropy(y, q):
        return -1 * y * np.log(q) - (1 - y) * np.log(1 - q)

    def error(y):
        return entropy(y, rhat) if loss == "cross_entropy" else 2 * (rhat**2 - 2 * rhat * y + y)

    rhat, p_hat, teacher = expit(z(OUT)), expit(z(P)), expit(z(T))
    p, p_blind = expit(z(P) + z(DP) + z(DL)), expit(z(P) + z(DP))
    e, e_u = error(r), error(r_u)
    e_hat = error(expit(z(M)) if M in heads.networks else BASE_RATE)
    e_tilde = error(expit(z(M) + z(DM))) if DM in heads.networks else e_hat
    g, robust = (p_blind / DENSITY) ** TEMPERING, 1 + (1 / p - 1) * GAMMA ** np.tanh(z(W1))
    w1, w2 = np.exp(z(W1)) / np.exp(z(W1))[o].mean(), np.exp(z(W2, 2)) / np.exp(z(W2, 2)).mean()
    gaps = [
        *(phi * o * g * (1 / p - 1 / p_blind)).mean((1, 2)),
        *(phi * o * g / p * (r - rhat)).mean((1, 2)) - (phi * (r_u - rhat))[:, in_u].mean(1),
    ]
    losses = {
        "naive": e[o].mean(),
        "uniform": e_u[in_u].mean(),
        "random_rows": e_u[in_u].sum() / 7,
        "pooled": (e[o].sum() + e_u[in_u].sum()) / 11,
        "eib": np.mean(o * e + ~o * e_hat),
        "ips": np.mean(o * e / p),
        "snips": (e / p)[o].sum() / (1 / p)[o].sum(),
        "dr": np.mean(e_tilde + o * (e - e_tilde) / p),
        "tempered_ips": np.mean(g * o * e / p),
        "tempered_dr": np.mean(g * (e_tilde + o * (e - e_tilde) / p)),
        "robust_ips": np.mean(o * robust * e),
        "robust_dr": np.mean(e_hat + o * robust * (e - e_hat)),
        "exposure": entropy(o, p_hat).mean(),
        "joint": entropy(o * r, expit(z(P) + z(DP) + z(DL, 1)) * rhat).mean(),
        "imputation": ((e - e_hat) ** 2 / p_hat)[o].mean(),
        "imputation_over_all_pairs": np.mean(o * (e - e_hat) ** 2 / p_hat),
        "corrected_imputation": (g * (e - e_hat) ** 2 / p)[o].mean(),
        "least_variance": ((e - e_hat) ** 2 * (1 - p_hat) / p_hat**2)[o].mean(),
        "stability": np.mean((1 - o / p_hat) * (e_hat - e_hat.mean())) ** 2,
        "teaching": entropy(r_u, teacher)[in_u].mean(),
        "twin": entropy(r_u, teacher)[in_u].sum() / 7,
        "distillation": error(teacher)[o].mean(),
        "reweighted": (np.exp(z(W1)) * e)[o].mean(),
        "pseudo_labelled": np.mean(np.exp(z(W2)) * e_hat),
        "balanced_ips": np.mean(o * w1 * e / p),
        "balanced_dr": np.mean(w2 * e_hat + o * w1 * (e - e_hat) / p),
        "evenness": (w1 * np.log(w1))[o].mean(),
        "imputed_evenness": np.mean(w2 * np.log(w2)),
        "moments": np.square(gaps).sum() / (2 * 0.25 * 0.75),
    }
    if risk == "naive" and T in heads.networks and heads.networks[T].spec.rank:
        outcome_items, teacher_items = (
            heads.networks[head].factorisation.items.table for head in (OUT, T)
        )
        losses["alignment"] = float((outcome_items - teacher_items).abs().sum()) / 7
    return losses | {"consistency": (losses[risk] - losses["uniform"]) ** 2}


def value(term, heads):
    return term.of_total(term(heads.batch(0, list(Head), item_shift=1)))


@pytest.mark.parametrize("loss", ["cross_entropy", "squared"])
@pytest.mark.parametrize("name", BY_NAME)
def test_every_term_equals_its_formula(name, loss):
    recipe = BY_NAME[name]
    heads = random_heads(recipe, loss)
    expected = by_hand(heads, loss, risk=next(iter(EXPECTED[name][-1])))
    for term in (term for phase in (*recipe.warm_up, *recipe.phases) for term in phase.terms):
        assert value(term, heads).item() == pytest.approx(expected[term.name], 1e-3), term.name


@pytest.mark.parametrize("name", BY_NAME)
def test_every_term_trains_just_its_own_heads(name):
    recipe, heads = BY_NAME[name], random_heads(BY_NAME[name])

    def reached(term):
        def moves(head):
            groups = heads.groups([head]) + heads.groups([head], block=0)
            parameters = [group.parameters[0] for group in groups]
            gradients = torch.autograd.grad(value(term, heads), parameters, materialize_grads=True)
            return any(gradient.any() for gradient in gradients)

        return set(filter(moves, recipe.heads))

    phases = *recipe.warm_up, *recipe.phases
    assert [{t.name: reached(t) for t in phase.terms} for phase in phases] == EXPECTED[name]


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize(("floor", "propensity"), [(0, 0.25), (0.5, 0.5)])
def test_ips_and_dr_in_plain_numbers_whatever_the_repeats(copies, floor, propensity):
    heads = random_heads(BY_NAME["dr"], "squared", floor, copies)
    for head, chance in ((OUT, 0.6), (P, 0.25)):
        network = heads.networks[head]
        for parameter in network.parameters():
            parameter.data.zero_()
        network.factorisation.intercept.data.fill_(logit(chance) - network.spec.initial_logit)
    # The doubled squared error is 0.32 for each of 4 positives and 0.72 for each of 3 negatives.
    errors, imputed = 4 * 0.32 + 3 * 0.72, 0.2 * 0.32 + 0.8 * 0.72
    assert value(terms.ips, heads).item() == pytest.approx(errors / propensity / 12)
    dr = imputed + (errors - 7 * imputed) / propensity / 12
    assert value(terms.dr, heads).item() == pytest.approx(dr, 1e-5)
