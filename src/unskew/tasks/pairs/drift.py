"""The sparsity audit of recommenders that read a row of ratings."""

from collections.abc import Mapping

from unskew.audit.sparsity import Audit
from unskew.data.splits import Split
from unskew.models.pairs.model import PairModel


def audits_of(models: Mapping[str, PairModel], split: Split) -> dict[str, Audit]:
    return {}
