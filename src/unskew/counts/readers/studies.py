"""The six studies of AutoImpute (Talwar et al., 2018). The user supplies each as a matrix."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from unskew.counts.data.matrix import Counts
from unskew.counts.readers.counts_file import read_counts
from unskew.io.published import Published, plain_or_gzipped

_GEO = "https://www.ncbi.nlm.nih.gov/geo/query/acc.cgi?acc="
_DEPOSIT = "A public deposit with no licence of its own. Cite the study."


def _parse(folder: Path, matrix: str) -> Counts:
    """Genes are in rows. `labels.csv`, with the columns `cell` and `label`, is optional."""
    counts = read_counts(plain_or_gzipped(folder / matrix), cells="columns")
    if not (folder / "labels.csv").is_file():
        return counts
    labels = pd.read_csv(folder / "labels.csv", dtype=str).set_index("cell")["label"]
    return replace(counts, types=pd.Categorical(labels.reindex(counts.cells).fillna("unlabelled")))


def _study(name: str, credit: str, url: str, matrix: str, cells: int) -> Published:
    return Published(
        name=name,
        url=url,
        credit=credit,
        terms=_DEPOSIT,
        files=(matrix,),
        optional=("labels.csv",),
        how=f"The deposit at {url} has no file of that name: save its values as one CSV, with a "
        "row for each gene and a column for each cell. A labels.csv of `cell` and `label` is "
        "optional.",
        counts={"cells": cells},
        parse=partial(_parse, matrix=matrix),
        supplied_in=f"scrna/{name}",
    )


STUDIES = (
    _study(
        "blakeley",
        "Blakeley et al., Development 142:3151 (2015): human embryos.",
        f"{_GEO}GSE66507",
        "Blakeley_raw_data.csv",
        30,
    ),
    replace(
        _study(
            "jurkat",
            "Zheng et al., Nature Communications 8:14049 (2017): Jurkat and 293T cells, mixed.",
            "https://www.10xgenomics.com/datasets",
            "log_expression.csv",
            3388,
        ),
        terms="CC BY 4.0, from 10x Genomics.",
        supplied_in="scrna/jurkat-293T/mix-50-50",
    ),
    _study(
        "kolodziejczyk",
        "Kolodziejczyk et al., Cell Stem Cell 17:471 (2015): mouse embryonic stem cells.",
        "https://www.ebi.ac.uk/biostudies/arrayexpress/studies/E-MTAB-2600",
        "counts.csv",
        704,
    ),
    _study(
        "quake",
        "Darmanis et al., PNAS 112:7285 (2015): human brain.",
        f"{_GEO}GSE67835",
        "counts.csv",
        466,
    ),
    _study(
        "usoskin",
        "Usoskin et al., Nature Neuroscience 18:145 (2015): mouse sensory neurons.",
        f"{_GEO}GSE59739",
        "expression.csv",
        622,
    ),
    _study(
        "zeisel",
        "Zeisel et al., Science 347:1138 (2015): mouse cortex and hippocampus.",
        f"{_GEO}GSE60361",
        "counts.csv",
        3005,
    ),
)
