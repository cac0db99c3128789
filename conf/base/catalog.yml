# These patterns serve every experiment, so a new one needs no entry.

workspace:
  type: unskew.pipelines.datasets.FolderDataset
  filepath: .

raw_folder:
  type: unskew.pipelines.datasets.FolderDataset
  filepath: data/01_raw

"{experiment}.observations":
  type: unskew.pipelines.datasets.ObservationsDataset
  filepath: data/03_primary/{experiment}

"{experiment}.profiles":
  type: unskew.pipelines.datasets.WholeFileDataset
  filepath: data/04_feature/{experiment}/profiles.json
  dataset: {type: json.JSONDataset}

"{experiment}.splits":
  type: unskew.pipelines.datasets.SplitsDataset
  filepath: data/05_model_input/{experiment}

"{experiment}.models":
  type: unskew.pipelines.datasets.ModelsDataset
  filepath: data/06_models/{experiment}

# Not a DVC output, which would be deleted before each run.
"{experiment}.journal":
  type: unskew.pipelines.datasets.FolderDataset
  filepath: data/tuning/{experiment}.journal

"{experiment}.predictions":
  type: unskew.pipelines.datasets.WholeFileDataset
  filepath: data/07_model_output/{experiment}/predictions.parquet
  dataset: {type: pandas.ParquetDataset}

"{experiment}.metrics":
  type: unskew.pipelines.datasets.WholeFileDataset
  filepath: data/08_reporting/{experiment}/metrics.json
  dataset: {type: json.JSONDataset}

"{experiment}.table":
  type: unskew.pipelines.datasets.WholeFileDataset
  filepath: data/08_reporting/{experiment}/metrics.csv
  dataset: {type: text.TextDataset}

"{experiment}.latex":
  type: unskew.pipelines.datasets.WholeFileDataset
  filepath: data/08_reporting/{experiment}/metrics.tex
  dataset: {type: text.TextDataset}

"{experiment}.verdict":
  type: unskew.pipelines.datasets.WholeFileDataset
  filepath: data/08_reporting/{experiment}/verdict.json
  dataset: {type: json.JSONDataset}

"{experiment}.evidence":
  type: unskew.pipelines.datasets.WholeFileDataset
  filepath: data/08_reporting/{experiment}/evidence.json
  dataset: {type: json.JSONDataset}

"{experiment}.sweep":
  type: unskew.pipelines.datasets.WholeFileDataset
  filepath: data/08_reporting/{experiment}/sweep.json
  dataset: {type: json.JSONDataset}

"{experiment}.report":
  type: unskew.pipelines.datasets.WholeFileDataset
  filepath: data/08_reporting/{experiment}/report.html
  dataset:
    type: text.TextDataset
    fs_args:
      open_args_load: {mode: r, encoding: utf-8}
      open_args_save: {mode: w, encoding: utf-8}
