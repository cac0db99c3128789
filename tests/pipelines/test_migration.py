"""Catalog entries of release 0.1. tests/stored runs a whole workspace that has them."""

import yaml

from unskew.ops.scaffold import template
from unskew.pipelines.migration import migrate_catalog

DATASETS = "unskew.pipelines.datasets"
MODELS = {"type": f"{DATASETS}.ModelsDataset", "filepath": "s3://shop/models", "credentials": "s3"}


def test_a_current_catalog_is_unchanged():
    entries = yaml.safe_load(template("catalog.yml"))
    assert migrate_catalog(entries) == entries


def test_a_wrapped_dataset_keeps_its_own_options_and_its_wrappers():
    inner = {"type": "json.JSONDataset", "save_args": {"indent": 4}}
    outer = {"filepath": "metrics.json", "versioned": True}
    entry = {"type": f"{DATASETS}.WholeFileDataset", "dataset": inner, **outer}
    assert migrate_catalog({"shop.metrics": entry}) == {"shop.metrics": inner | outer}


def test_the_entry_for_all_models_becomes_one_for_each_method_and_one_for_the_refit():
    assert migrate_catalog({"shop.models": MODELS}) == {
        "shop.{method}_models": {
            "type": f"{DATASETS}.MethodDataset",
            "filepath": "s3://shop/models/{method}",
            "credentials": "s3",
        },
        "shop.model": {
            "type": f"{DATASETS}.ModelDataset",
            "filepath": "s3://shop/models/chosen.model",
            "credentials": "s3",
        },
    }


def test_an_entry_that_the_user_added_wins_wherever_it_stands():
    added = {"shop.model": {"type": f"{DATASETS}.ModelDataset", "filepath": "served"}}
    for entries in added | {"shop.models": MODELS}, {"shop.models": MODELS} | added:
        assert migrate_catalog(entries)["shop.model"] == added["shop.model"]
