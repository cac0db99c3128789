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
  type: json.JSONDataset
  filepath: data/04_feature/{experiment}/profiles.json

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
  type: pandas.ParquetDataset
  filepath: data/07_model_output/{experiment}/predictions.parquet

"{experiment}.metrics":
  type: json.JSONDataset
  filepath: data/08_reporting/{experiment}/metrics.json

"{experiment}.table":
  type: text.TextDataset
  filepath: data/08_reporting/{experiment}/metrics.csv

"{experiment}.latex":
  type: text.TextDataset
  filepath: data/08_reporting/{experiment}/metrics.tex

"{experiment}.verdict":
  type: json.JSONDataset
  filepath: data/08_reporting/{experiment}/verdict.json

"{experiment}.evidence":
  type: json.JSONDataset
  filepath: data/08_reporting/{experiment}/evidence.json

"{experiment}.sweep":
  type: json.JSONDataset
  filepath: data/08_reporting/{experiment}/sweep.json

"{experiment}.report":
  type: text.TextDataset
  filepath: data/08_reporting/{experiment}/report.html
  fs_args:
    open_args_load: {mode: r, encoding: utf-8}
    open_args_save: {mode: w, encoding: utf-8}
