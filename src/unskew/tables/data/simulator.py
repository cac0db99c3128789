"""Simulate a wide table of positive scores, mostly missing, on which sparsity bias is strong."""

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import expit

from unskew.config import Config


class TableSimulation(Config):
    """The settings of a simulated table."""

    rows: int = Field(4000, ge=10, le=1_000_000)
    columns: int = Field(200, ge=4, le=10_000)
    least_observed: float = Field(0.15, gt=0, le=1)
    most_observed: float = Field(0.9, gt=0, le=1)
    informative: float = 0
    """How strongly a row's share of observed values follows its risk. 0 is not at all."""
    random: int = Field(0, ge=0)
    """How many of the rows are a random sample. Of the others, only volunteers stay."""
    selection: float = 1.5
    """With `random`: how much the outcome raises the log odds of volunteering."""
    seed: int = Field(0, ge=0)


def simulate_table(settings: TableSimulation) -> pd.DataFrame:
    """Simulate a table whose columns all measure one latent risk, which decides the outcome."""
    rng = np.random.default_rng(settings.seed)
    shape = (settings.rows, settings.columns)
    risk = rng.normal(size=settings.rows)
    loadings = rng.uniform(0.1, 0.6, settings.columns)
    values = 1 + 4 * expit(risk[:, None] * loadings + rng.normal(size=shape))

    # Unless it is informative, a row's observed share is log-uniform between the two bounds.
    quantile = expit(rng.logistic(size=settings.rows) + settings.informative * risk)
    ratio = settings.most_observed / settings.least_observed
    observed_share = settings.least_observed * ratio**quantile
    values[rng.random(shape) > observed_share[:, None]] = np.nan

    table = pd.DataFrame(values, columns=[f"x{index + 1}" for index in range(settings.columns)])
    outcome = rng.random(settings.rows) < expit(2 * risk - 1)
    table = table.assign(outcome=outcome.astype(int)).rename_axis("id").reset_index()
    if not settings.random:
        return table

    is_random = np.arange(settings.rows) < settings.random
    log_odds = settings.selection * (outcome - 0.5) + 0.5 * risk
    volunteers = rng.random(settings.rows) < expit(log_odds)
    return table.assign(random=is_random.astype(int))[is_random | volunteers]
