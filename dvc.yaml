vars:
  # The experiments that `dvc repro` builds, each with its folder in data/01_raw.
  - enabled:
      demo: demo
      # coat: coat
      # ml100k: ml-100k
  # This finds Kedro even if the virtual environment is not active.
  - kedro: PATH=".venv/bin:$PATH" kedro run

stages:
  ingest:
    foreach: ${enabled}
    do:
      cmd: ${kedro} --pipelines ingest --namespaces ${key}
      deps:
        - conf/base/catalog.yml
        - src/unskew/data
        - src/unskew/readers
        - src/unskew/pipelines
      params:
        - conf/base/experiments/${key}.yml: ["${key}.source", "${key}.task"]
      outs:
        # DVC would otherwise delete the download before every run.
        - data/01_raw/${item}: {persist: true}
        - data/03_primary/${key}

  split:
    foreach: ${enabled}
    do:
      cmd: ${kedro} --pipelines mask_split,sn_normalize --namespaces ${key}
      deps:
        - conf/base/catalog.yml
        - src/unskew/data
        - src/unskew/pipelines
        - data/03_primary/${key}
      params:
        - conf/base/experiments/${key}.yml: ["${key}.split", "${key}.seeds"]
      outs:
        - data/04_feature/${key}
        - data/05_model_input/${key}

  # Training and evaluation share a stage, so that they share an MLflow run.
  compare:
    foreach: ${enabled}
    do:
      cmd: ${kedro} --pipelines train_debias,evaluate --namespaces ${key}
      deps:
        - conf/base/catalog.yml
        - src/unskew
        - data/04_feature/${key}
        - data/05_model_input/${key}
      params:
        - conf/base/experiments/${key}.yml: ["${key}"]
      outs:
        - data/06_models/${key}
        - data/07_model_output/${key}
        - data/08_reporting/${key}/metrics.csv
        - data/08_reporting/${key}/metrics.tex
        - data/08_reporting/${key}/verdict.json
        - data/08_reporting/${key}/evidence.json
        - data/08_reporting/${key}/report.html
      metrics:
        - data/08_reporting/${key}/metrics.json: {cache: false}
