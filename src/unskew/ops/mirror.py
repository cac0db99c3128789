"""Record each retraining in MLflow, and bring its registry into line with the workspace's."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

import mlflow
from mlflow.entities import RunInfo
from mlflow.exceptions import MlflowException

from unskew.config import flattened
from unskew.ops.provenance import process_tags, provenance
from unskew.ops.registry import Registry
from unskew.ops.store import Store

_DIGEST = "unskew.digest"


def mirror(registry: Registry, store: Store, promotion: Mapping[str, Any] | None = None) -> bool:
    """Register the champion, and return whether MLflow's alias `champion` now names it.

    `promotion` is the summary of the retraining that has just promoted it, if there was one.
    """
    entry = registry.state().champions[-1]
    folder = registry.path(entry)
    with store.tolerate_errors():
        name = store.model_name(registry.name)
        client = store.connect()
        experiment = store.experiment_id(client, registry.name)
        store.end_abandoned_runs(client, experiment)

        identity = sha256((folder / "MLmodel").read_bytes()).hexdigest()
        version = _find_version(client, name, identity)
        if version is None:
            # Only a server is sent the files. Any other store points to the workspace's.
            sends_rows = store.is_server and registry.open(entry)._holds_rows
            withheld = sends_rows and not store.artifacts_may_hold_rows(client, experiment)
            if withheld and not promotion:
                return False
            source = folder.as_uri()
            with _retraining_run(
                client, store, experiment, f"champion {entry.number}", promotion or {}
            ) as run:
                if withheld:
                    return False
                if store.is_server:
                    client.log_artifacts(run.run_id, str(folder), "model")
                    source = f"{run.artifact_uri}/model"
            version = client.create_model_version(
                name, source, run.run_id, {_DIGEST: identity}
            ).version

        client.set_registered_model_alias(name, "champion", version)
        _delete_pruned_versions(client, name, registry)
    return not store.failed


def log_refusal(name: str, store: Store, refusal: Mapping[str, Any]) -> None:
    """Log a refused challenger as a run of its own."""
    with store.tolerate_errors():
        client = store.connect()
        with _retraining_run(client, store, store.experiment_id(client, name), "refused", refusal):
            pass


@contextmanager
def _retraining_run(
    client: mlflow.MlflowClient,
    store: Store,
    experiment: str,
    name: str,
    summary: Mapping[str, Any],
) -> Iterator[RunInfo]:
    """Yield a run that has a retraining's outcome, reasons and figures."""
    tags = provenance(store.workspace) | process_tags()
    if summary:
        tags |= {"outcome": summary["outcome"], "mlflow.note.content": summary["sentence"]}
    if summary.get("faults"):
        tags["faults"] = ", ".join(fault["check"] for fault in summary["faults"])
    run = client.create_run(experiment, None, tags, name).info
    status = "FAILED"
    try:
        for key, value in flattened(summary).items():
            if isinstance(value, float):
                client.log_metric(run.run_id, key.replace(".", "/"), value)
        yield run
        status = "FINISHED"
    finally:
        client.set_terminated(run.run_id, status)


def _delete_pruned_versions(client: mlflow.MlflowClient, name: str, registry: Registry) -> None:
    """Delete the versions that point to folders which the workspace no longer has."""
    prefix = f"{registry.folder.as_uri()}/"
    for version in client.search_model_versions(f"name = '{name}'"):
        source = version.source or ""
        if (
            source.startswith(prefix)
            and not (registry.folder / source.removeprefix(prefix)).exists()
        ):
            client.delete_model_version(name, version.version)


def _find_version(client: mlflow.MlflowClient, name: str, identity: str) -> str | None:
    """Return the model's version in MLflow, or None. Register its name if that is new.

    Unity Catalog can neither search for a model by name nor give a search's tags.
    """
    try:
        client.get_registered_model(name)
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND"):
            raise
        client.create_registered_model(name)
    versions = (match.version for match in client.search_model_versions(f"name = '{name}'"))
    for version in sorted(versions, key=int, reverse=True):
        if client.get_model_version(name, version).tags.get(_DIGEST) == identity:
            return version
    return None
