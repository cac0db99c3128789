"""Polars, Arrow and NumPy in place of a file."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import unskew
from support.cells import cells
from support.generated import ROLES, TABLE, patients, ratings
from unskew.kinds.readers import read_given

QUICK = {"method": "boosting", "settings": {"trees": 20, "penalty": 1}}
FORMS = {
    "Polars": pl.from_pandas,
    "categories": lambda frame: pl.from_pandas(frame).cast({pl.String: pl.Categorical}),
    "Arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=True),
    "batches": lambda frame: pa.Table.from_pandas(frame).to_reader(),
    "nullable": lambda frame: frame.convert_dtypes(),
    "backed by Arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "records": lambda frame: frame.to_records(index=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_its_pandas_frame(form):
    table, log = patients(60), ratings(10, 10)
    assert read_given(FORMS[form](table), TABLE).data.digest == read_given(table, TABLE).data.digest
    assert (
        read_given(FORMS[form](log), ROLES).data.log.digest
        == read_given(log, ROLES).data.log.digest
    )
    counts = cells(12, 14).reset_index(names="cell")
    found = read_given(FORMS[form](counts), {"counts": True}).data
    assert_array_equal(found.values.toarray(), counts.iloc[:, 1:])


def test_polars_keeps_long_ids_and_asks_for_a_lazy_frame_to_be_collected():
    log = pl.DataFrame({"user": [2**53 + 1, None], "item": "a", "label": [True, None]})
    assert list(read_given(log, ROLES).data.log.users) == [str(2**53 + 1)]
    with pytest.raises(unskew.DataError, match="collect"):
        unskew.check(log.lazy())
    with pytest.raises(unskew.DataError, match="not a table"):
        unskew.check(log["user"])


def test_an_index_can_have_a_role_and_is_otherwise_left_alone():
    table = patients(60)
    assert (
        read_given(table.set_index("visit"), TABLE).data.digest
        == read_given(table, TABLE).data.digest
    )
    assert len(read_given(table.set_index("age"), TABLE).data.layout.variables) == 5


NUMBERS = patients(100)[["died", "age", "lactate", "sodium"]].assign(spare=7.0).to_numpy()


@pytest.mark.parametrize("place", [0, 2, 3])
def test_an_array_is_scored_with_or_without_its_label(place, tmp_path):
    labels, variables = NUMBERS[:, 0], NUMBERS[:, 1:4]
    whole = np.insert(variables, place, labels, axis=1)
    named = pd.DataFrame(variables, columns=[*"abc"]).assign(y=labels)
    expected = unskew.fit(named, label="y", **QUICK).predict(named)["score"]
    model = unskew.fit(whole, label=place + 1, **QUICK)
    assert expected.nunique() > 10
    np.save(tmp_path / "rows.npy", variables)
    for rows in (
        tmp_path / "rows.npy",
        whole,
        variables,
        pd.DataFrame(whole),
        pd.DataFrame(variables),
    ):
        assert_array_equal(model.predict(rows)["score"], expected)


def test_columns_without_names_are_refused_where_they_could_be_shifted(tmp_path):
    model = unskew.fit(NUMBERS, label=1, drop=[5], **QUICK)
    np.savetxt(tmp_path / "rows.csv", NUMBERS[:, 1:], delimiter=",")
    for rows in NUMBERS[:, 1:], tmp_path / "rows.csv", np.c_[NUMBERS, NUMBERS]:
        with pytest.raises(unskew.DataError, match="without names, and training had 5"):
            model.predict(rows)
    named = unskew.fit(pd.DataFrame(NUMBERS), label="0", **QUICK)
    with pytest.raises(unskew.DataError, match="an array has none"):
        named.predict(NUMBERS)
