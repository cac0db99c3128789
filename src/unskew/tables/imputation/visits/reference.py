"""Jump to reference (Carpenter, Roger and Kenward, 2013).

Up to dropout a person's mean is their own arm's, and afterwards the reference arm's. With one
covariance for all arms, the later visits given the earlier ones then have the mean

    mu_reference + S_21 S_11^-1 (y_1 - mu_own,1)

which is that under missing at random, plus mu_reference - mu_own. So each finished chain adds that
difference, under means drawn given its own completed table.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from unskew.errors import ConfigError, DataError
from unskew.tables.data.study import Study
from unskew.tables.formulas.expressions import Expression, constant, design_matrix, variable
from unskew.tables.formulas.factors import Scale
from unskew.tables.formulas.formula import Formula
from unskew.tables.imputation.chains.chain import Chain
from unskew.tables.imputation.visits.schedule import Schedule
from unskew.tables.imputation.visits.wide import WideStudy

_MAX_ARMS = 12


@dataclass(frozen=True, kw_only=True)
class Reference:
    """The arm that the others jump to."""

    column: int
    arm: float
    jumping: list[int]
    """The repeated columns that jump: the outcome or, with no formula, all numbers."""

    @classmethod
    def parse(
        cls,
        rule: str,
        study: Study,
        schedule: Schedule | None,
        scales: dict[int, Scale],
        formula: Formula | None,
    ) -> Self:
        """Read a rule such as `arm=placebo`."""
        name, equals, value = rule.partition("=")
        if not equals:
            raise ConfigError(f"Cannot use --reference {rule!r}. Write it like arm=placebo.")
        if schedule is None:
            raise ConfigError("--reference needs a row for each visit. Give --group and --time.")
        column = study.column_index(name, "--reference")
        arm = study.code(column, value, "--reference")
        is_arm = 1 < len(study.support[column]) <= _MAX_ARMS and column in scales
        if not is_arm or column in schedule.repeated or study.gaps[column].any():
            raise DataError(f"--reference: {name!r} must give each person one of a few arms.")

        jumping = [at for at in schedule.repeated if at in scales and study.gaps[at].any()]
        if formula is not None:
            jumping = [at for at in jumping if at in formula.outcome_variables]
        numbers = [at for at in jumping if scales[at] in ("linear", "log")]
        numbers = [at for at in numbers if at not in study.limits]
        if (formula is not None and formula.family != "linear") or (jumping and not numbers):
            raise ConfigError(
                "--reference is for a numeric outcome in a linear model, with no limit of "
                "detection. For another, state what follows dropout with --shift or --tipping."
            )
        return cls(column=column, arm=arm, jumping=sorted(numbers))

    def jump(self, wide: WideStudy, chain: Chain) -> None:
        """Move a finished chain's values after dropout, on top of any shift."""
        arm = wide.positions[0][self.column]
        as_reference = chain.values.copy()
        as_reference[arm] = self.arm
        random = np.random.default_rng((*chain.seed, 0))
        for target in chain.model.targets:
            source, visit = wide.occasions[target.column]
            if source not in self.jumping or visit is None:
                continue
            terms = self._terms(wide, visit)
            x = np.nan_to_num(design_matrix(terms, chain.values))
            change = np.nan_to_num(design_matrix(terms, as_reference)) - x
            y = target.to_model_scale(chain.values[target.column])
            jumps = (change @ _draw_coefficients(x, y, random))[target.missing_rows]

            rows = wide.schedule.rows[target.missing_rows, visit]
            jumps *= wide.schedule.after_dropout(wide.long, source)[rows]
            unshifted = chain.unshifted[target.column]
            if target.scale == "log":
                jumps = unshifted * np.expm1(jumps)
            chain.imputed[target.column] = target.add_delta(unshifted, random, jumps)

    def _terms(self, wide: WideStudy, visit: int) -> list[Expression]:
        """Return the model of a visit's mean: the arm, and the formula's terms from baseline."""
        long = wide.long
        arm = variable(long, self.column)
        terms = [constant(1), *(arm.indicator(level) for level in long.support[self.column])]
        # A covariate that is measured later may itself respond to the arm.
        later = wide.schedule.repeated - {
            at for at, moved in wide.positions[visit].items() if len(wide.study.support[moved]) == 1
        }
        if wide.formula is not None:
            terms += [term for term in wide.formula.columns if not term.variables & later]
        return [term.moved(wide.positions[visit]) for term in terms]


def _draw_coefficients(x: np.ndarray, y: np.ndarray, random: Generator) -> np.ndarray:
    """Draw from the posterior of a linear model whose columns may repeat each other."""
    observed = ~np.isnan(y)
    x = x[observed]
    y = y[observed]
    norms = np.linalg.norm(x, axis=0) + 1e-300
    left, singular, right = np.linalg.svd(x / norms, full_matrices=False)
    rank = np.sum(singular > 1e-9 * singular[0])
    left = left[:, :rank]
    residuals = y - left @ (left.T @ y)
    sigma = np.sqrt(residuals @ residuals / random.chisquare(max(len(y) - rank, 1)))
    drawn = left.T @ y + sigma * random.normal(size=rank)
    return (drawn / singular[:rank]) @ right[:rank] / norms
