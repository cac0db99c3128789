import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from support.generated import patients
from unskew import TableClassifier, TableRegressor

TABLE = patients()
X, NUMBERS = TABLE.drop(columns=["visit", "died"]), TABLE[["age", "lactate", "sodium"]]


def test_a_classifier_works_in_a_pipeline_under_cross_validation():
    pipeline = make_pipeline(StandardScaler(), TableClassifier("logistic"))
    assert cross_val_score(pipeline, NUMBERS, TABLE["died"], cv=3, scoring="roc_auc").min() > 0.75


def test_a_search_sets_its_method():
    search = GridSearchCV(TableClassifier(), {"method": ["logistic", "boosting"]}, cv=2)
    assert (
        search.fit(X, TABLE["died"]).best_estimator_.model_.method == search.best_params_["method"]
    )


@pytest.mark.parametrize(
    "names", [["no", "yes"], [False, True], [7, -1], ["young", "middle", "old"], list(range(11))]
)
def test_its_chances_are_in_the_order_of_its_classes(names):
    age = np.random.default_rng(0).random((600, 1))
    y = np.array(names)[(age[:, 0] * len(names)).astype(int)]
    fitted = TableClassifier("boosting", {"penalty": 1, "trees": 30}).fit(age, y)
    assert fitted.classes_.tolist() == sorted(names)
    assert fitted.predict_proba(age).sum(1) == pytest.approx(1)
    assert fitted.score(age, y) > 0.9


@pytest.mark.parametrize("values", [np.arange(400), np.array([3.0, 9.0]).repeat(200)])
def test_a_regressor_answers_in_the_labels_units(values):
    rows = values[:, None] + np.random.default_rng(0).normal(0, 0.1, (400, 1))
    assert TableRegressor("boosting", {"penalty": 1}).fit(rows, values).score(rows, values) > 0.95


def test_it_refuses_as_scikit_learn_does():
    fitted = TableClassifier("logistic").fit(X, TABLE["died"])
    with pytest.raises(NotFittedError):
        clone(fitted).predict(X)
    with pytest.raises(ValueError, match="feature names"):
        fitted.predict(X.iloc[:, ::-1])
