"""Side features of users or items, encoded as a sparse matrix."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.io.ids import as_ids
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.data.words import WORD, word_weigher


@dataclass(frozen=True, eq=False)
class Features:
    """A sparse table in long form: one entry for each id and feature whose value is not zero."""

    ids: pd.Categorical
    names: pd.Categorical
    values: np.ndarray
    column_types: Mapping[str, str] = field(default_factory=dict)
    """For `unskew check`: how each column of a user's file was read. It is not stored."""

    @classmethod
    def encode(cls, ids: pd.Categorical, table: pd.DataFrame, texts: Collection[str] = ()) -> Self:
        """Encode a table: 0/1 columns stay, other numbers are standardised, and text is one-hot.

        A blank counts as the mean, or as no category. A feature that only one id has is dropped,
        since it says no more than the id. The columns in `texts` give their words' TF-IDF weights.
        """
        columns = [_encode_column(str(name), table[name].to_numpy()) for name in table]
        entries = pd.concat(columns + [_encode_words(name, table[name]) for name in texts])
        entries = entries[entries["value"].fillna(0) != 0]
        entries = entries[entries["name"].duplicated(keep=False)]
        return cls(ids[entries.index], as_ids(entries["name"]), entries["value"].to_numpy(float))

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> Self:
        return cls(as_ids(frame["id"]), as_ids(frame["feature"]), frame["value"].to_numpy())

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame({"id": self.ids, "feature": self.names, "value": self.values})

    def __len__(self) -> int:
        return len(self.values)

    def words(self, wanted: bool = True) -> Self:
        """Select the features that are words of a text or, if they are not `wanted`, the rest."""
        is_word = np.array([WORD in name for name in self.names.categories], bool)[self.names.codes]
        kept = is_word == wanted
        return type(self)(self.ids[kept], self.names[kept], self.values[kept])

    @cached_property
    def digest(self) -> str:
        hashes = pd.util.hash_pandas_object(self.to_frame(), index=False).to_numpy()
        return sha256(hashes.tobytes()).hexdigest()[:32]

    def matrix(self, vocabulary: Vocabulary) -> sparse.csr_array:
        """Return the (ids, features) matrix. An id without features has an empty row."""
        feature_names = Vocabulary.of(self.names)
        rows = vocabulary.encode(self.ids)
        columns = feature_names.encode(self.names)
        known = rows != UNKNOWN
        shape = len(vocabulary), len(feature_names)
        return sparse.coo_array((self.values[known], (rows[known], columns[known])), shape).tocsr()


def _encode_words(name: str, column: pd.Series) -> pd.DataFrame:
    texts = column.where(column.notna(), "").tolist()
    weigher = word_weigher(texts)
    if weigher is None:
        return pd.DataFrame({"name": np.zeros(0, object), "value": np.zeros(0)})
    weights = weigher.transform(texts).tocoo()
    names = name + WORD + weigher.get_feature_names_out()
    return pd.DataFrame({"name": names[weights.col], "value": weights.data}, index=weights.row)


def _encode_column(name: str, values: np.ndarray) -> pd.DataFrame:
    """Return one column's feature names and values, indexed by row number."""
    column = pd.Series(values).explode().dropna()  # a tuple holds several categories
    if not pd.api.types.is_numeric_dtype(column):
        return pd.DataFrame({"name": f"{name}=" + column.astype(str), "value": 1.0})
    column = column.astype(float)
    if column.min() == column.max():
        column *= 0
    elif not column.isin((0, 1)).all():
        column = (column - column.mean()) / column.std(ddof=0)
    return pd.DataFrame({"name": name, "value": column})
