import pytest
import yaml

from support.paths import ROOT
from unskew.experiments.experiment import Experiment

FILES = sorted(ROOT.glob("conf/base/experiments/ml*.yml"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_each_network_is_paired_with_its_normalised_twin(path):
    values = yaml.safe_load(path.read_text())[path.stem]
    candidates = {
        candidate.label: candidate
        for candidate in Experiment.parse(values | {"name": path.stem}, "").candidates
    }
    plain = [
        label for label in candidates if label.startswith(("autorec", "cf-")) and "-sn" not in label
    ]
    assert plain
    for label in plain:
        without, twin = candidates[label], candidates[f"{label}-sn"]
        assert twin.method.name == f"{without.method.name}-sn"
        shared = (
            candidate.settings.model_dump(exclude={"penalty", "k"}) for candidate in (without, twin)
        )
        assert next(shared) == next(shared)
