"""What a paper reports beside the coefficients: joint tests and reference levels."""

from collections.abc import Sequence

from unskew.results.regression import JointTest
from unskew.tables.data.study import Study
from unskew.tables.formulas.formula import Formula
from unskew.tables.regression.pooling import ModelFit, joint_test


def joint_tests(formula: Formula, fits: Sequence[ModelFit]) -> dict[str, JointTest]:
    """Test each term that has several coefficients, given all other terms."""
    tests = {}
    for name, columns in formula.term_columns.items():
        if len(columns) > 1 and (test := joint_test(fits, columns)):
            tests[name] = test
    return tests


def reference_levels(formula: Formula, study: Study) -> dict[str, str]:
    """Name the level that each category's contrasts are set against."""
    references = {}
    for factor in formula.factors:
        has_contrasts = any(f"{factor.name}[T." in name for name in formula.names)
        if factor.reference is None or not has_contrasts:
            continue
        if factor.column is None:
            references[factor.name] = f"{factor.reference:g}"
        else:
            references[factor.name] = study.format_value(factor.column, factor.reference)
    return references
