"""Bring MLflow's registry into line with the workspace's. It is safe to repeat."""

from collections.abc import Mapping
from hashlib import sha256

from unskew.ops.provenance import provenance
from unskew.ops.registry import Registry
from unskew.ops.store import Store

_DIGEST = "unskew.digest"


def mirror(registry: Registry, store: Store, metrics: Mapping[str, float] | None = None) -> bool:
    """Whether the alias `champion` now names the champion. `metrics` describe a new one."""
    entry, name = registry.state().champions[-1], registry.name
    with store.tolerantly():
        client = store.connect()
        if not client.search_registered_models(f"name = '{name}'"):
            client.create_registered_model(name)
        identity = sha256((registry.path(entry) / "MLmodel").read_bytes()).hexdigest()
        versions = client.search_model_versions(f"name = '{name}'")
        version = next((v for v in versions if v.tags.get(_DIGEST) == identity), None)
        if version is None:
            if store.served and registry.open(entry)._holds_rows:
                return False
            experiment, tags = store.experiment_id(client, name), provenance(store.workspace)
            run = client.create_run(experiment, None, tags, f"champion {entry.number}").info
            for metric, value in (metrics or {}).items():
                client.log_metric(run.run_id, metric, value)
            source = registry.path(entry).as_uri()
            if store.served:
                client.log_artifacts(run.run_id, str(registry.path(entry)), "model")
                source = f"{run.artifact_uri}/model"
            client.set_terminated(run.run_id)
            version = client.create_model_version(name, source, run.run_id, {_DIGEST: identity})
        client.set_registered_model_alias(name, "champion", version.version)
    return not store.failed
