from pathlib import Path

import pytest
import yaml

from unskew.tasks.experiment import Experiment

FILES = sorted(Path(__file__).parents[2].glob("conf/base/experiments/ml*.yml"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_each_network_is_paired_with_its_normalised_twin(path):
    values = yaml.safe_load(path.read_text())[path.stem]
    arms = {arm.label: arm for arm in Experiment.parse(values | {"name": path.stem}, "").arms}
    plain = [label for label in arms if label.startswith(("autorec", "cf-")) and "-sn" not in label]
    assert plain
    for label in plain:
        without, twin = arms[label], arms[f"{label}-sn"]
        assert twin.method.name == f"{without.method.name}-sn"
        shared = (arm.settings.model_dump(exclude={"penalty", "k"}) for arm in (without, twin))
        assert next(shared) == next(shared)
