"""`unskew.impute` and `unskew.estimate`: fill gaps, and fit regressions that allow for them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias, Unpack

from unskew.api.keywords import checked_report_path, without_unset
from unskew.api.models import load
from unskew.core.model import Model
from unskew.core.reader import ImputeRequest
from unskew.errors import ConfigError
from unskew.files import write_text
from unskew.io import Column, Source
from unskew.kinds import analyses
from unskew.progress import Progress, silent
from unskew.results.analysis import Analysis
from unskew.results.imputed import Imputed
from unskew.results.regression import Regression
from unskew.roles import Roles, with_role_signature

Shifts: TypeAlias = Mapping[str, float] | str | Sequence[str]
Rules: TypeAlias = Mapping[str, Any] | str | Sequence[str]


@with_role_signature
def impute(
    data: Any,
    *,
    method: str = "auto",
    model: Model | str | os.PathLike[str] | None = None,
    draws: int | None = None,
    formula: str | None = None,
    family: str | None = None,
    shift: Shifts | None = None,
    skip: str | Sequence[str] | None = None,
    reference: str | Mapping[str, Any] | None = None,
    bounds: Rules | None = None,
    derive: Rules | None = None,
    iterations: int | None = None,
    report: str | os.PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    guard: bool = True,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
    **roles: Unpack[Roles],
) -> Imputed:
    """Fill a table's gaps or, with `counts=True`, denoise a count matrix.

    Args:
        data: A path, a table in memory, a matrix or an AnnData.
        method: Such as `mice` for a table, or `autoimpute-sn` for counts.
        model: For counts: a fitted model or its folder, to use in place of fitting one.
        draws: For a table: complete it this many times, by multiple imputation. The tables are
            stacked, under R's columns `.imp` and `.id`.
        formula: With `draws`: the analysis to come, so that the draws keep its interactions.
        family: Its family, as for `estimate`.
        shift: With `draws`: as for `estimate`.
        skip: Questions that some rows were not asked, as for `estimate`.
        reference: With `draws` and `time`: as for `estimate`.
        bounds: With `draws`: as for `estimate`.
        derive: With `draws`: as for `estimate`.
        iterations: With `draws`: the length of each chain. The default is 10.
        report: With `draws`: an HTML file for the traces, and observed against imputed values.
        settings: For counts, those that you fix.
        out: For counts, a file to write a block at a time, so that the result need not fit in
            memory.
        guard: For counts written as text: put an apostrophe before names that a spreadsheet
            would run.
        seed: The same seed gives the same values.
        device: `auto`, `cpu` or `cuda`.
        progress: Called with what is being done, how much is done, and the total.
        **roles: What the columns are. Those that have a role are neither read nor filled, but
            with `draws` the label is both, and `time` names each person's visits.

    Returns:
        The filled values, and what was done.

    Examples:
        >>> filled = unskew.impute(visits, id="visit", label="died", method="mean").values
        >>> int(filled.isna().sum().sum())
        0
        >>> len(unskew.impute(visits, id="visit", draws=5).values) == 5 * len(visits)
        True
    """
    if report is not None and draws is None:
        raise ConfigError("--report shows multiple imputation. Give --draws 20 too.")
    report_path = checked_report_path(report, data)

    table_options = without_unset(
        draws=draws,
        formula=formula,
        family=family,
        shift=shift,
        skip=skip,
        reference=reference,
        bounds=bounds,
        derive=derive,
        iterations=iterations,
    )
    if isinstance(model, str | os.PathLike):
        model = load(model)
    request = ImputeRequest(
        method=method,
        model=model,
        table_options=table_options,
        settings=settings or {},
        out=None if out is None else Path(out),
        guard=guard,
        seed=seed,
        device=device,
        progress=progress,
    )
    imputed = analyses.impute(data, roles, request)

    if report_path:
        from unskew.report.inference_pages import render_draws  # Matplotlib is slow to import

        keywords = {**roles, **table_options, "seed": seed}
        write_text(report_path, render_draws(imputed, data, keywords))
    return imputed


def estimate(
    data: Source,
    *,
    formula: str,
    family: str | None = None,
    draws: int = 20,
    shift: Shifts | None = None,
    tipping: str | Sequence[str] | None = None,
    term: str | None = None,
    selection: str | None = None,
    skip: str | Sequence[str] | None = None,
    time: Column | None = None,
    reference: str | Mapping[str, Any] | None = None,
    bounds: Rules | None = None,
    derive: Rules | None = None,
    effect: str | None = None,
    group: Column | None = None,
    weight: Column | None = None,
    strata: Column | None = None,
    population: Source | None = None,
    random: Source | None = None,
    random_flag: Column | None = None,
    adjust: str | Sequence[Column] | None = None,
    population_is: Literal["frame", "sample"] | None = None,
    random_of: Literal["population", "non-respondents"] | None = None,
    iterations: int = 10,
    report: str | os.PathLike[str] | None = None,
    seed: int = 0,
    progress: Progress = silent,
    id: Column | None = None,
    drop: str | Sequence[Column] | None = None,
    categories: str | Sequence[Column] | None = None,
    missing: str | Sequence[str] | Mapping[str, Any] | None = None,
    decimal: Literal["point", "comma"] | None = None,
    numbers: str | Sequence[Column] | None = None,
    dates: Literal["day-first", "month-first"] | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | int | None = None,
) -> Regression:
    """Fit a regression to a table with gaps, with intervals that allow for them.

    The gaps are imputed several times, and the results are pooled by Rubin's rules.

    Args:
        data: A path, or a pandas, Polars or Arrow table.
        formula: Such as `"y ~ x * C(site) + log(z)"` or `"Surv(days, died) ~ age"`. It may name
            columns and a listed set of transforms, and is never run as code.
        family: `linear`, `logistic`, `poisson` or `cox`. By default, the outcome decides.
        draws: How many times the gaps are imputed.
        shift: By column, how far its missing values lie above what the observed ones suggest.
        tipping: One or two columns whose shift is varied until a conclusion changes.
        term: The term whose conclusion that is.
        selection: For a Heckman model: columns that affect only whether the outcome is observed.
        skip: Questions that some rows were not asked, such as `"smokes=0 if ever_smoked=0"`.
        time: The column that names each person's visits. A visit with no row is a gap.
        reference: Such as `"arm=placebo"`: after dropout, the other arms jump to this one.
        bounds: The possible values, such as `"score=0:100"` or `{"score": (0, 100)}`, or their
            order, such as `"stage=mild<moderate<severe"`.
        derive: Columns that follow from others, such as `"bmi=weight/height^2"`.
        effect: A column whose levels get marginal means and differences, in `effects`.
        group: The column of clusters, such as the patient, for clustered errors.
        weight: The column of survey weights, in whichever of the files have it.
        strata: The column of a survey's strata, likewise.
        population: Rows that stand for the population, and need no outcome: a frame, a reference
            sample, or a table of cells or margins. The estimates are then for that population.
        random: Random cases with the outcome. They test the weighting, and correct it.
        random_flag: A 0/1 column that marks such cases in `data`.
        adjust: The columns to adjust for. By default, all that `data` and `population` share.
        population_is: Whether `population` is exact, or a sample with an error of its own. By
            default its rows decide.
        random_of: Whom the random cases were drawn from. By default their rows decide.
        iterations: The length of each chain of imputations.
        report: An HTML file for the table, the plots and the checks.
        seed: The same seed gives the same result.
        progress: Called with what is being done, how much is done, and the total.
        id: The column of case ids, which is no variable.
        drop: Columns to leave out of the imputation.
        categories: Columns whose numbers are codes.
        missing: Values that stand for a gap, such as `"weight=-1"`.
        decimal: For numbers such as 1,234.
        numbers: Columns whose 99 or −1 is a real value.
        dates: For dates such as 03/04/25.
        encoding: Of text that is not UTF-8.
        separator: Of delimited text, where it is in doubt.
        sheet: A workbook's sheet, by name or position.

    Returns:
        The regression. Its `terms` maps each name to an `Estimate`, and `table` is a frame.
        `covariance` is the pooled one, and `tests` has the joint tests. With a population or a
        random sample, `population` has the mean, the balance and the verdict.

    Examples:
        >>> fit = unskew.estimate(visits, formula="died ~ age + lactate", id="visit", draws=5)
        >>> fit.family, list(fit.terms)
        ('logistic', ['Intercept', 'age', 'lactate'])
    """
    options = without_unset(
        family=family,
        shift=shift,
        tipping=tipping,
        term=term,
        selection=selection,
        formula=formula,
        draws=draws,
        skip=skip,
        reference=reference,
        bounds=bounds,
        derive=derive,
        effect=effect,
        iterations=iterations,
        seed=seed,
        weight=None if weight is None else str(weight),
        strata=None if strata is None else str(strata),
    )
    roles = without_unset(
        id=id,
        group=group,
        time=time,
        random=random,
        random_flag=random_flag,
        drop=drop,
        categories=categories,
        missing=missing,
        decimal=decimal,
        numbers=numbers,
        dates=dates,
        encoding=encoding,
        separator=separator,
        sheet=sheet,
    )
    analysis = Analysis.parse(options, "The analysis")
    about_population = without_unset(
        population=population, adjust=adjust, population_is=population_is, random_of=random_of
    )
    report_path = checked_report_path(report, data, population, random)
    regression = analyses.estimate(data, roles, analysis, about_population, progress)

    if report_path:
        from unskew.report.inference_pages import render_regression  # Matplotlib is slow to import

        non_default = {key: options[key] for key in analysis.model_dump(exclude_defaults=True)}
        keywords = non_default | about_population | roles
        write_text(report_path, render_regression(regression, data, keywords))
    return regression
