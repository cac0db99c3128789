"""Read a page as its user would: what it says, and what it tells them to type."""

import html
import re
from pathlib import Path


def _plain(markup):
    return " ".join(html.unescape(re.sub("<.*?>", "", markup, flags=re.S)).split())


def words_of(page):
    """The page's text, with single spaces."""
    text = re.sub(r"<style>.*?</style>|<[^>]*>", " ", Path(page).read_text("utf-8"), flags=re.S)
    return " ".join(html.unescape(text).split())


def opening(page):
    """The text of a page's answers."""
    return _plain(re.search("<dl.*?</dl>", Path(page).read_text("utf-8"), re.S)[0])


def printed_commands(page):
    """Each command on a page, without the program's name."""
    found = re.findall("<pre>(.*?)</pre>", Path(page).read_text("utf-8"), re.S)
    return [_plain(line).removeprefix("unskew ") for line in found]


def figures_in(text, pattern):
    """The numbers that stand at each # of a pattern. Percentages are returned as shares."""
    found = re.search(re.escape(pattern).replace(r"\#", r"([-+]?[\d,]*\.?\d+%?)"), text)
    assert found, f"{pattern!r} is not in {text!r}"
    numbers = [figure.replace(",", "") for figure in found.groups()]
    return [float(n[:-1]) / 100 if n.endswith("%") else float(n) for n in numbers]
