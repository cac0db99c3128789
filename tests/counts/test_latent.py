import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

import unskew
from support.cells import logs, with_rare_type
from unskew.counts.latent import latent_space
from unskew.counts.readers.counts_file import read_counts

QUICK = {"counts": True, "method": "low-rank", "settings": {"rank": 8, "penalty": 10}}


def in_batches(seed=0):
    """Three types in two batches, whose mixes differ and whose genes are each scaled."""
    rng = np.random.default_rng(seed)
    batch = np.arange(600) % 2
    kind = np.array([rng.choice(3, p=[(0.6, 0.3, 0.1), (0.15, 0.3, 0.55)][b]) for b in batch])
    logs = rng.normal(0.7, 0.8, (3, 80))[kind] + rng.normal(0, 0.4, (2, 80))[batch]
    obs = pd.DataFrame({"Run": np.array(["a", "b"])[batch], "kind": kind}).rename(index=str)
    return anndata.AnnData(rng.poisson(np.exp(logs)).astype(np.float32), obs)


def alike(data, column):
    """The share of each cell's neighbours that agree with it."""
    near = NearestNeighbors(n_neighbors=15).fit(data.obsm["X_unskew"]).kneighbors()[1]
    values = data.obs[column].to_numpy()
    return np.mean(values[near] == values[:, None])


def test_a_rare_type_stays_together_better_than_in_plain_principal_components():
    frame, is_rare = with_rare_type(n_rare=12)

    def purity(space):
        near = NearestNeighbors(n_neighbors=5).fit(space).kneighbors()[1]
        return is_rare[near[is_rare]].mean()

    plain = PCA(50, random_state=0).fit_transform(logs(frame))
    assert purity(latent_space(read_counts(frame), None)) >= max(purity(plain), 0.8)


@pytest.mark.parametrize("seed", range(3))
def test_a_batch_column_mixes_the_batches_and_keeps_the_types_apart(seed):
    data = in_batches(seed)
    plain, corrected = (unskew.impute(data, batch=b, **QUICK).values for b in (None, "run"))
    by_chance = data.obs.groupby("kind")["Run"].transform(
        lambda run: run.map(run.value_counts(normalize=True))
    )
    assert alike(plain, "Run") > 0.95
    assert alike(corrected, "Run") < by_chance.mean() + 0.08
    assert alike(corrected, "kind") > 0.98
    assert (plain.layers["imputed"] != corrected.layers["imputed"]).nnz == 0


def test_a_batch_that_cannot_be_used_is_refused_before_any_fit(tmp_path):
    data = in_batches()
    data.obs = data.obs.assign(barcode=data.obs_names, lane=["1", None] * 300)
    for batch, words in ("Rum", "Did you mean 'Run'"), ("barcode", "no batch"), ("lane", "'1' has"):
        with pytest.raises(unskew.UnskewError, match=words):
            unskew.impute(data, batch=batch, **QUICK)
    with pytest.raises(unskew.ConfigError, match=r"\.h5ad"):
        unskew.impute(data, batch="Run", out=tmp_path / "out.csv", **QUICK)
