"""The list methods' arithmetic against dense references, and what `auto` makes of them."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import sparse

import unskew
from support.shops import IDS, aisle, fitted, products, visits
from unskew.kinds.readers import read_given
from unskew.logs.fit.topn_rows import hold_out_for_lists
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.topn import als_solver, reranker_training, ridge, svd
from unskew.logs.methods.topn.feedback import ImplicitFeedback
from unskew.logs.methods.topn.histories import Histories, HistoryWeighting
from unskew.logs.methods.topn.reranker import Reranker, rank_prior
from unskew.logs.scorers import kernels
from unskew.progress import silent


def interactions(users=120, items=40, density=0.15):
    return sparse.csr_array(np.random.default_rng(0).random((users, items)) < density, dtype="f4")


def ndcg(model, test):
    found = unskew.evaluate(test, **IDS, lists=model.recommend(k=5), cutoffs=[5])
    return found["catalogue_ndcg_5"].value


def last_rows_apart(log):
    last = ~log["user"].duplicated(keep="last")
    return log[~last], log[last]


@pytest.mark.parametrize("is_autoencoder", [True, False])
def test_one_block_is_each_items_ridge_regression_on_the_others(is_autoencoder):
    x = interactions()
    penalties = np.linspace(2, 5, 40)
    y = x if is_autoencoder else x[np.roll(np.arange(120), 1)]
    found = ridge.regress(x, y, penalties, [np.arange(40)], 40, 40).toarray()
    for item in (0, 17):
        others = np.delete(x.toarray(), item, 1)
        gram = others.T @ others + np.diag(np.delete(penalties, item))
        weights = np.linalg.solve(gram, others.T @ y.toarray()[:, item])
        assert found[:, item] == pytest.approx(np.insert(weights, item, 0), abs=1e-5)


@pytest.mark.parametrize("largest_whole_gram", [0, 80])
def test_blocks_find_separate_aisles_and_lose_nothing_there(monkeypatch, largest_whole_gram):
    x = sparse.block_diag([interactions(40, 10, 0.4)] * 8, "csr")[
        :, np.random.default_rng(0).permutation(80)
    ]
    exact = ridge.regress(x, x, np.full(80, 3), [np.arange(80)], 80, 80).toarray()
    monkeypatch.setattr(ridge, "_LARGEST_WHOLE_GRAM", largest_whole_gram)
    blocks = ridge.related_blocks(x, 40, 0)
    assert len(blocks) == 8
    assert ridge.regress(x, x, np.full(80, 3), blocks, 40, 12).toarray() == pytest.approx(
        exact, abs=1e-5
    )


@pytest.mark.parametrize("exact_up_to", [0, 1000])
@pytest.mark.parametrize("shape", [(150, 60), (60, 150)])
def test_leading_vectors_are_those_of_the_svd(shape, exact_up_to, monkeypatch):
    monkeypatch.setattr(svd, "_MAX_EXACT_SIZE", exact_up_to)
    x = interactions(*shape)
    squares, vectors = svd.truncated_svd(x, 6, 0)
    values = np.linalg.svd(x.toarray(), compute_uv=False)[:6]
    assert squares == pytest.approx(values**2, rel=0.01)
    assert np.linalg.norm(x @ vectors, axis=0) == pytest.approx(values, rel=0.01)


def test_a_users_als_vector_minimises_the_loss():
    x = interactions()
    loss = als_solver.AlsLoss(0.2, 0.01)
    items = np.linalg.qr(np.random.default_rng(0).random((40, 8), np.float32))[0] * np.arange(1, 9)
    items = items.astype(np.float32)
    found = als_solver.solve_user_vectors(kernels.csr(x), items, (items**2).sum(0), loss)
    for user, row in enumerate(x.toarray()[:5]):
        gram = items.T @ (items * (0.2 + row)[:, None]) + 0.01 * (0.2 * 40 + row.sum()) * np.eye(8)
        assert found[user] == pytest.approx(np.linalg.solve(gram, row @ items), abs=1e-3)


def test_a_history_is_in_order_of_time_then_of_the_file_and_adds_up_repeats():
    users = np.zeros(5, int)
    items = np.array([3, 1, 2, 1, 0])
    times = np.array([5.0, 1, 5, 6, 0])
    rows = Histories.of(users, items, (1, 4), times, weights=np.array([1, 1, 1, 2, 1]))
    assert rows.items.tolist() == [0, 3, 2, 1]
    assert HistoryWeighting(memory=1)(rows).tolist() == [1 / 8, 1 / 4, 1 / 2, 2]


@pytest.mark.parametrize(("best", "slope"), [(1, 4), (0.5, 12)])
def test_a_reranker_learns_and_keeps_trees_only_where_a_line_falls_short(best, slope):
    rng = np.random.default_rng(0)
    features = rng.random((900, 20, 2), np.float32)
    filled = np.ones((900, 20), bool)
    filled[::2, 15:] = False
    utility = (
        rank_prior(filled) - slope * abs(features[..., 1] - best) + rng.gumbel(size=filled.shape)
    )
    hits = utility == utility.max(1, keepdims=True)
    found = reranker_training.train_reranker(
        reranker_training.Shortlists(features, filled, hits.astype("f4")), 0, silent
    )
    order = Reranker.restored(found.stored()).order(features, filled)
    assert (found.trees is None) == (best == 1)
    assert np.take_along_axis(hits, order, 1)[:, 0].mean() > 1.3 * hits[:, 0].mean()
    assert (order[::2, :15] < 15).all()


def test_cases_walk_through_later_rows_and_never_show_what_they_ask_for():
    log = pd.DataFrame({"user": np.repeat(["a", "b"], 40), "time": np.tile(range(40), 2)})
    log["item"] = [*range(100, 140), *range(139, 99, -1)]
    training = hold_out_for_lists(read_given(log, IDS | {"time": "time"}).data, 0)
    problem = LogProblem(training.log, None, None, None, 0, None)
    cases = ImplicitFeedback.of(problem).evaluation_cases(training.validation, cases_per_user=4)
    assert cases.histories.counts.tolist() == [32, 34, 36, 38] * 2
    assert cases.relevant.counts.tolist() == [8, 6, 4, 2] * 2
    both = cases.histories.matrix(np.ones(280)) + cases.relevant.matrix(np.ones(40))
    assert (both.toarray() == 1).all()


def test_a_new_user_gets_what_is_popular_now_if_fashions_change():
    rng = np.random.default_rng(0)
    day = np.arange(3000) // 100
    log = pd.DataFrame({"user": rng.integers(2500, size=3000), "time": day})
    log["item"] = 3 * day + rng.integers(15, size=3000)
    fashion = unskew.fit(log, **IDS, time="time", settings={"budget": 0.001}).recommend(["new"])
    assert fashion["item"].astype(int).min() > 70


def test_time_tells_what_comes_next():
    train, test = last_rows_apart(visits())
    timed, blind = (ndcg(unskew.fit(train, **IDS, time=time), test) for time in ("time", None))
    assert timed > 1.2 * blind > 3 * ndcg(unskew.fit(train, **IDS, method="popular"), test)


def test_the_names_of_ids_do_not_matter():
    log = visits()
    settings = {"penalty": 5}
    backwards = log.assign(item=log["item"].str[::-1])
    one, other = (
        unskew.fit(rows, **IDS, method="ease", settings=settings).predict(rows)["score"]
        for rows in (log, backwards)
    )
    assert one.tolist() == pytest.approx(other.tolist(), abs=1e-4)


def test_a_heavier_row_counts_for_more():
    model = unskew.fit(visits().assign(plays=1), **IDS, weight="plays", method="ease")
    for plays, leading in ([50, 1], "a"), ([1, 50], "b"):
        history = pd.DataFrame({"user": "new", "item": ["a03", "b03"], "plays": plays})
        assert set(aisle(model.recommend(history=history, k=2)["item"])) == {leading}


def test_features_serve_users_and_items_that_have_no_rows():
    people = pd.DataFrame({"id": [f"u{n}" for n in range(312)], "home": list("abcdef") * 52})
    arrivals = pd.DataFrame({"sku": ["a99", "b99"], "tags": ["Aisle a|Goods", "Aisle b|Goods"]})
    goods = pd.concat([products()[["sku", "tags"]], arrivals])
    model = unskew.fit(visits(), **IDS, user_features=people, item_features=goods)
    assert "".join(aisle(model.recommend(["u306", "u307"], k=2)["item"])) == "aabb"
    newest = model.recommend(["u0", "u1"], k=1, items=["a99", "b99"])
    assert newest["item"].tolist() == ["a99", "b99"]
    assert newest["fallback"].all()


def test_a_small_budget_leaves_members_out_and_says_so():
    model = unskew.fit(visits(), **IDS, time="time", settings={"budget": 0.001})
    assert any("leaves out" in note for note in model._record.notes)
    assert len(model.recommend(["u0"])) == 10


def test_a_log_in_which_no_user_has_two_rows_still_gets_lists():
    log = pd.DataFrame({"user": range(30), "item": [1, 1, 2] * 10, "time": range(30)})
    lists = unskew.fit(log, **IDS, time="time").recommend(["new", 0], k=2)
    assert lists["item"].tolist() == ["1", "2", "2"]


ODD_LOGS = {
    "one item": lambda log: log.assign(item="only"),
    "one user": lambda log: log.assign(user="u0"),
    "three items": lambda log: log.assign(item=log["time"] % 3),
    "no item is shared": lambda log: log.assign(item=log.index),
    "one time": lambda log: log.assign(time=7),
    "a time for each user": lambda log: log.assign(time=log["user"].str[1:].astype(int)),
    "nanoseconds": lambda log: log.assign(time=1.7e18 + 1e9 * log["time"]),
    "no weight": lambda log: log.assign(plays=0),
    "wild weights": lambda log: log.assign(
        plays=(log["time"] % 4 > 0) * 10.0 ** (log["time"] % 12)
    ),
    "a robot": lambda log: pd.concat([log, log.assign(user="robot")]),
}


@pytest.mark.parametrize("shape", ODD_LOGS)
def test_auto_serves_a_log_of_any_shape(shape, monkeypatch):
    monkeypatch.setattr("unskew.logs.fit.topn_members._MIN_ROWS_FOR_FACTORS", 0)
    log = ODD_LOGS[shape](visits(users=130, length=4).assign(plays=1))
    model = unskew.fit(log, **IDS, time="time", weight="plays")
    lists = model.recommend(["u0", "new"], k=1, keep_seen=True, explain=True)
    assert lists["user"].tolist() == ["u0", "new"]
    assert np.isfinite(model.predict(log)["score"]).all()


def test_a_reranked_blend_saves_whole_and_predicts_what_it_lists(tmp_path):
    model = fitted()
    assert model._parts.scores.scorer.blend.reranker
    model.save(tmp_path / "model")
    lists = unskew.load(tmp_path / "model").recommend(k=4, show="title")
    assert_frame_equal(lists, model.recommend(k=4, show="title"))
    scores = model.predict(lists, interval=True)
    assert scores["score"].tolist() == pytest.approx(lists["score"].tolist(), rel=1e-4)
    assert (scores["low"] < scores["score"]).all()
    assert (lists.groupby("user")["score"].diff().dropna() <= 0).all()
