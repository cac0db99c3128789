"""`unskew.compare`: from a user's data to a verdict and a model."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from unskew.core.model import Model
from unskew.io import Source
from unskew.kinds.readers import files_among
from unskew.kinds.source import read_with_source
from unskew.progress import Progress, silent
from unskew.roles import Roles, with_role_signature
from unskew.stats.estimate import Table
from unskew.stats.verdict import Verdict

if TYPE_CHECKING:
    from unskew.pipelines.evaluate import Results


class Compared:
    """The result of `unskew.compare`. It prints as the command does, and renders in a notebook.

    Attributes:
        table: A row for each method. Each metric has a column, and two more, such as `auc_low`
            and `auc_high`, for its 95% interval.
        verdict: Its `outcome` is "gain", "no gain" or "cannot tell", and its `sentence` says why.
        model: The verdict's choice, refitted on all rows.
        report: The report, as one HTML page.
        failed: Why each method that is not in the table could not be trained.
    """

    def __init__(self, results: "Results", model: Model) -> None:
        self.table = _metrics_frame(results.comparison.metrics)
        self.verdict: Verdict = results.comparison.verdict
        self.model = model
        self.report = results.page
        self.failed = {failure.label: failure.reason for failure in results.trained.failures}
        self._results = results

    def __repr__(self) -> str:
        return str(self._results)

    def _repr_html_(self) -> str:
        comparison = self._results.comparison
        diagnostics = self._results.diagnostics

        cells = pd.DataFrame(list(comparison.metrics.values()), self.table.index)
        if diagnostics.audits:
            cells["drift"] = {label: audit.drift for label, audit in diagnostics.audits.items()}
        sentences = [
            f"<code>.model</code> is {escape(comparison.chosen)}, refitted on all rows.",
            *map(escape, [*diagnostics.warnings, *diagnostics.sentences]),
        ]
        opening = [*self._results.answer.problems, *self._results.answer.choice]
        return (
            "".join(f"<p>{escape(paragraph)}</p>" for paragraph in opening)
            + f"<p><strong>{escape(self.verdict.sentence)}</strong></p>"
            + cells.map(str, na_action="ignore").to_html(na_rep="-", index_names=False)
            + "".join(f"<p>{sentence}</p>" for sentence in sentences)
            + "<details><summary>The whole report</summary>"
            f'<iframe sandbox srcdoc="{escape(self.report)}" '
            'style="width: 100%; height: 80vh; border: 0"></iframe></details>'
        )


def _metrics_frame(metrics: Table) -> pd.DataFrame:
    """Lay out a row for each method, and columns such as `auc`, `auc_low` and `auc_high`."""
    rows = []
    for estimates in metrics.values():
        row = {}
        for name, estimate in estimates.items():
            row[name] = estimate.value
            row[f"{name}_low"] = estimate.low
            row[f"{name}_high"] = estimate.high
        rows.append(row)
    return pd.DataFrame(rows, pd.Index(list(metrics), name="method"))


@with_role_signature
def compare(
    data: Source,
    *,
    methods: str | Sequence[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    split: str | None = None,
    test_from: Any = None,
    seeds: int | Sequence[int] | None = None,
    metric: str | None = None,
    settings: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    device: str = "auto",
    progress: Progress = silent,
    **roles: Unpack[Roles],
) -> Compared:
    """Compare methods on held-out rows, and refit the one that the verdict chooses on all rows.

    Args:
        data: A path, a pandas, Polars or Arrow table, or an array.
        methods: Their names. By default, those that suit the data. One that fails is left out.
        out: A folder for the report, the model and a Kedro project that repeats the comparison.
            Without it, nothing is kept on disk.
        split: `random`, `time`, `last`, `group` or, for counts, `thinning` or `entries`.
        test_from: For a log that is split by time: the date or time of its first test row.
        seeds: How many splits, or their seeds. By default 3, or 1 if the data is large.
        metric: What the verdict is about, such as `ndcg_5`.
        settings: Those that you fix, for every method that has them.
        jobs: Train in this many local processes.
        cluster: Or train on the Dask scheduler at this address.
        device: `auto`, `cpu` or `cuda`.
        progress: Called with what is being done, how much is done, and the total.
        **roles: What the columns are, as for `fit`.

    Returns:
        The `table` of metrics, the `verdict`, the `model` and the `report`.

    Examples:
        >>> result = unskew.compare(log, user="user", item="item", label="stars", methods="offsets")
        >>> result.table.index.tolist(), result.model.method
        (['offsets'], 'offsets')
    """
    # A comparison runs as a Kedro pipeline. These imports load Kedro, MLflow and torch.
    from unskew.experiments.plan import plan
    from unskew.pipelines import standalone
    from unskew.pipelines.progress import report_progress_to

    with ExitStack() as stack:
        if out is None:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        else:
            folder = Path(out)
        standalone.check_folder(folder, [data, *files_among(roles)])

        # Only this list refers to the data set, so the run can free it once it is split.
        source, *datasets = read_with_source(data, roles)
        experiment = plan(
            standalone.NAME,
            source,
            datasets[0],
            methods=methods,
            split=split,
            test_from=test_from,
            settings=settings,
            seeds=seeds,
            metric=metric,
            jobs=jobs,
            cluster=cluster,
            device=device,
        )

        stack.enter_context(report_progress_to(progress))
        results, model = standalone.run_in_folder(
            folder, experiment, datasets, kept=out is not None
        )
        return Compared(results, model)
