"""Fitting the classifier with scikit-learn and LightGBM, and writing what they learn as plain data."""

from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
from sklearn.linear_model import LogisticRegression

from streamconf.evaluation.curves import Bools, Floats, Ints
from streamconf.model.classifier import Classifier, Split, Term, Tree

_TREES = 80  # each costs the sidecar about a tenth of a microsecond, and more gained nothing
_BOOSTING = {
    "objective": "binary",
    "learning_rate": 0.1,
    "num_leaves": 8,
    "min_data_in_leaf": 40,
    "feature_fraction": 0.5,
    "lambda_l2": 10.0,
    "max_bin": 63,
    "num_threads": 1,  # with `deterministic`, the same bytes from the same input
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}
_RIDGE = 10.0  # on standardized values
_TAIL = 0.005  # of each value's range that is cut off, so that one wild score cannot outweigh everything


class Linear:
    """Logistic regression on some `columns`. Given just one, it keeps the order of its values."""

    def __init__(self, values: Floats, right: Bools, columns: Ints) -> None:
        self._columns = columns
        own = values[:, columns]
        known = np.where(np.isnan(own).all(axis=0), 0.0, own)
        alone = len(columns) == 1
        self._low, self._high = np.nanquantile(known, [_TAIL, 1 - _TAIL], axis=0)
        held = np.clip(known, self._low, self._high)
        self._centre, spread = np.nanmean(held, axis=0), np.nanstd(held, axis=0)
        self._spread = np.where(spread > 1e-12 * (1 + np.abs(self._centre)), spread, np.inf)
        # The ridge is given as a weight on every row, since versions of scikit-learn differ in how they take it.
        weights = np.full(len(right), (100 if alone else 1) / _RIDGE)
        self._model = LogisticRegression(solver="newton-cholesky").fit(self._design(values), right, weights)
        if alone:
            width = self._high - self._low
            self._low, self._high = self._low - width, self._high + width

    def _design(self, values: Floats) -> Floats:
        standard = (np.clip(values[:, self._columns], self._low, self._high) - self._centre) / self._spread
        return np.hstack([np.nan_to_num(standard), np.isnan(standard)])

    def log_odds(self, values: Floats) -> Floats:
        return np.asarray(self._model.decision_function(self._design(values)))

    def export(self, factor: float, place: dict[int, int]) -> Classifier:
        """With its log odds multiplied by `factor`, reading each column at its `place`."""
        weights, absent = factor * self._model.coef_[0].reshape(2, -1)
        numbers = np.column_stack([weights / self._spread, self._centre, self._low, self._high, absent]).tolist()
        terms = [Term(place[column], *own) for column, own in zip(self._columns.tolist(), numbers, strict=True)]
        return Classifier(factor * float(self._model.intercept_[0]), terms)


class Trees:
    """Small boosted trees on some `columns`."""

    def __init__(self, values: Floats, right: Bools, columns: Ints) -> None:
        self._columns = columns
        self._booster = lightgbm.train(_BOOSTING, lightgbm.Dataset(values[:, columns], right), _TREES)

    def log_odds(self, values: Floats) -> Floats:
        return np.asarray(self._booster.predict(values[:, self._columns], raw_score=True, num_threads=1))

    def export(self, factor: float, place: dict[int, int]) -> Classifier:
        """As `Linear.export`."""

        def tree(node: dict[str, Any]) -> Tree:
            if "leaf_value" in node:
                return factor * float(node["leaf_value"])
            boundary = float(node["threshold"])
            # Where training had no absent values, LightGBM reads one as 0.
            absent_left = node["default_left"] if node["missing_type"] == "NaN" else boundary >= 0
            index = place[int(self._columns[node["split_feature"]])]
            return Split(index, boundary, absent_left, tree(node["left_child"]), tree(node["right_child"]))

        return Classifier(0.0, [], [tree(info["tree_structure"]) for info in self._booster.dump_model()["tree_info"]])


@dataclass(frozen=True)
class Blend:
    """The mean of some learners' log odds."""

    learners: list[Linear | Trees]

    def log_odds(self, values: Floats) -> Floats:
        return np.asarray(np.mean([learner.log_odds(values) for learner in self.learners], axis=0))

    def export(self, slope: float, bias: float, place: dict[int, int]) -> Classifier:
        """As `slope * log_odds + bias`."""
        parts = [learner.export(slope / len(self.learners), place) for learner in self.learners]
        terms, trees = [t for part in parts for t in part.terms], [t for part in parts for t in part.trees]
        return Classifier(bias + sum(part.bias for part in parts), terms, trees)
