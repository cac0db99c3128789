# For Kedro inside someone else's program, whose handlers stay as they are.
version: 1
incremental: true
loggers:
  mlflow.store: {level: WARNING}
  # These two would repeat the error that ends the run.
  kedro.pipeline.node: {level: CRITICAL}
  kedro.runner: {level: ERROR}
