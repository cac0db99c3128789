"""Lists from an index and from compiled trees, against scoring everything the plain way."""

from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import sparse

import unskew
from support.shops import IDS
from unskew.logs.methods.topn import blend, retrieval
from unskew.logs.methods.topn.reranker import rank_prior
from unskew.logs.methods.topn.reranker_training import Shortlists
from unskew.logs.methods.topn.trees import Trees
from unskew.logs.scorers.kernels import csr
from unskew.logs.scorers.sparse_rows import sparse_product, weighted_sum


@pytest.fixture(scope="module")
def log():
    """Users of twelve niches, with a long tail of items, and tied times."""
    rng = np.random.default_rng(0)
    users = rng.integers(700, size=9000)
    niches = np.where(rng.random(9000) < 0.7, users % 12, rng.integers(12, size=9000))
    items = 12 * (rng.random(9000) ** 3 * 150).astype(int) + niches
    rows = pd.DataFrame({"user": users, "item": items}).drop_duplicates().astype(str)
    return rows.assign(time=rng.integers(50, size=len(rows)))


@pytest.fixture(scope="module")
def model(log):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blend, "_FEWEST_ITEMS_TO_INDEX", 0)
        patch.setattr(retrieval, "_SMALLEST_HEAD", 150)
        patch.setattr(retrieval, "_LARGEST_HEAD_SHARE", 1)
        return unskew.fit(log, **IDS, time="time")


def scorer_of(model):
    return model._parts.list_ranking.scorer


def dense(matrix, n_columns):
    starts, columns, values = matrix
    return sparse.csr_array((values, columns, starts), (len(starts) - 1, n_columns)).toarray()


def test_sparse_products_and_sums_equal_the_dense_ones():
    rng = np.random.default_rng(0)
    left = sparse.random_array((30, 20), density=0.1, rng=rng, format="csr")
    right = sparse.random_array((20, 25), density=0.3, rng=rng, format="csr")
    other = sparse.random_array((30, 25), density=0.2, rng=rng, format="csr")
    scale = rng.random(25, np.float32)
    factors = rng.normal(size=(2, 30))

    product = sparse_product(csr(left), csr(right), scale)
    total = weighted_sum([product, csr(other)], list(factors), np.ones(25, np.float32))

    expected = (left @ right).toarray() * scale
    assert dense(product, 25) == pytest.approx(expected, abs=1e-6)
    expected = factors[0, :, None] * expected + factors[1, :, None] * other.toarray()
    assert dense(total, 25) == pytest.approx(expected, abs=1e-5)


def test_a_query_has_the_scores_and_the_norm_of_the_whole_row(model):
    scorer = scorer_of(model)
    histories = scorer.histories[np.array([0, 5, 5, -1])]
    items = np.random.default_rng(0).integers(-1, 40, (4, 30), np.int32)

    for signal in scorer.blend.signals.values():
        scores = signal.scores(histories)
        query = signal.query(histories)
        expected = np.take_along_axis(scores, items, 1) * (items >= 0)
        assert query.scores_at(items) == pytest.approx(expected, rel=1e-3, abs=1e-6)
        assert query.norms() == pytest.approx(np.linalg.norm(scores, axis=1), rel=1e-3, abs=1e-9)


def test_retrieval_keeps_the_exact_top_ten_without_the_whole_catalogue(model):
    scorer = scorer_of(model)
    histories = scorer.histories[np.arange(len(scorer.histories))]

    found = scorer.blend.best_unseen(histories).indices
    exact = replace(scorer.blend, layout=None).best_unseen(histories).indices

    assert len(scorer.blend.layout.head) < 0.75 * histories.n_items
    assert (exact[:, :10, None] == found[:, None, :10]).any(2).mean() > 0.98
    assert not histories.contains(np.arange(len(found))[:, None], found).any()


def test_no_index_is_built_where_the_tail_holds_the_best_items(model, monkeypatch):
    monkeypatch.setattr(blend, "_FEWEST_ITEMS_TO_INDEX", 0)
    monkeypatch.setattr(retrieval, "_SMALLEST_HEAD", 150)
    catalogue = scorer_of(model).blend.catalogue
    vectors = np.random.default_rng(0).normal(size=(catalogue.log.n_items, 16)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    signal = blend.Signal(np.ones(len(vectors), np.float32), left=vectors, right=vectors)

    assert blend.Blend.of_one(signal, catalogue).indexed(0).layout is None


def test_cells_find_a_niches_items_in_the_tail(model, monkeypatch):
    monkeypatch.setattr(blend, "_FEWEST_ITEMS_TO_INDEX", 0)
    monkeypatch.setattr(retrieval, "FEWEST_ITEMS_FOR_CELLS", 0)
    monkeypatch.setattr("unskew.logs.methods.topn.cells.CELL_SIZE", 64)
    monkeypatch.setattr(retrieval, "_HEAD_BESIDE_CELLS", 20)
    catalogue = scorer_of(model).blend.catalogue
    rng = np.random.default_rng(0)
    niches = model._parts.list_ranking.items.ids.astype(int) % 12
    vectors = (np.eye(12)[niches] + rng.normal(0, 0.05, (len(niches), 12))).astype(np.float32)
    signal = blend.Signal(np.ones(len(vectors), np.float32), left=vectors, right=vectors)
    exhaustive = blend.Blend.of_one(signal, catalogue)
    histories = catalogue.log[np.arange(600)]

    indexed = exhaustive.indexed(0)
    opened = blend.Blend.restored(*indexed.stored(), catalogue)

    assert 0 < opened.layout.n_probes < len(opened.layout.cells) / 2
    found, exact = (each.best_unseen(histories).indices[:, :10] for each in (opened, exhaustive))
    assert (found == exact).mean() > 0.98


def test_every_route_gives_one_order_and_one_score(model, log, tmp_path):
    users = [*log["user"].unique()[:25], "new"]
    everything = model.recommend(users, k=10_000)
    offered = log["item"].unique()[::2].tolist()
    banned = everything.groupby("user").head(3)[["user", "item"]]

    def cut(rows, k=10):
        return rows.groupby("user").head(k)[["user", "item", "score"]].reset_index(drop=True)

    def check(found, expected):
        assert_frame_equal(cut(found, 1000), expected, rtol=1e-4)

    check(model.recommend(users), cut(everything))
    check(model.recommend(users, exclude=banned), cut(everything.query("rank > 3")))
    # Some of these lists outrun their shortlists.
    check(
        model.recommend(users, k=45, items=offered),
        cut(everything[everything["item"].isin(offered)], 45),
    )
    listed = cut(everything, 150)
    assert model.predict(listed[list(IDS)])["score"].tolist() == pytest.approx(
        listed["score"].tolist(), rel=1e-4
    )

    model.save(tmp_path / "model")
    opened = unskew.load(tmp_path / "model")
    assert (
        scorer_of(opened).blend.layout.head.tolist() == scorer_of(model).blend.layout.head.tolist()
    )
    check(opened.recommend(users), cut(everything))


@pytest.mark.parametrize("leaves", [2, 24, 70])
def test_compiled_trees_agree_with_lightgbm(leaves):
    rng = np.random.default_rng(0)
    # Rounding puts many values on or beside a threshold, and at zero.
    features = rng.normal(size=(3001, 5)).round(1).astype(np.float32)
    targets = features[:, 0] * features[:, 1] + (features[:, 2] == 0)
    settings = {"num_leaves": leaves, "min_gain_to_split": 1, "verbosity": -1}
    booster = lightgbm.train(settings, lightgbm.Dataset(features, targets), 30)

    found = Trees.of(booster).predict(np.ascontiguousarray(features.T))

    assert found == pytest.approx(booster.predict(features), abs=1e-5)


def test_a_sample_of_a_shortlist_keeps_its_hits_and_on_average_its_mass():
    is_filled = np.arange(100) < np.array([100, 60, 7]).repeat(1000)[:, None]
    gains = np.zeros((3000, 100), np.float32)
    gains[:, [2, 6]] = 1, 0.5
    whole = Shortlists(np.zeros((3000, 100, 1), np.float32), rank_prior(is_filled), gains)

    sample = whole.sampled(np.random.default_rng(0))

    assert sample.gains.shape[1] < 50
    assert sample.gains.sum(1) == pytest.approx(1.5)
    masses = [np.exp(each.priors).sum(1).reshape(3, -1).mean(1) for each in (sample, whole)]
    assert masses[0] == pytest.approx(masses[1], rel=0.02)


def test_shortlists_of_catalogues_of_two_sizes_are_joined():
    def of_length(length):
        priors = rank_prior(np.ones((2, length), np.bool_))
        return Shortlists(np.ones((2, length, 3)), priors, np.ones((2, length)))

    joined = Shortlists.concatenate([of_length(5), of_length(4)])

    assert joined.is_filled.sum(1).tolist() == joined.gains.sum(1).tolist() == [5, 5, 4, 4]
