"""Describe the evaluation protocol that a comparison's figures follow."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unskew.core.design import Design
from unskew.logs.data.interactions import GIVEN
from unskew.logs.data.observations import Feedback
from unskew.logs.data.splits import HELD_OUT_NEGATIVES, LogSplit
from unskew.logs.methods.correction.corrected import CORRECTED
from unskew.logs.methods.learner import LogCandidate

_WITHOUT_POSITIVES = {
    "skip": "are left out of NDCG and recall",
    "zero": "score 0 in NDCG and recall",
    "one": "score 1 in NDCG and 0 in recall",
}


@dataclass(frozen=True)
class EvaluationProtocol:
    """The inputs, candidates and conventions of an evaluation. Counts are of the first split."""

    name: str
    kind: Feedback
    inputs: list[str]
    tested_on: str
    threshold: str
    positive_rate: float
    candidates: str
    ties: str
    without_positives: str
    users: int
    users_without_positives: int
    anonymous: bool = False
    """Whether the log names no users, so that nothing is ranked for one."""

    @classmethod
    def of(cls, design: Design, split: LogSplit) -> Self:
        test = split.test
        kind = split.training.context.kind
        _, user = np.unique(test.users.codes, return_inverse=True)
        positives = np.bincount(user, test.targets)
        candidates = "each user's own test items"
        if kind is Feedback.POSITIVES and split.tested_on == "log":
            candidates += f", with {HELD_OUT_NEGATIVES} sampled negatives for each positive"
        return cls(
            name=design.split.protocol,
            kind=kind,
            inputs=_inputs(design, split),
            tested_on=split.tested_on,
            threshold=str(test.positive).removeprefix("=="),
            positive_rate=float(test.targets.mean()),
            candidates=candidates,
            ties="share their ranks equally",
            without_positives=design.ranking_convention,
            users=len(positives),
            users_without_positives=int(np.sum(positives == 0)),
            anonymous=split.training.context.anonymous,
        )

    @property
    def sentence(self) -> str:
        if self.tested_on != "random":
            tested = "on logged rows"
        elif self.name == "B":
            tested = "on the whole random sample"
        else:
            tested = "on a part of the random sample that no method saw"
        rows = (
            f"Tested {tested}. Inputs: {', '.join(self.inputs)}. "
            f"Positive means {self.threshold} ({self.positive_rate:.1%} of test rows)."
        )
        if self.anonymous:
            return rows
        ranking = (
            f"AUC is over all rows; the other ranking metrics rank {self.candidates}. Ties "
            f"{self.ties}. Users without a positive ({self.users_without_positives:,} of "
            f"{self.users:,}) {_WITHOUT_POSITIVES[self.without_positives]}."
        )
        return f"{rows} {ranking}"


def _reads_grades(candidate: LogCandidate) -> bool:
    likelihood = getattr(candidate.settings, "likelihood", "binary")
    return (
        candidate.method.name == "auto"
        or candidate.method is CORRECTED
        or likelihood != "binary"
        or bool(getattr(candidate.settings, "softness", 0))
    )


def _inputs(design: Design, split: LogSplit) -> list[str]:
    """Name the kinds of information that the methods were given."""
    context = split.training.context
    graded_methods = [
        candidate.label for candidate in design.candidates if _reads_grades(candidate)
    ]
    graded_labels = "graded labels"
    if len(graded_methods) != len(design.methods):
        graded_labels += f" for {' and '.join(graded_methods)}"
    inputs = {
        "ids": True,
        "binary labels": True,
        graded_labels: graded_methods and context.kind is Feedback.RATINGS,
        "user features": context.user_features,
        "item features": context.item_features,
        "logged propensities": "propensity" in split.training.log.extras,
        "your model's scores": GIVEN in split.test.extras,
        "position": "position" in split.training.log.extras,
        "context": context.levels,
    }
    return [name for name, present in inputs.items() if present]
