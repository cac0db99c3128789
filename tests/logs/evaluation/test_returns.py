"""A return is no purchase, in any file that a command reads."""

import pandas as pd

import unskew
from support.generated import ratings

IDS = {"user": "user", "item": "item"}
BOUGHT = ratings(40, 30)[["user", "item"]].assign(Quantity=2)


def test_evaluate_gives_no_credit_for_a_return():
    users = BOUGHT["user"].unique()
    returned = pd.DataFrame({"user": users, "item": "sent back", "Quantity": -1})
    lists = returned[["user", "item"]].assign(rank=1)
    test = pd.concat([BOUGHT, returned, returned[:1].assign(user="keeper", Quantity=1)])
    assert unskew.evaluate(test, **IDS, lists=lists, cutoffs=[1])["catalogue_ndcg_1"].value == 0


def test_a_return_in_a_history_moves_no_list():
    model = unskew.fit(BOUGHT, **IDS, method="ease", settings={"penalty": 5})
    history = BOUGHT[:4].assign(user="new", Quantity=[1, 1, 1, -5])
    lists = [model.recommend(["new"], history=rows) for rows in (history, history[:3])]
    assert lists[0].equals(lists[1])
