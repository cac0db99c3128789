"""Codes with value labels, as Stata and SPSS have them. Codes give the order, and labels names."""

from collections.abc import Collection

import numpy as np

from unskew.io import cells
from unskew.io.cells import level_key
from unskew.io.raw_column import RawColumn
from unskew.io.schema import Variable, is_not_measured


def labelled_variable(
    column: RawColumn, sentinels: Collection[str], as_categories: bool = False
) -> Variable:
    """Labels on every code make categories. Labels on some, such as a scale's ends, do not."""
    labels = dict(column.labels)
    codes = [code for code in column.counts(sentinels) if code]
    gaps = no_answers(column)
    answered = {code for code in codes if code not in gaps}
    names = {level_key(labels.get(code, code)) for code in answered}
    if not as_categories:
        if names and names <= cells.ANSWERS.keys():
            return Variable(name=column.name, unit="", codes=labels, gaps=gaps, is_answer=True)
        if not cells.is_text(column.values) and not answered <= labels.keys():
            return Variable(name=column.name, unit="", codes=labels, gaps=gaps)

    numbers, _ = cells.parse(codes, words=False)
    in_order = [codes[position] for position in np.lexsort((np.array(codes), numbers))]
    levels = list(dict.fromkeys(labels.get(code, code) for code in in_order))
    return Variable(name=column.name, levels=levels, codes=labels)


def no_answers(column: RawColumn) -> list[str]:
    """List the codes with labels such as "Don't know"."""
    return [
        code
        for code, label in column.labels.items()
        if is_not_measured(label) and level_key(label) not in ("", "none", "-", "x")
    ]
