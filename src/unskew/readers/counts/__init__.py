"""Count matrices, in the forms in which single-cell analysts keep them."""

from unskew.readers.counts.account import account, account_lines
from unskew.readers.counts.reading import CountsFile, CountsSource, read_counts
from unskew.readers.counts.studies import STUDIES

__all__ = ["STUDIES", "CountsFile", "CountsSource", "account", "account_lines", "read_counts"]
