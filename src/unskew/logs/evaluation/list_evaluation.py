"""Where a split's held-out rows stand in a model's lists, and whom those lists serve."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.core.comparison import Comparison
from unskew.core.design import Design
from unskew.core.diagnostics import Run
from unskew.io.ids import as_ids
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Feedback
from unskew.logs.data.splits import LogSplit, LogTraining
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.diagnostics.comparison import ExposureDiagnostics
from unskew.logs.fit.topn import REHEARSED_PLACES, REHEARSED_SCORES
from unskew.logs.methods.topn import metrics
from unskew.logs.methods.topn.blend import SHORTLIST
from unskew.logs.model import Recommender
from unskew.logs.plan import Question
from unskew.logs.scorers.base import FromHistories
from unskew.logs.serving.lists import positions
from unskew.stats.bootstrap import resample
from unskew.stats.estimate import Table, intervals
from unskew.stats.metrics import Metric
from unskew.stats.scored import Scored

_DETAILS = "place", "pair", "band", "rarity", "reach"
_VALIDATION_SCORES = "validation_scores"
_MANY_NEW = 0.25


def cutoffs(design: Design) -> list[int]:
    given = design.cutoffs if "cutoffs" in design.model_fields_set else ()
    return sorted({*metrics.CUTOFFS, *given})


def applies(split: LogSplit) -> bool:
    """Random rows say nothing of what users pick, and a request's best items are not a user's."""
    return split.tested_on == "log" and not Question.of(split).per_request


def validation_results(model: Recommender, training: LogTraining) -> dict[str, np.ndarray]:
    """Extras for a model's refit: its validation scores and places, from before it learnt them."""
    rows = training.validation
    scores = model._scorer(model._users.encode(rows.users), model._items.encode(rows.items))
    places = np.full(len(rows), np.inf)
    positive = rows.targets > 0
    if positive.any():
        listed = _listed(model, rows[positive].to_frame(), training.log, SHORTLIST)
        places[positive] = listed["place"]
    return {_VALIDATION_SCORES: scores, REHEARSED_PLACES: places}


def honest_scores(
    scores: np.ndarray, model: Recommender, split: LogSplit, held_out: pd.DataFrame
) -> np.ndarray:
    """The scores, with those of validation rows from before the model learnt them."""
    name = REHEARSED_SCORES if isinstance(model._scorer, FromHistories) else _VALIDATION_SCORES
    earlier = _before_refit(model, split, name)
    if earlier is not None:
        scores[(held_out["part"] == "validation").to_numpy()] = earlier
    return scores


def details(
    model: Recommender, split: LogSplit, held_out: pd.DataFrame, design: Design
) -> dict[str, np.ndarray]:
    """A list leaves out what its user logged before the part that it is judged on."""
    training = split.training
    found = {name: np.zeros(len(held_out)) for name in _DETAILS}
    found["place"] += np.inf
    keys = held_out["key"].to_numpy()
    positive = (held_out["target"] > 0).to_numpy()
    validation_places = _before_refit(model, split, REHEARSED_PLACES)
    earlier_rows = {"validation": training.log, "test": training.with_validation_rows().log}
    for part, known in earlier_rows.items():
        in_part = (held_out["part"] == part).to_numpy()
        is_repeat = np.isin(keys[in_part], known.pair_keys())
        found["pair"][in_part] = np.where(is_repeat, metrics.REPEAT, pd.factorize(keys[in_part])[0])
        wanted = in_part & positive
        if not wanted.any():
            continue
        if part == "validation" and validation_places is not None:
            found["place"][in_part] = validation_places
            continue
        for name, values in _listed(model, held_out[wanted], known, max(cutoffs(design))).items():
            found[name][wanted] = values
    return found


def _before_refit(model: Recommender, split: LogSplit, name: str) -> np.ndarray | None:
    """An extra of a model that went on to train on this split's validation rows."""
    if model._record.data_digest != split.training.digest:
        return None
    return model._extras.get(name)


def _listed(
    model: Recommender, rows: pd.DataFrame, known: Interactions, k: int
) -> dict[str, np.ndarray]:
    order, users, catalogue = model._order, as_ids(rows["user"]), Vocabulary.of(known.items)
    present = Vocabulary.of(users)
    pairs = present.encode(known.users), order.items.encode(known.items)
    kept = (pairs[0] != UNKNOWN) & (pairs[1] != UNKNOWN)
    entries = np.ones(kept.sum(), np.bool_), (pairs[0][kept], pairs[1][kept])
    barred = sparse.coo_array(entries, (len(present), len(order.items))).tocsr()
    theirs = positions(order.users, present.ids.to_numpy())
    best, _ = order.best(theirs, k, None, barred, np.arange(len(theirs)))
    # Items that are known by their features alone follow the logged ones.
    everything = Vocabulary(catalogue.ids.append(order.items.ids.difference(catalogue.ids)))
    popularity = np.bincount(everything.encode(known.items), minlength=len(everything))
    lists = np.append(positions(everything, order.items.ids.to_numpy()), UNKNOWN)[best]
    items = everything.encode(as_ids(rows["item"]))
    return metrics.details(lists, present.encode(users), items, popularity, metrics.CUTOFFS[0])


@dataclass(frozen=True)
class ListFindings:
    """Of the first split's test rows."""

    k: int
    by_popularity: Table
    users: int
    new_users: int
    """Those with no training row."""
    met_in_validation: int
    """How many of those have a validation row, which the models end by learning too."""

    @property
    def metrics(self) -> list[Metric]:
        return metrics.breakdown(self.k)

    @property
    def sentence(self) -> str:
        said = f"{self.new_users:,} of the {self.users:,} test users are new."
        if self.met_in_validation:
            said += f" The models know {self.met_in_validation:,} of them by validation rows."
        if self.new_users > _MANY_NEW * self.users:
            said += " A new user's list is not personal. To judge personal lists, use --split last."
        return said


@dataclass(frozen=True)
class ListDiagnostics(ExposureDiagnostics):
    lists: ListFindings | None = None
    question: str = ""
    """Why the lists decide, if they do."""

    @property
    def sentences(self) -> list[str]:
        ours = "Catalogue metrics rank every item that the user has no earlier row for."
        return [*super().sentences, f"{ours} {self.question}".strip()]

    def json(self, comparison: Comparison) -> dict[str, Any]:
        found = super().json(comparison)
        if self.lists:
            found["lists"]["by_popularity"] = intervals(self.lists.by_popularity)
        return found


def with_lists(found: ExposureDiagnostics, run: Run[LogSplit, Recommender]) -> ListDiagnostics:
    rows, k = run.held_out, metrics.CUTOFFS[0]
    everyone = Vocabulary.of(run.split.test.users).ids
    new = everyone.difference(Vocabulary.of(run.split.training.log.users).ids)
    question = Question.of(run.split)
    met = new[:0]
    if question.judged_by_lists:
        met = new.intersection(Vocabulary.of(run.split.training.validation.users).ids)
    rows = rows[(rows["part"] == "test") & (rows["target"] > 0)]
    users, distinct = pd.factorize(rows["unit"])
    table: Table = {}
    for label in run.models if len(rows) else ():
        columns = {name: rows[f"{name}.{label}"].to_numpy() for name in _DETAILS}
        scored = Scored(users, len(distinct), np.ones(len(rows)), np.ones(len(rows)), None, columns)
        draws = resample(len(distinct))
        figures = {metric.name: metric.measure(scored, draws) for metric in metrics.breakdown(k)}
        table[label] = {name: f.estimate() for name, f in figures.items() if np.isfinite(f.value)}
    lists = ListFindings(k, table, len(everyone), len(new), len(met))
    own = {field.name: getattr(found, field.name) for field in fields(found)}
    own["warnings"] = [*found.warnings, *[lists.sentence] * (lists.new_users > 0)]
    return ListDiagnostics(**own, lists=lists, question=_in_words(question, run.design))


def _in_words(question: Question, design: Design) -> str:
    if not question.judged_by_lists:
        return ""
    sentence = "Every method ends by learning the validation rows too."
    if question.kind is not Feedback.POSITIVES and design.metric is None:
        sentence += (
            " The lists decide, since they are what `recommend` serves. To judge the scores as "
            "probabilities, give --goal liked."
        )
    return sentence
