"""What weights and the residual losses gain for a plain two-tower network."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import TypeAlias

import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

import unskew
from benchmarks.measure import Heading, Row
from unskew.io.download import fetch
from unskew.logs.data.interactions import Interactions
from unskew.logs.readers.coat import COAT
from unskew.logs.simulators.confounded import Simulation, simulate
from unskew.nn import Logits, ResDRLoss, ResIPSLoss
from unskew.ops.workspace import find_workspace
from unskew.stats.calibration import platt

_Pairs: TypeAlias = tuple[Tensor, Tensor]
_Objective: TypeAlias = Callable[[], Tensor]

_SPLITS = 3
_STEPS = 100
_DECAYS = 3e-4, 1e-3, 3e-3
_ROLES = {"user": "user", "item": "item", "label": "label"}
_METHODS = "plain", "weights", "weights `--random`", "pooled", "`ResIPSLoss`", "`ResDRLoss`"


class _TwoTowers(nn.Module):
    def __init__(self, shape: tuple[int, int], rank: int) -> None:
        super().__init__()
        self.towers = nn.ModuleList(nn.Embedding(size, rank + 1) for size in shape)
        self.bias = nn.Parameter(torch.zeros(()))
        for weights in self.towers.parameters():
            nn.init.normal_(weights, std=0.01)

    def forward(self, pairs: _Pairs) -> Tensor:
        user, item = (tower(ids) for tower, ids in zip(self.towers, pairs, strict=True))
        return self.bias + user[:, 0] + item[:, 0] + (user[:, 1:] * item[:, 1:]).sum(1)


def _pairs(rows: pd.DataFrame) -> _Pairs:
    return torch.tensor(rows["user"].to_numpy()), torch.tensor(rows["item"].to_numpy())


def _labels(rows: pd.DataFrame) -> Tensor:
    return torch.tensor(rows["label"].to_numpy(np.float32))


def _steps(networks: nn.Module, objective: _Objective, decay: float) -> Iterator[int]:
    """Train on full batches, and pause after every tenth step."""
    optimiser = torch.optim.Adam(networks.parameters(), lr=0.05, weight_decay=decay)
    for step in range(1, _STEPS + 1):
        optimiser.zero_grad()
        objective().backward()
        optimiser.step()
        if step % 10 == 0:
            yield step


class _Trial:
    """A log, and a random sample that is split 20% to train, 20% to validate and 60% to test."""

    def __init__(self, log: pd.DataFrame, random: pd.DataFrame, seed: int) -> None:
        torch.manual_seed(seed)
        random = random.sample(frac=1, random_state=seed)
        fifth = len(random) // 5
        self.log = log
        self.train = random[:fifth]
        self.validation = random[fifth : 2 * fifth]
        self.test = random[2 * fifth :]
        both = pd.concat([log, random])
        self.shape = int(both["user"].max()) + 1, int(both["item"].max()) + 1
        self.density = len(log) / np.prod(self.shape)
        self.weights = {
            "weights": unskew.weights(log, **_ROLES)["weight"],
            "weights `--random`": unskew.weights(log, random=self.train, **_ROLES)["weight"],
        }

        self.propensity = _TwoTowers(self.shape, 0)
        exposure = ResIPSLoss(self.density).exposure
        logged = _pairs(log)

        def objective() -> Tensor:
            return exposure(self.propensity(logged), self.propensity(self._any_pairs()))

        list(_steps(self.propensity, objective, 1e-5))
        self.propensity.requires_grad_(False)

    def figures(self, method: str) -> tuple[float, float, float]:
        """Return the test AUC, log loss and recalibrated log loss of the best on validation."""
        snapshots = []
        for decay in _DECAYS:
            networks = nn.ModuleList(_TwoTowers(self.shape, rank) for rank in (8, 0, 0, 0))
            for _ in _steps(networks, self._objective(method, networks), decay):
                logits = self._logits(networks[0], self.validation)
                auc = roc_auc_score(self.validation["label"], logits)
                snapshots.append((auc, deepcopy(networks[0])))
        _, best = max(snapshots, key=lambda snapshot: snapshot[0])

        held_out = self._logits(best, self.validation), self.validation["label"].to_numpy()
        slope, intercept = platt(*held_out)
        logits = self._logits(best, self.test)
        labels = self.test["label"]
        calibrated = expit(slope * logits + intercept)
        return (
            roc_auc_score(labels, logits),
            log_loss(labels, expit(logits)),
            log_loss(labels, calibrated),
        )

    def _logits(self, network: nn.Module, rows: pd.DataFrame) -> np.ndarray:
        return network(_pairs(rows)).detach().double().numpy()

    def _any_pairs(self) -> _Pairs:
        users, items = (torch.randint(size, (len(self.log) // 2,)) for size in self.shape)
        return users, items

    def _objective(self, method: str, networks: nn.ModuleList) -> _Objective:
        outcome, *nuisances = networks
        rows = self.log
        if method == "pooled":
            rows = pd.concat([self.log, self.train])
        logged = _pairs(rows)
        labels = _labels(rows)
        if not method.endswith("Loss`"):
            weights = torch.ones(len(rows))
            if method in self.weights:
                weights = torch.tensor(self.weights[method].to_numpy(np.float32))
            return lambda: cross_entropy(outcome(logged), labels, weights)

        loss: nn.Module = ResDRLoss(self.density)
        if "IPS" in method:
            loss = ResIPSLoss(self.density)
            nuisances = nuisances[:1]
        random = _pairs(self.train)
        random_labels = _labels(self.train)

        def heads(pairs: _Pairs) -> Logits:
            return Logits(outcome(pairs), self.propensity(pairs), *(n(pairs) for n in nuisances))

        return lambda: loss(
            heads(logged), labels, heads(self._any_pairs()), outcome(random), random_labels
        )


def _frame(rows: Interactions | None, least_positive: float) -> pd.DataFrame:
    assert rows
    frame = rows.to_frame()[list(_ROLES)].astype({"user": str, "item": str}).astype(int)
    return frame.assign(label=1.0 * (frame["label"] >= least_positive))


def two_towers(device: torch.device) -> Iterator[Row]:
    logging.getLogger("unskew").setLevel(logging.ERROR)
    world = Simulation(users=300, items=300, density=0.1, random_rows=10_000, confounding_slope=1)
    coat = COAT.parse(fetch(COAT, find_workspace() / "data" / "01_raw"))
    sources = {"Simulated": (simulate(world), 1), "Coat": (coat, 4)}

    yield Heading("Log", "Trained with", "AUC", "Log loss", "Recalibrated")
    for name, (data, least_positive) in sources.items():
        figures = defaultdict(list)
        for seed in range(_SPLITS):
            log, random = (_frame(rows, least_positive) for rows in (data.log, data.random))
            trial = _Trial(log, random, seed)
            for method in _METHODS:
                figures[method].append(trial.figures(method))
        for method, splits in figures.items():
            yield name, method, *(f"{figure:.3f}" for figure in np.mean(splits, axis=0))
