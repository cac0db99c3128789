"""How a task chooses a method, and refuses a setting that `auto` lacks."""

import re

import pytest

import unskew
from support.generated import ROLES, TABLE, patients, ratings


def methods_named(data, **keywords):
    with pytest.raises(unskew.ConfigError, match="auto has no setting") as raised:
        unskew.fit(data, **keywords)
    pattern = r"have it: (.*)\. Choose one with --method\."
    return re.search(pattern, raised.value.message)[1].split(", ")


@pytest.mark.parametrize("method", [None, "auto"])
def test_a_setting_that_auto_lacks_names_the_methods_that_have_it(method):
    names = methods_named(ratings(), **ROLES, method=method, settings={"hidden": 8})
    assert "autorec-item" in names
    assert not {"offsets", "bayes", "autorec-item-sn"} & set(names)


def test_the_methods_named_are_those_of_the_datas_task():
    assert methods_named(patients(), **TABLE, settings={"trees": 5}) == ["boosting"]
    assert "ips" in methods_named(ratings(), **ROLES, positive=">=4", settings={"weights.ips": 1})


def test_a_twin_is_named_if_only_it_has_the_setting():
    assert "autorec-item-sn" in methods_named(ratings(), **ROLES, settings={"k": 2})


def test_a_misspelt_setting_is_matched_with_those_of_auto():
    with pytest.raises(unskew.ConfigError, match="Did you mean 'budget'"):
        unskew.fit(ratings(), **ROLES, settings={"budgte": 5})
