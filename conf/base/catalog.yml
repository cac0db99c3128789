# These patterns serve every experiment, so a new one needs no entry. To move or version one
# experiment's dataset, copy its pattern under the full name, such as `mine.report`.
#
# Raw files have entries too, which are made from the experiment's source: `mine.raw_log` for
# `source.files.log`, and so on, or `mine.raw` for a published or simulated folder. An entry of
# that name here wins. For a user's own file it may be of any type that loads a table.

raw_folder:
  type: unskew.pipelines.datasets.FolderDataset
  filepath: data/01_raw

"{experiment}.observations":
  type: unskew.pipelines.datasets.ObservationsDataset
  filepath: data/03_primary/{experiment}
  metadata: {kedro-viz: {layer: primary}}

"{experiment}.splits":
  type: unskew.pipelines.datasets.SplitsDataset
  filepath: data/05_model_input/{experiment}
  metadata: {kedro-viz: {layer: model_input}}

"{experiment}.profiles":
  type: json.JSONDataset
  filepath: data/04_feature/{experiment}/profiles.json
  metadata: {kedro-viz: {layer: model_input}}

# Optuna appends to it, so it stays on a disk. DVC would delete an output before each run.
"{experiment}.journal":
  type: unskew.pipelines.datasets.FolderDataset
  filepath: data/tuning/{experiment}.journal

"{experiment}.{method}_models":
  type: unskew.pipelines.datasets.MethodDataset
  filepath: data/06_models/{experiment}/{method}
  metadata: {kedro-viz: {layer: models}}

"{experiment}.predictions":
  type: pandas.ParquetDataset
  filepath: data/07_model_output/{experiment}/predictions.parquet
  metadata: {kedro-viz: {layer: model_output}}

"{experiment}.metrics":
  type: json.JSONDataset
  filepath: data/08_reporting/{experiment}/metrics.json
  metadata: {kedro-viz: {layer: reporting}}

"{experiment}.table":
  type: text.TextDataset
  filepath: data/08_reporting/{experiment}/metrics.csv
  metadata: {kedro-viz: {layer: reporting}}

"{experiment}.latex":
  type: text.TextDataset
  filepath: data/08_reporting/{experiment}/metrics.tex
  metadata: {kedro-viz: {layer: reporting}}

"{experiment}.verdict":
  type: json.JSONDataset
  filepath: data/08_reporting/{experiment}/verdict.json
  metadata: {kedro-viz: {layer: reporting}}

"{experiment}.evidence":
  type: json.JSONDataset
  filepath: data/08_reporting/{experiment}/evidence.json
  metadata: {kedro-viz: {layer: reporting}}

"{experiment}.sweep":
  type: json.JSONDataset
  filepath: data/08_reporting/{experiment}/sweep.json
  metadata: {kedro-viz: {layer: reporting}}

"{experiment}.report":
  type: text.TextDataset
  filepath: data/08_reporting/{experiment}/report.html
  metadata: {kedro-viz: {layer: reporting}}

# With `refit: true`: the verdict's choice, fitted on all rows.
"{experiment}.model":
  type: unskew.pipelines.datasets.ModelDataset
  filepath: data/06_models/{experiment}/chosen.model
  metadata: {kedro-viz: {layer: serving}}
