"""`unskew weights` for a table: raked to a population, and tilted by any random sample's labels."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from unskew.core.reader import WeightRequest
from unskew.errors import ConfigError, DataError
from unskew.io import Source
from unskew.io.columns import as_written
from unskew.io.weight_column import with_weights
from unskew.progress import silent
from unskew.results.analysis import NONE, ImputationOptions
from unskew.tables.data.study import Study
from unskew.tables.formulas.expressions import Expression
from unskew.tables.imputation import read_study
from unskew.tables.imputation.design import Design
from unskew.tables.imputation.imputer import Imputer
from unskew.tables.population import basis, methods_paragraph
from unskew.tables.population.correction import Draw, Reference, mean_of, rows_of
from unskew.tables.population.samples import Files, PopulationRequest, read_files, read_samples
from unskew.tables.readers.roles import TableRoles
from unskew.tables.regression.analyser import CompletedTables

logger = logging.getLogger(__name__)


def weigh_table(
    source: Source, roles: TableRoles, files_given: PopulationRequest, request: WeightRequest
) -> pd.DataFrame:
    """Return the table's rows, in order and with all their columns, and their weights."""
    has_random = files_given.random is not None or roles.random_flag is not None
    if files_given.population is None and not has_random:
        raise ConfigError(
            "A table's weights need --population FILE, or a random sample. For a log, give --user "
            "and --item."
        )
    if has_random and roles.label is None:
        raise ConfigError("A random sample corrects the weights by its outcome. Give --label.")
    files = read_files(source, roles.model_copy(update={"time": None}), None, files_given)
    if has_random:
        files = replace(files, table=files.table.complete_in("label"))
    variables = read_study.variables_of(files.table, files.roles)
    study = read_study.study_of_table(variables)
    label = []
    if roles.label is not None:
        label = [study.column_index(str(files.table.columns["label"]), "--label")]

    samples = read_samples(files, study, variables.layout, label, [], files_given.options)
    imputation = ImputationOptions(seed=request.seed, time=NONE)
    reference = Reference.complete(samples, files_given.options, imputation, None)
    tables = _completed(study, samples.columns, imputation)
    plan = reference.plan(rows_of(*tables.get(0)), [], request.max_weight)
    if plan.weighting.failure:
        raise DataError(plan.weighting.failure)

    # Each completed table has its own weights, and a trainer can take only their mean.
    n_draws = max(tables.count, reference.count)
    weights = np.zeros(len(study))
    for index in range(n_draws):
        draw = plan.draw(index, rows_of(*tables.get(index % tables.count)))
        if has_random:
            weights += _tilted(draw, _outcomes(study, label[0]))
        else:
            weights += draw.raked.rows.weights
    sentences = [methods_paragraph.describe_weights(draw), *samples.notes]
    if samples.random is not None:
        sentences.append(methods_paragraph.describe_random(draw, samples.random))
        sentences.append(f"The weights give {study.names[label[0]]} its corrected mean.")
    logger.info("%s", " ".join(sentences))

    by_row = pd.Series(weights / weights.mean(), files.table.frame.index)
    if roles.random_flag is not None:
        by_row = pd.concat([by_row, _of_flagged_rows(files, draw)]).sort_index()
    return _weighted_rows(source, roles, by_row)


def _completed(study: Study, columns: list[int], options: ImputationOptions) -> CompletedTables:
    if not study.gaps[columns].any():
        return CompletedTables.given([study])
    imputer = Imputer.for_all_columns(Design(study), options).narrowed_to(columns)
    return CompletedTables.of(imputer.impute([], silent))


def _outcomes(study: Study, label: int) -> list[Expression]:
    """Return the label as a number, or a dummy variable for each of its classes but one."""
    if basis.is_categorical(study, label, []):
        return basis.levels_of(study, label, study.support[label][1:])
    return [basis.standardised(basis.column_of(study, label), study.values[label])]


def _tilted(draw: Draw, outcomes: list[Expression]) -> np.ndarray:
    """Rake to the corrected mean of each outcome too."""
    means = []
    for outcome in outcomes:
        (estimates,) = draw.estimate([mean_of(outcome)])
        assert estimates.corrected is not None
        means.append((outcome, float(estimates.corrected.values[0])))
    return draw.plan.weighting.rake(draw.table, draw.population, means).rows.weights


def _of_flagged_rows(files: Files, draw: Draw) -> pd.Series:
    """Random rows stand for the population as they are. A follow-up does not, and gets 0."""
    assert files.random is not None
    assert draw.random is not None
    weights = draw.random.weights * len(draw.random.weights)
    if draw.plan.response_rate is not None:
        logger.info("The follow-up has corrected the other rows' weights, and its own are 0.")
        weights = np.zeros(len(weights))
    return pd.Series(weights, files.random.table.frame.index)


def _weighted_rows(source: Source, roles: TableRoles, weights: pd.Series) -> pd.DataFrame:
    """The new weights include the user's own, and take their place if those have that name."""
    table = read_study.read_file(source, roles, optional=["weight", "group"])
    rows = as_written(source, table, weights.index)
    given = table.columns.get("weight")
    if str(given).casefold() == "weight":
        rows = rows.drop(columns=[name for name in rows if str(name).casefold() == "weight"])
    return with_weights(rows, weights.to_numpy(), table.origin)
