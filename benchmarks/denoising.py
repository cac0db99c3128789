"""Denoising single cells beside MAGIC and PCA, and clusters beside scanpy's.

MAGIC pins an old pandas: pip install --no-deps magic-impute graphtools scprep tasklogger pygsp \
deprecated future decorator wrapt
"""

import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

import unskew
from benchmarks.measure import Row
from unskew.counts.data.matrix import Counts
from unskew.counts.readers.counts_file import read_counts
from unskew.counts.readers.studies import STUDIES

_LABELLED = "blakeley", "kolodziejczyk", "quake", "usoskin", "zeisel"
_RESOLUTIONS = 0.25, 0.5, 1.0
_SEEDS = range(3)


def beside_magic(device: torch.device) -> Iterator[Row]:
    """Each method sees a share of the molecules, and is scored on the rest, over all genes."""
    if not (_folder() and find_spec("magic")):
        yield "Denoising", "Skipped", "It needs MAGIC, and scrna in UNSKEW_DATA_MIRROR."
        return
    methods: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "No denoising": lambda counts: counts,
        "30 principal components": _principal_components,
        "MAGIC": _magic,
        "`auto`": _unskew,
        "`auto`, `threshold=0.75`": partial(_unskew, threshold=0.75),
    }
    studies = {
        "zeisel": _study("zeisel"),
        "pbmc_10k_protein_v3": read_counts(_folder() / "formats/pbmc_10k_protein_v3.h5ad"),
    }
    for name, study in studies.items():
        counts = study.values.toarray()
        most, tenth = _thin(counts, 0.1)
        half, other_half = _thin(counts, 0.5)
        for label, denoise in methods.items():
            denoised_half = denoise(half)  # first, so that the clock misses the imports
            started = time.process_time()
            denoised = denoise(most)
            took = time.process_time() - started
            figures = (
                _squared_error(denoised, tenth),
                _squared_error(denoised_half, other_half),
                _log_loss(denoised, tenth),
            )
            result = " / ".join(f"{figure:.3f}" for figure in figures)
            yield f"`{name}`: {label}", result, f"{took:.1f} CPU seconds"


def clusters(device: torch.device) -> Iterator[Row]:
    """The same clusterings of two spaces, against each study's labels."""
    if not (_folder() and find_spec("scanpy")):
        yield "Clusters", "Skipped", "It needs scanpy, and scrna in UNSKEW_DATA_MIRROR."
        return
    import anndata

    figures = []
    for name in _LABELLED:
        study = _study(name)
        data = anndata.AnnData(study.values.toarray())
        labels = np.asarray(study.types)
        ours = unskew.impute(data, counts=True).values.obsm["X_unskew"]
        figures.append([_agreement(ours, labels), _agreement(_scanpy_pca(data), labels)])
        yield _cluster_row(f"`{name}`", *figures[-1])
    yield _cluster_row("Mean", *np.mean(figures, axis=0))


def _folder() -> Path | None:
    mirror = os.environ.get("UNSKEW_DATA_MIRROR")
    if mirror and Path(mirror, "scrna").is_dir():
        return Path(mirror, "scrna")
    return None


def _study(name: str) -> Counts:
    (study,) = (study for study in STUDIES if study.name == name)
    return study.parse(_folder() / name)


def _thin(counts: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Hold out a share of the molecules. Genes with none left go, as MAGIC requires."""
    held_out = np.random.default_rng(0).binomial(counts.astype(np.int64), share)
    train = counts - held_out
    detected = train.any(0)
    return train[:, detected], held_out[:, detected]


def _scaled(counts: np.ndarray, total: float = 1e4) -> np.ndarray:
    return total * counts / counts.sum(1, keepdims=True).clip(1e-9)


def _squared_error(denoised: np.ndarray, held_out: np.ndarray) -> float:
    return np.mean((np.log1p(_scaled(denoised)) - np.log1p(_scaled(held_out))) ** 2)


def _log_loss(denoised: np.ndarray, held_out: np.ndarray) -> float:
    """Nats for each held-out molecule's gene. A uniform 1% keeps a zero from costing infinity."""
    chances = _scaled(denoised, 0.99) + 0.01 / denoised.shape[1]
    return -np.sum(held_out * np.log(chances)) / held_out.sum()


def _principal_components(counts: np.ndarray) -> np.ndarray:
    pca = PCA(30, random_state=0)
    logs = np.log1p(_scaled(counts, np.median(counts.sum(1))))
    return np.expm1(pca.inverse_transform(pca.fit_transform(logs)).clip(0))


def _magic(counts: np.ndarray) -> np.ndarray:
    from magic import MAGIC

    roots = np.sqrt(_scaled(counts, np.median(counts.sum(1))))
    return MAGIC(random_state=0, verbose=-1).fit_transform(roots, genes="all_genes") ** 2


def _unskew(counts: np.ndarray, **settings: float) -> np.ndarray:
    logs = unskew.impute(counts, counts=True, cells="rows", settings=settings).values
    return 2 ** logs.toarray().astype(np.float64) - 1


def _scanpy_pca(data: object) -> np.ndarray:
    """As in scanpy's tutorial on clustering."""
    import scanpy

    scanpy.pp.normalize_total(data)
    scanpy.pp.log1p(data)
    scanpy.pp.highly_variable_genes(data, n_top_genes=min(2000, data.n_vars))
    scanpy.pp.pca(data)
    return data.obsm["X_pca"]


def _agreement(space: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Return the mean adjusted Rand index of Leiden's clusters, and of k-means'."""
    import anndata
    import scanpy

    data = anndata.AnnData(space)
    scanpy.pp.neighbors(data, n_neighbors=min(15, len(space) // 4), use_rep="X")
    leiden = []
    kmeans = []
    for seed in _SEEDS:
        for resolution in _RESOLUTIONS:
            scanpy.tl.leiden(data, resolution, flavor="igraph", n_iterations=2, random_state=seed)
            leiden.append(adjusted_rand_score(labels, data.obs["leiden"]))
        found = KMeans(len(set(labels)), n_init=10, random_state=seed).fit_predict(space)
        kmeans.append(adjusted_rand_score(labels, found))
    return np.mean(leiden), np.mean(kmeans)


def _cluster_row(name: str, ours: tuple[float, float], theirs: tuple[float, float]) -> Row:
    return name, "{:.2f} / {:.2f}".format(*ours), "scanpy's PCA: {:.2f} / {:.2f}".format(*theirs)
