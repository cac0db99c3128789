"""Run the named benchmarks, or all of them, and print a Markdown table."""

import argparse
import platform

import torch

from benchmarks import (
    autorec,
    cells,
    clinical,
    debiasing,
    orchestration,
    peers,
    posterior,
    reading,
    scale,
    serving,
    validity,
)
from unskew.training.hardware import resolve_device

BENCHMARKS = {
    "autorec-1m": autorec.on_movielens_1m,
    "autorec-10m": autorec.on_the_shape_of_movielens_10m,
    "debiasing": debiasing.time_to_best_loss,
    "scaling": scale.ten_million_rows,
    "lone-ids": scale.lone_ids,
    "top-n": scale.top_n,
    "kuairec": scale.kuairec_at_full_size,
    "orchestration": orchestration.share_of_coat,
    "all-methods": orchestration.all_methods_on_coat,
    "validity": validity.promises,
    "reading": reading.ten_million_rows,
    "cells": cells.hundred_thousand_cells,
    "serving": serving.under_load,
    "audit": clinical.audit,
    "peers-physionet": clinical.physionet,
    "coverage": posterior.coverage,
    "bayes-scaling": posterior.scaling,
    "bayes-top-n": posterior.top_n,
    "auto-lone-ids": posterior.lone_ids,
    "budget": posterior.budget,
    "peers-coat": peers.on_coat,
    "peers-100k": peers.on_movielens_100k,
    "peers-1m": peers.on_movielens_1m,
    "peers-kuairec": peers.on_kuairec_clicks,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(BENCHMARKS))
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    options = parser.parse_args()
    for name in set(options.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {name!r}")

    device = resolve_device(options.device)
    print(f"{platform.machine()}, {torch.get_num_threads()} threads, device {device}\n")
    print("| Work | Result | Detail |\n|---|---|---|")
    for name in options.names or BENCHMARKS:
        for row in BENCHMARKS[name](device):
            print("|", " | ".join(row), "|", flush=True)
