version: 1
disable_existing_loggers: false
formatters:
  plain:
    format: "%(message)s"
handlers:
  stderr:
    class: logging.StreamHandler
    formatter: plain
    stream: ext://sys.stderr
loggers:
  unskew: {level: INFO}
  kedro: {level: WARNING}  # INFO shows every node and file
  mlflow.store: {level: WARNING}
  distributed: {propagate: false}  # leaves its warnings only
  # These two would repeat the error that ends the run.
  kedro.pipeline.node: {level: CRITICAL}
  kedro.runner: {level: ERROR}
root:
  handlers: [stderr]
