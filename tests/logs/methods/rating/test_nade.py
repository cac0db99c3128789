"""CF-NADE and CF-UIcA, against hand-computed values and a dense, literal reading of the papers."""

import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import unskew
from support.generated import ROLES, ratings
from unskew.core.model import record_of
from unskew.core.search import Job
from unskew.kernels import Entries, Pattern
from unskew.kinds.tasks import TASKS
from unskew.logs.data import splits
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Observations
from unskew.logs.methods.rating import nade_scorer as scorer_module
from unskew.logs.methods.rating.nade import AutoregressiveModel, Nade
from unskew.logs.methods.rating.ordinal import level_values, nearest_level, ordinal_cost
from unskew.nn.sparsity_norm import SparsityNorm

QUICK = {"penalty": 3, "hidden": 8, "epochs": 20}
SHAPE, LEVELS = (6, 5), 3


def test_the_ordinal_cost_by_hand():
    logits = torch.tensor([[0.2], [0.3], [0.5]]).log().expand(3, 3) + 7
    expected = [-math.log(p) for p in (0.2 * 0.3 / 0.8, 0.3 / 0.5 * 0.3 / 0.8, 0.3 / 0.5 * 0.5)]
    assert ordinal_cost(logits, torch.arange(3)).tolist() == pytest.approx(expected, 1e-5)


def test_the_ordinal_cost_of_a_certain_mistake_is_finite():
    cost = ordinal_cost(torch.tensor([[500.0], [-500.0]]), torch.tensor([1]))
    assert float(cost) == pytest.approx(-math.log(1e-6), 1e-4)


def network_of(sides, k, device):
    generator = torch.Generator().manual_seed(0)
    levels = torch.randint(-1, LEVELS, SHAPE, generator=generator)
    levels[2] = -1  # missing, so this row is empty
    pattern, _ = Pattern.of(*(levels >= 0).numpy().nonzero(), SHAPE, device)
    norm = SparsityNorm(k) if k else None
    nades = [Nade(LEVELS, width, 4, generator, norm) for width in SHAPE[::-1][:sides]]
    log = Entries(pattern, levels[levels >= 0].int().to(device))
    network = AutoregressiveModel(log, nades)
    for parameter in network.parameters():
        parameter.data.normal_(0, 0.4, generator=generator)
    return network.to(device), levels.to(device), generator


def dense_logits(nade, levels, context, k):
    bits = context[..., None] & (torch.arange(LEVELS, device=levels.device) <= levels[..., None])
    alpha = k / context.sum(1, keepdim=True).clamp(min=1) if k else 1
    sums = torch.einsum("rck,kch->rh", bits.float(), nade.encoder)
    codes = torch.tanh(nade.encoder_bias + alpha * sums)
    return (torch.einsum("rh,kch->rck", codes, nade.decoder) + nade.decoder_bias.T).cumsum(-1)


def literal_cost(p, r):
    down = sum((p[k] / p[: k + 1].sum()).log() for k in range(r + 1))
    return -down - sum((p[k] / p[k:].sum()).log() for k in range(r, len(p)))


@pytest.mark.parametrize("k", [None, 2.5])
@pytest.mark.parametrize("sides", [1, 2])
def test_the_loss_and_its_gradients_equal_the_dense_networks(sides, k, device):
    network, levels, generator = network_of(sides, k, device)
    times, cuts = network.sample_ordering(generator)
    rated, when = levels >= 0, torch.zeros(SHAPE, device=device)
    when[rated] = times
    cut = cuts[0][:, None].expand(SHAPE)
    logits = dense_logits(network.nades[0], levels, rated & (when < cut), k)
    if sides == 2:
        context = rated & (when < cuts[1])
        logits = logits + dense_logits(network.nades[1], levels.T, context.T, k).transpose(0, 1)
        cut = cut.maximum(cuts[1])
    targets = [tuple(at) for at in (rated & (when >= cut)).nonzero().tolist()]
    assert 0 < len(targets) < len(times)
    costs = (literal_cost(logits[at].softmax(0), levels[at]) / (1 - cut[at]) for at in targets)
    dense, sparse = sum(costs) / len(times), network.loss(times, cuts)
    assert_close(sparse, dense)
    assert_close(*(torch.autograd.grad(loss, [*network.parameters()]) for loss in (sparse, dense)))


@pytest.mark.parametrize("sides", [1, 2])
def test_the_loss_estimates_the_mean_cost_of_a_rating(sides):
    network, levels, generator = network_of(sides, None, torch.device("cpu"))
    for parameter in network.requires_grad_(False).parameters():
        parameter.zero_()  # so that a rating's cost does not depend on its context
    known = levels[levels >= 0]
    losses = [float(network.loss(*network.sample_ordering(generator))) for _ in range(400)]
    expected = float(ordinal_cost(torch.zeros(LEVELS, len(known)), known).mean())
    assert np.mean(losses) == pytest.approx(expected, abs=4 * np.std(losses) / 20)


@pytest.mark.parametrize("cut", [0.0, 1.0])
def test_a_draw_with_no_context_or_no_target_is_finite(cut):
    network, _, generator = network_of(2, 2.5, torch.device("cpu"))
    times, cuts = network.sample_ordering(generator)
    loss = network.loss(times, [torch.full_like(c, cut) for c in cuts])
    assert all(g.isfinite().all() for g in torch.autograd.grad(loss, [*network.parameters()]))
    assert (loss > 0) == (cut == 0)


def test_levels_are_the_labels_or_else_their_bins():
    half_stars = np.array([4.5, 0.5, 3, 4.5, 5])
    assert level_values(half_stars, 4).tolist() == [0.5, 3, 4.5, 5]
    assert nearest_level(np.array([0.5, 3, 4.5]), np.array([-9, 1.7, 1.8, 9])).tolist() == [
        0,
        0,
        1,
        2,
    ]
    assert level_values(np.array([1, 1, 1, 2, 10, 12.0]), 2).tolist() == [1.25, 11]
    mostly_full = np.append(np.ones(5000), np.linspace(0, 0.9, 50))
    assert len(level_values(mostly_full, 5)) == 5


@pytest.mark.parametrize("method", ["cf-nade-item", "cf-nade-user-sn", "cf-uica-sn"])
def test_the_scorer_gives_what_the_network_gave(method):
    task, log = TASKS["rating"], ratings()
    training = splits.hold_out(Observations(Interactions.from_frame(log)), seed=0)
    candidate, job = task.find(method).candidate(QUICK), Job(0, torch.device("cpu"))
    model = task.fit(candidate, training, task.profile(training), job)
    rows = training.validation.to_frame()
    rmse = np.sqrt(np.mean((model.predict(rows)["score"] - rows["label"]) ** 2))
    assert rmse == pytest.approx(record_of(model).curves["validation"][-1], 1e-5)


def fit(log, **settings):
    return unskew.fit(log, **ROLES, method="cf-uica-sn", settings=QUICK | settings)


def test_only_the_order_of_the_levels_shapes_the_model():
    stars = ratings()
    expected = fit(stars).predict(stars)["score"] / 2
    halves = fit(stars.assign(label=stars["label"] / 2)).predict(stars)["score"]
    assert halves.tolist() == pytest.approx(expected.tolist())


@pytest.mark.parametrize("spread", [0, 0.2])
def test_labels_with_one_value_or_thousands_are_learnt(spread):
    log = ratings()
    log["label"] = 7 + spread * (log["label"] + np.random.default_rng(0).uniform(0, 1, len(log)))
    errors = fit(log).predict(log)["score"] - log["label"]
    assert np.sqrt(np.mean(errors**2)) <= 0.9 * log["label"].std()


def test_blocks_change_no_score_and_no_list(monkeypatch):
    model, items = fit(ratings()), ["003", "010", "011", "040"]
    scores, lists = model.predict(ratings()), model.recommend(k=2, items=items)
    monkeypatch.setattr(scorer_module, "_FLOATS_PER_BLOCK", 130)
    assert model.predict(ratings()).equals(scores)
    assert model.recommend(k=2, items=items).equals(lists)


def test_a_saved_model_predicts_without_torch(tmp_path):
    fit(ratings()).save(tmp_path / "model")
    ratings().to_csv(tmp_path / "rows.csv")
    code = "import sys, unskew; unskew.load('model').predict('rows.csv'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert "unskew.logs.methods.rating.nade_scorer" in loaded
    assert "torch" not in loaded
