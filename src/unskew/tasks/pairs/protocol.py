"""How an experiment's figures were made, in the words that stand beside them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from unskew.data.observations import Kind
from unskew.data.splits import HELD_OUT_NEGATIVES, Split
from unskew.models.method import Arm

if TYPE_CHECKING:
    from unskew.tasks.experiment import Experiment

_WITHOUT_POSITIVES = {
    "skip": "are left out of NDCG and recall",
    "zero": "score 0 in NDCG and recall",
    "one": "score 1 in NDCG and 0 in recall",
}


@dataclass(frozen=True)
class Protocol:
    """The counts are those of the first split's test rows."""

    name: str
    kind: Kind
    inputs: list[str]
    tested_on: str
    threshold: str
    positive_rate: float
    candidates: str
    ties: str
    without_positives: str
    users: int
    users_without_positives: int

    @classmethod
    def of(cls, experiment: "Experiment", split: Split) -> Self:
        test, kind = split.test, split.training.context.kind
        _, user = np.unique(test.users.codes, return_inverse=True)
        positives = np.bincount(user, test.targets)
        candidates = "each user's own test items"
        if kind is Kind.POSITIVES and split.tested_on == "log":
            candidates += f", with {HELD_OUT_NEGATIVES} sampled negatives for each positive"
        return cls(
            name=experiment.split.protocol,
            kind=kind,
            inputs=_inputs(experiment, split),
            tested_on=split.tested_on,
            threshold=str(test.positive),
            positive_rate=float(test.targets.mean()),
            candidates=candidates,
            ties="share their ranks equally",
            without_positives=experiment.ranking_convention,
            users=len(positives),
            users_without_positives=int(np.sum(positives == 0)),
        )

    @property
    def sentence(self) -> str:
        return (
            f"Protocol {self.name}, on {'random' if self.tested_on == 'random' else 'logged'} "
            f"rows. Inputs: {', '.join(self.inputs)}. "
            f"Positive means {self.threshold} ({self.positive_rate:.1%} of test rows). "
            f"AUC is over all rows; the other ranking metrics rank {self.candidates}. Ties "
            f"{self.ties}. Users without a positive ({self.users_without_positives:,} of "
            f"{self.users:,}) {_WITHOUT_POSITIVES[self.without_positives]}."
        )


def _reads_grades(arm: Arm) -> bool:
    likelihood = getattr(arm.settings, "likelihood", "binary")
    return (
        arm.method.name == "auto"
        or likelihood != "binary"
        or bool(getattr(arm.settings, "softness", 0))
    )


def _inputs(experiment: "Experiment", split: Split) -> list[str]:
    context = split.training.context
    soft = [arm.label for arm in experiment.arms if _reads_grades(arm)]
    for_whom = "" if len(soft) == len(experiment.methods) else f" for {' and '.join(soft)}"
    given = {
        "ids": True,
        "binary labels": True,
        f"graded labels{for_whom}": soft and context.kind is Kind.RATINGS,
        "user features": context.user_features,
        "item features": context.item_features,
        "logged propensities": "propensity" in split.training.log.extras,
    }
    return [name for name, present in given.items() if present]
