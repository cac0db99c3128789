# Written by `unskew stages`, from the pipelines. To change it, run that again.
stages:
  ingest-demo:
    cmd: PATH=".venv/bin:$PATH" kedro run --pipelines ingest --namespaces demo
    deps:
    - conf/base/catalog.yml
    - conf/local
    - src/unskew
    params:
    - conf/base/experiments/demo.yml:
      - demo.source
      - demo.task
    outs:
    - data/01_raw/demo
    - data/03_primary/demo
    meta:
      unskew: true
      experiment: demo
  split-demo:
    cmd: PATH=".venv/bin:$PATH" kedro run --pipelines mask_split,sn_normalize --namespaces demo
    deps:
    - conf/base/catalog.yml
    - src/unskew
    - data/03_primary/demo
    params:
    - conf/base/experiments/demo.yml:
      - demo.source
      - demo.split
      - demo.seeds
    outs:
    - data/04_feature/demo/profiles.json
    - data/05_model_input/demo
    meta:
      unskew: true
      experiment: demo
  compare-demo:
    cmd: PATH=".venv/bin:$PATH" kedro run --pipelines train_debias,evaluate --namespaces demo
    deps:
    - conf/base/catalog.yml
    - src/unskew
    - data/04_feature/demo/profiles.json
    - data/05_model_input/demo
    params:
    - conf/base/experiments/demo.yml:
      - demo
    outs:
    - data/06_models/demo
    - data/07_model_output/demo/predictions.parquet
    - data/08_reporting/demo/evidence.json
    - data/08_reporting/demo/metrics.csv
    - data/08_reporting/demo/metrics.tex
    - data/08_reporting/demo/report.html
    - data/08_reporting/demo/verdict.json
    metrics:
    - data/08_reporting/demo/metrics.json:
        cache: false
    meta:
      unskew: true
      experiment: demo
