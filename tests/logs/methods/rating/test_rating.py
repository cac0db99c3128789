import numpy as np
import pytest
import torch
from torch.testing import assert_close

import unskew
from support.generated import ROLES, ratings
from unskew.kernels import Pattern
from unskew.logs.methods.rating.autorec import AutoRec


@pytest.mark.parametrize("layers", [1, 3])
def test_sparse_autorec_equals_the_dense_masked_network(layers, device):
    generator = torch.Generator().manual_seed(0)
    stars = torch.randint(0, 6, (12, 9), generator=generator).float()
    stars[3] = 0
    pattern, _ = Pattern.of(*stars.numpy().nonzero(), (12, 9), device)
    net = AutoRec(9, 5, generator, layers)
    for array in net.state_dict().values():
        array.normal_(0, 0.3, generator=generator)
    net, stars = net.to(device), stars.to(device)
    codes = torch.sigmoid((stars - net.mean_input) @ net.encoder + net.encoder_bias) - 0.5
    for weights, bias in zip(net.middle, net.middle_bias, strict=True):
        codes = torch.sigmoid(codes @ (weights + 4 * torch.eye(5, device=device)) + bias) - 0.5
    dense = (codes @ net.decoder.T + net.decoder_bias)[stars > 0]
    assert_close(net.decode(pattern, net.encode(pattern, stars[stars > 0])), dense)


def scores(log, method, **settings):
    model = unskew.fit(log, **ROLES, method=method, settings=settings)
    return model.predict(log)["score"].to_numpy()


def test_normalisation_changes_only_rows_whose_count_is_not_k():
    full, settings = ratings(share=1), {"penalty": 10, "hidden": 8, "epochs": 10}
    plain = scores(full, "autorec-item", **settings)
    assert scores(full, "autorec-item-sn", k="mean", **settings) == pytest.approx(plain, abs=1e-5)
    assert scores(full, "autorec-item-sn", **settings) != pytest.approx(plain, abs=1e-3)


@pytest.mark.parametrize("method", ["offsets", "autorec-item-sn"])
def test_the_labels_units_do_not_matter(method):
    stars, settings = ratings(), {"penalty": 10}
    percent = stars.assign(label=20 * stars["label"] - 100)
    expected = 20 * scores(stars, method, **settings) - 100
    assert scores(percent, method, **settings) == pytest.approx(expected, abs=0.05)


def test_offsets_reach_the_ridge_solution():
    log = ratings()
    ids = [np.unique(log[side], return_inverse=True)[1] for side in ("user", "item")]
    design = np.hstack([np.eye(codes.max() + 1)[codes] for codes in (*ids, 0 * ids[0])])
    ridge = np.diag([8 / 2] * (design.shape[1] - 1) + [0])
    exact = design @ np.linalg.solve(design.T @ design + ridge, design.T @ log["label"])
    assert scores(log, "offsets", penalty=8) == pytest.approx(exact.clip(1, 5), abs=0.02)


def test_a_user_who_has_logged_nearly_everything_gets_a_short_list():
    log = ratings(share=1).query("not (user == 'u0' and item == '004')")
    top = unskew.fit(log, **ROLES, method="offsets").recommend(["u0", "u1"], k=10)
    assert top[["user", "rank", "item"]].to_numpy().tolist() == [["u0", 1, "004"]]
