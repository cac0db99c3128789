"""The task of imputing a count matrix."""

from unskew.tasks.counts.drift import audit_model
from unskew.tasks.counts.imputing import impute_counts
from unskew.tasks.counts.task import COUNTS

__all__ = ["TASKS", "audit_model", "impute_counts"]

TASKS = (COUNTS,)
