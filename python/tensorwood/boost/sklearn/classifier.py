"""The estimator of classes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._errors import Error
from ..._native import Task
from .._signatures import allow_positional
from ..booster import Booster
from ..compat import XGBClassifierBase
from ..dmatrix import Floats
from ..loss import Loss
from ._adapters import LabelsFirstObjective
from ._labels import Labels, as_labels, encode, find_classes, split_columns
from .model import XGBModel


class XGBClassifier(XGBClassifierBase, XGBModel):
    """Boosted trees that predict a class. See `XGBModel` for the parameters.

    Labels are any numbers, booleans or strings; or a column of 0 and 1 for each of several tags.
    """

    _estimator_type = "classifier"
    _default_objective = "binary:logistic"

    @allow_positional
    def __init__(
        self, *, objective: str | LabelsFirstObjective | None = "binary:logistic", **kwargs: Any
    ) -> None:
        super().__init__(objective=objective, **kwargs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "_Booster" in state and "classes_" not in state:  # XGBoost pickled it.
            self._adopt(self._Booster)

    def _plan_labels(
        self, y: Any, params: dict[str, Any], booster: Booster
    ) -> Callable[[Any], Any]:
        if isinstance(params.get("objective"), Loss):
            return _plan_for_loss(y, params["objective"], booster)
        labels = as_labels(y)
        params["objective"] = params.get("objective") or "binary:logistic"
        task = Task.of(params["objective"])
        if task == Task.Numbers:
            raise Error("a classifier's `objective` predicts probabilities; leave it out")
        if labels.ndim == 2:
            return lambda labels: labels
        classes = _plan_classes(labels, params.get("num_class"), booster)
        if len(classes) > 2 or task == Task.ManyClasses:
            if task == Task.TwoClasses:
                params["objective"] = "multi:softprob"
            params["num_class"] = max(len(classes), 2)
        if len(classes):
            booster._classes = classes.tolist()
        return lambda given: encode(labels if given is y else as_labels(given), classes)

    def _adopt(self, booster: Booster) -> None:
        loss = booster.loss
        task = Task.of(booster._objective()) if loss is None else _task_of(loss)
        if task == Task.Numbers:
            raise TypeError("this model predicts numbers; use XGBRegressor")
        super()._adopt(booster)
        self._is_multilabel = task == Task.TwoClasses and booster._outputs() > 1
        self._is_multilabel &= loss is None or loss.margins == 1 or loss.labels > 1
        self.classes_ = _classes_of(booster)
        # Each tag is present or absent, while `classes_` numbers the tags, as scikit-learn wants.
        self.n_classes_ = 2 if self._is_multilabel else len(self.classes_)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are predicted right."""
        return float(super().score(X, self._own_labels(y), sample_weight))

    def predict_proba(
        self,
        X: Any,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
    ) -> Floats:
        """The probability of each of `classes_`, a column for each."""
        margins = self._predict(X, True, validate_features, base_margin, iteration_range)
        return self._Booster._probabilities(margins, len(self.classes_))

    @allow_positional
    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
    ) -> NDArray[Any]:
        """The likeliest of `classes_` for each row."""
        margins = self._predict(X, True, validate_features, base_margin, iteration_range)
        if output_margin:
            return margins
        probabilities = self._Booster._probabilities(margins, len(self.classes_))
        if self._is_multilabel:
            return (probabilities > 0.5).astype(np.int64)
        return self.classes_[probabilities.argmax(1)]


def _task_of(loss: Loss) -> Task:
    is_many = loss.labels == 1 and loss._loss.predictions > 1
    return Task.ManyClasses if is_many else Task.TwoClasses


def _plan_for_loss(y: Any, loss: Loss, booster: Booster) -> Callable[[Any], Any]:
    """The loss gets the classes' numbers, and then its other columns as they are."""
    labels = as_labels(split_columns(y, loss.columns)[0])
    if labels.ndim == 2:
        return lambda given: given
    predicted = loss._loss.predictions
    if (count := len(find_classes(labels))) > max(predicted, 2):
        raise Error(
            f"the labels have {count} classes, but the loss tells {max(predicted, 2)} apart; give "
            f"it `margins={count}`"
        )
    classes = _plan_classes(labels, predicted, booster)
    booster._classes = classes.tolist()

    def encode_labels(given: Any) -> Any:
        own, others = split_columns(given, loss.columns)
        return np.column_stack([encode(as_labels(own), classes), *others])

    return encode_labels


def _plan_classes(labels: Labels, count: int | None, booster: Booster) -> Labels:
    """The classes to train for, which a batch of `labels` need not all have."""
    if booster.num_features():
        return _classes_of(booster)
    found = find_classes(labels)
    if not count or count < 2 or count == len(found):
        return found
    if found.dtype.kind not in "iuf" or not np.isin(found, np.arange(count)).all():
        raise Error(
            f"`num_class` is {count}, but the labels have {len(found)} classes; leave it out, or "
            f"number the classes from 0 to {count - 1}"
        )
    return np.arange(count, dtype=found.dtype)


def _classes_of(booster: Booster) -> Labels:
    classes, loss = booster._classes, booster.loss
    count = booster._outputs() if loss is None or loss.margins == 1 else 0
    count = max(count, 2, 0 if loss is None else loss._loss.predictions)
    return np.arange(count) if classes is None else np.array(classes)
