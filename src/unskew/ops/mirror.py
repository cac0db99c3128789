"""Bring MLflow's registry into line with the workspace's. It is safe to repeat."""

from collections.abc import Mapping
from hashlib import sha256

import mlflow
from mlflow.exceptions import MlflowException

from unskew.ops.provenance import provenance, this_process
from unskew.ops.registry import Registry
from unskew.ops.store import Store

_DIGEST = "unskew.digest"


def mirror(registry: Registry, store: Store, metrics: Mapping[str, float] | None = None) -> bool:
    """Whether the alias `champion` now names the champion. `metrics` describe a new one."""
    entry = registry.state().champions[-1]
    folder = registry.path(entry)
    with store.tolerantly():
        name, client = store.model_name(registry.name), store.connect()
        experiment = store.experiment_id(client, registry.name)
        store.end_abandoned_runs(client, experiment)
        identity = sha256((folder / "MLmodel").read_bytes()).hexdigest()
        version = _registered(client, name, identity)
        if version is None:
            # Only a server is sent the files. Any other store points to the workspace's.
            sends_rows = store.served and registry.open(entry)._holds_rows
            if sends_rows and not store.artifacts_may_hold_rows(client, experiment):
                return False
            tags = provenance(store.workspace) | this_process()
            run = client.create_run(experiment, None, tags, f"champion {entry.number}").info
            source, status = folder.as_uri(), "FAILED"
            try:
                for metric, value in (metrics or {}).items():
                    client.log_metric(run.run_id, metric, value)
                if store.served:
                    client.log_artifacts(run.run_id, str(folder), "model")
                    source = f"{run.artifact_uri}/model"
                status = "FINISHED"
            finally:
                client.set_terminated(run.run_id, status)
            version = client.create_model_version(
                name, source, run.run_id, {_DIGEST: identity}
            ).version
        client.set_registered_model_alias(name, "champion", version)
    return not store.failed


def _registered(client: mlflow.MlflowClient, name: str, identity: str) -> str | None:
    """The model's version in MLflow, if it has one.

    Unity Catalog can neither search for a model by name nor give a search's tags.
    """
    try:
        client.get_registered_model(name)
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND"):
            raise
        client.create_registered_model(name)
    versions = (found.version for found in client.search_model_versions(f"name = '{name}'"))
    for version in sorted(versions, key=int, reverse=True):
        if client.get_model_version(name, version).tags.get(_DIGEST) == identity:
            return version
    return None
