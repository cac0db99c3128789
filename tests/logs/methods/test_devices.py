"""The batched PyTorch code gives what the compiled loops do: on a stand-in, and on any GPU."""

import numpy as np
import pytest
import torch

import unskew
from support.fake_gpu import fake_gpu
from support.routes import BAYES, FITS, PAIRS, RATED, assert_alike
from unskew.kernels import batches
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.profile import LogProfile
from unskew.logs.methods.bayes.learner import BayesLearner
from unskew.logs.methods.bayes.settings import BayesSettings
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.topn import ridge, svd
from unskew.logs.serving import batched as top_n
from unskew.progress import silent
from unskew.training.hardware import resolve_device

pytestmark = pytest.mark.usefixtures("small_shards")


@pytest.fixture(params=["stand-in", "cuda"])
def batched(request):
    """Calls a function of unskew on that device, by the route that a GPU takes."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch finds no GPU")

    def call(function, *arguments, **options):
        if request.param == "cuda":
            return function(*arguments, **options, device="cuda")
        with fake_gpu() as operators:
            result = function(*arguments, **options, device="cuda")
        assert operators
        return result

    return call


@pytest.mark.parametrize("name", [name for name in FITS if name != "searched als"])
def test_it_is_the_same_model_and_loads_anywhere(name, repeating_log, batched, tmp_path):
    batched(unskew.fit, repeating_log, **FITS[name]).save(tmp_path / "model")
    assert_alike(
        unskew.load(tmp_path / "model"),
        unskew.fit(repeating_log, **FITS[name], device="cpu"),
        repeating_log,
    )


@pytest.mark.parametrize("method", ["ease", "next-item", "graph"])
def test_closed_forms(method, repeating_log, batched, monkeypatch):
    monkeypatch.setattr(ridge, "MAX_INPUTS", 60)
    monkeypatch.setattr(svd, "_MAX_EXACT_SIZE", 0)
    settings = dict.fromkeys(["memory", "discount", "disliked"], 0) | {"emphasis": 1}
    own = (
        {"rank": 8, "projection": 1, "smoothness": 1, "sharpening": 1}
        if method == "graph"
        else {"penalty": 5, "scaling": 0}
    )
    options = PAIRS | {"time": "day", "method": method, "settings": settings | own}
    assert_alike(
        batched(unskew.fit, repeating_log, **options),
        unskew.fit(repeating_log, **options, device="cpu"),
        repeating_log,
    )


@pytest.mark.parametrize(
    "fit", [FITS["grades"], FITS["als"], PAIRS | {"method": "graph"}], ids=["bayes", "als", "graph"]
)
@pytest.mark.parametrize("candidates", [None, np.arange(3, 80, 7)])
def test_top_n(fit, candidates, repeating_log, batched, monkeypatch):
    order, users = (
        unskew.fit(repeating_log[:1500], **fit, device="cpu")._parts.list_ranking,
        np.arange(-1, 60),
    )
    candidates = None if candidates is None else candidates[candidates < len(order.items)]
    asked = users, 10, candidates, order.seen, users
    expected, numbers = order.top_k(*asked)
    monkeypatch.setattr(top_n, "_SCORES_PER_BATCH", 2000)
    found, values = batched(lambda device: order.top_k(*asked, device))
    assert np.allclose(values[found >= 0], numbers[expected >= 0], atol=1e-4)
    assert np.mean(found == expected) > 0.97


def test_slots_and_propensities(repeating_log, batched):
    rng = np.random.default_rng(0)
    slots = rng.integers(1, 4, len(repeating_log))
    shown = repeating_log.assign(slot=slots, chance=rng.uniform(0.1, 1, len(repeating_log)))
    shown["label"] = (repeating_log["label"] > 3) & (rng.random(len(repeating_log)) < 1 / slots)
    options = RATED | BAYES | {"position": "slot", "propensity": "chance"}
    assert_alike(
        batched(unskew.fit, shown, **options),
        unskew.fit(shown, **options, device="cpu"),
        repeating_log,
    )


@pytest.mark.parametrize("name", ["grades", "als"])
def test_batches_shrink_until_they_fit(name, repeating_log, batched, monkeypatch):
    usual, refused = batches.PaddedBatches.for_each_batch, []

    def with_room_for(entries):
        def work_through(self, work, *sizes):
            def limited(rows, places, real):
                if places.numel() > entries:
                    refused.append(len(rows))
                    raise torch.OutOfMemoryError
                work(rows, places, real)

            usual(self, limited, *sizes)

        monkeypatch.setattr(batches.PaddedBatches, "for_each_batch", work_through)
        return batched(unskew.fit, repeating_log, **FITS[name])

    assert_alike(
        with_room_for(400), unskew.fit(repeating_log, **FITS[name], device="cpu"), repeating_log
    )
    assert refused
    with pytest.raises(unskew.ConfigError, match="ran out of memory"):
        with_room_for(5)


def test_the_selection_model(repeating_log, batched):
    def fitted(device):
        rows = Interactions.from_frame(repeating_log)
        problem = LogProblem(rows, None, None, LogProfile.of(rows), 0, resolve_device(device))
        settings = BayesSettings(**BAYES["settings"])
        return (
            BayesLearner(problem, settings, jointly=True)
            .train(settings, silent)
            .predictor.scores(rows)
        )

    assert np.allclose(batched(fitted), fitted("cpu"), atol=2e-3)
