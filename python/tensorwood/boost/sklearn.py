"""Estimators for scikit-learn, which also work without it."""

import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._errors import Error, refuse
from ._labels import Labels, as_labels, encode, find_classes
from ._sklearn_base import BaseEstimator, ClassifierMixin, NotFittedError, RegressorMixin
from .booster import Booster, Metric, ModelFile, ModelSource, Objective
from .callback import EvalsLog, TrainingCallback
from .dmatrix import DMatrix, Floats, QuantileDMatrix
from .training import train

__all__ = ["XGBClassifier", "XGBModel", "XGBRegressor"]

LabelsFirstObjective = Callable[[Floats, Floats], tuple[Any, Any]]
LabelsFirstMetric = Callable[..., float]
RandomState = int | np.random.RandomState | np.random.Generator

# These steer the estimator. All other parameters go to the booster.
_OWN_PARAMS = {
    "callbacks",
    "early_stopping_rounds",
    "enable_categorical",
    "feature_types",
    "feature_weights",
    "importance_type",
    "missing",
    "n_estimators",
}


class XGBModel(BaseEstimator):
    """What the classifier and the regressor share. A parameter left at None has its default.

    Besides the booster's parameters, which may also be given by keyword, there are:
        n_estimators: The number of rounds, 100 by default.
        objective: A name, or a function from labels and margins to gradients and Hessians.
        eval_metric: Names, or functions from labels and predictions to a score.
        importance_type: What `feature_importances_` measures, `gain` by default.
    """

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        max_leaves: int | None = None,
        max_bin: int | None = None,
        grow_policy: str | None = None,
        learning_rate: float | None = None,
        n_estimators: int | None = None,
        verbosity: int | None = None,
        objective: str | LabelsFirstObjective | None = None,
        booster: str | None = None,
        tree_method: str | None = None,
        n_jobs: int | None = None,
        gamma: float | None = None,
        min_child_weight: float | None = None,
        max_delta_step: float | None = None,
        subsample: float | None = None,
        sampling_method: str | None = None,
        colsample_bytree: float | None = None,
        colsample_bylevel: float | None = None,
        colsample_bynode: float | None = None,
        reg_alpha: float | None = None,
        reg_lambda: float | None = None,
        scale_pos_weight: float | None = None,
        base_score: float | Sequence[float] | None = None,
        random_state: RandomState | None = None,
        missing: float = np.nan,
        num_parallel_tree: int | None = None,
        monotone_constraints: Sequence[int] | str | None = None,
        interaction_constraints: Sequence[Sequence[int]] | str | None = None,
        importance_type: str | None = None,
        device: str | None = None,
        validate_parameters: bool | None = None,
        enable_categorical: bool = True,
        feature_types: Sequence[str] | None = None,
        feature_weights: None = None,
        max_cat_to_onehot: int | None = None,
        max_cat_threshold: int | None = None,
        multi_strategy: str | None = None,
        eval_metric: str | LabelsFirstMetric | Sequence[str | LabelsFirstMetric] | None = None,
        early_stopping_rounds: int | None = None,
        callbacks: Sequence[TrainingCallback] | None = None,
        **kwargs: Any,
    ) -> None:
        given = locals()
        self.__dict__.update({name: given[name] for name in _NAMED_PARAMS})
        if kwargs:
            self.kwargs = kwargs

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Every parameter, those of a subclass's constructor included."""
        names = {name for cls in type(self).__mro__ for name in _named_params(cls)}
        params = {name: getattr(self, name) for name in sorted(names)}
        return params | dict(getattr(self, "kwargs", {}))

    def set_params(self, **params: Any) -> Self:
        """Changes parameters for the next `fit`; `n_jobs` and `device` apply at once."""
        extra = getattr(self, "kwargs", {})
        named = self.get_params().keys() - extra.keys()
        for name, value in params.items():
            if name in named:
                setattr(self, name, value)
            else:
                self.kwargs = extra = extra | {name: value}
        for name, default in {"n_jobs": 0, "device": "cpu"}.items():
            if name in params and self.__sklearn_is_fitted__():
                self._Booster.set_param(name, params[name] or default)
        return self

    def get_xgb_params(self) -> dict[str, Any]:
        """The parameters that are the booster's."""
        params = {name: getattr(self, name) for name in _NAMED_PARAMS if name not in _OWN_PARAMS}
        if isinstance(state := params["random_state"], np.random.RandomState | np.random.Generator):
            params["random_state"] = int.from_bytes(state.bytes(4), "little")
        return params | dict(getattr(self, "kwargs", {}))

    def get_num_boosting_rounds(self) -> int:
        """The number of rounds that `fit` trains."""
        return 100 if self.n_estimators is None else int(self.n_estimators)

    def __repr__(self) -> str:
        defaults = _NAMED_PARAMS | _named_params(type(self))
        shown = ((name, repr(value)) for name, value in self.get_params().items())
        changed = (f"{name}={text}" for name, text in shown if text != repr(defaults.get(name)))
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.sparse = inputs.string = True
        tags.target_tags.required = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_Booster")

    def get_booster(self) -> Booster:
        """The fitted model. It predicts with all rounds, where this stops at the best one."""
        try:
            return self._Booster
        except AttributeError:
            raise NotFittedError("there is no model yet; call `fit` or `load_model`") from None

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        verbose: bool | int | None = True,
        xgb_model: "ModelSource | XGBModel | None" = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        feature_weights: None = None,
    ) -> Self:
        """Trains a new model, or a copy of `xgb_model`. If that fails, the old model stays."""
        refuse(feature_weights=self.feature_weights if feature_weights is None else feature_weights)
        if y is None:
            raise Error("`fit` requires y to be passed, but the target y is None")
        if isinstance(xgb_model, XGBModel):
            xgb_model = xgb_model.get_booster()
        booster = Booster(model_file=xgb_model)
        params = self.get_xgb_params()
        objective = params.pop("objective") if callable(params["objective"]) else None
        metrics = params["eval_metric"] or []
        metrics = [metrics] if isinstance(metrics, str) or callable(metrics) else metrics
        params["eval_metric"] = [metric for metric in metrics if not callable(metric)]
        custom_metrics = [metric for metric in metrics if callable(metric)]
        encode_labels = self._plan_labels(y, params, booster)

        def matrix(x: Any, label: Any, weight: Any, margin: Any, ref: DMatrix | None) -> DMatrix:
            options = {
                "weight": weight,
                "base_margin": margin,
                "missing": self.missing,
                "feature_types": self.feature_types,
                "nthread": self.n_jobs,
                "enable_categorical": self.enable_categorical,
            }
            if xgb_model is not None:  # Its thresholds may fall inside this data's bins.
                return DMatrix(x, encode_labels(label), **options)
            return QuantileDMatrix(
                x, encode_labels(label), max_bin=self.max_bin, ref=ref, **options
            )

        data = matrix(X, y, sample_weight, base_margin, None)
        evals = []
        for i, given in enumerate(
            _zip_evals(eval_set, sample_weight_eval_set, base_margin_eval_set)
        ):
            is_training_data = all(
                a is b for a, b in zip(given, (X, y, sample_weight, base_margin), strict=True)
            )
            evals.append((data if is_training_data else matrix(*given, data), f"validation_{i}"))

        log: EvalsLog = {}
        self._adopt(
            train(
                params,
                data,
                self.get_num_boosting_rounds(),
                evals=evals,
                obj=_adapt_objective(objective) if objective else None,
                early_stopping_rounds=self.early_stopping_rounds,
                evals_result=log,
                verbose_eval=verbose,
                xgb_model=booster,
                callbacks=self.callbacks,
                custom_metric=_adapt_metrics(custom_metrics) if custom_metrics else None,
            )
        )
        if log:
            self.evals_result_ = log
        return self

    def _plan_labels(
        self, y: Any, params: dict[str, Any], booster: Booster
    ) -> Callable[[Any], Any]:
        """Fits `params` and `booster` to the labels, and returns what makes numbers of labels."""
        return lambda labels: labels

    def _adopt(self, booster: Booster) -> None:
        self.__dict__.pop("evals_result_", None)
        self._Booster = booster

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
    ) -> NDArray[Any]:
        """Predicts with the rounds up to `best_iteration`, if there is one and no other range."""
        booster = self.get_booster()
        if not (iteration_range and iteration_range[1]):
            iteration_range = (iteration_range[0] if iteration_range else 0, booster._best_rounds())
        return booster.inplace_predict(
            X,
            iteration_range=iteration_range,
            predict_type="margin" if output_margin else "value",
            missing=self.missing,
            validate_features=validate_features,
            base_margin=base_margin,
        )

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """As `Booster.save_model`. The file keeps the classes and the missing marker."""
        self.get_booster().save_model(fname)

    def load_model(self, fname: ModelFile) -> None:
        """As `Booster.load_model`. The model's objective replaces any but a custom one."""
        self._adopt(Booster({"n_jobs": self.n_jobs, "device": self.device}, model_file=fname))
        if not callable(self.get_params()["objective"]):
            self.objective = self._Booster._objective()

    def evals_result(self) -> EvalsLog:
        """The scores of each round on `eval_set`."""
        if not hasattr(self, "evals_result_"):
            raise Error("there are no scores; pass `eval_set` to `fit`")
        return self.evals_result_

    @property
    def n_features_in_(self) -> int:
        """The number of columns in training."""
        return self.get_booster().num_features()

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The names of the columns in training."""
        if (names := self.get_booster().feature_names) is None:
            raise AttributeError("`feature_names_in_` exists only if the training data had names")
        return np.array(names, dtype=object)

    @property
    def best_iteration(self) -> int:
        """The round, counted from 0, that early stopping found best."""
        return self.get_booster().best_iteration

    @property
    def best_score(self) -> float:
        """The score at `best_iteration`."""
        return self.get_booster().best_score

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the importance; see `Booster.get_score`."""
        return self.get_booster()._importance_shares(self.importance_type or "gain")


def _named_params(cls: type) -> dict[str, Any]:
    """The parameters of the class's own constructor, with their defaults."""
    init = vars(cls).get("__init__")
    parameters = list(inspect.signature(init).parameters.values())[1:] if init else []
    return {
        p.name: p.default for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }


_NAMED_PARAMS = _named_params(XGBModel)


def _zip_evals(
    sets: Sequence[tuple[Any, Any]] | None,
    weights: Sequence[Any] | None,
    margins: Sequence[Any] | None,
) -> list[tuple[Any, Any, Any, Any]]:
    sets = sets or []
    weights, margins = ([None] * len(sets) if v is None else v for v in (weights, margins))
    if not len(sets) == len(weights) == len(margins):
        raise Error("give weights or base margins for each entry of `eval_set`, or for none")
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in sets):
        raise TypeError("`eval_set` is a list of pairs, as in `eval_set=[(X, y)]`")
    return [(x, y, w, m) for (x, y), w, m in zip(sets, weights, margins, strict=True)]


def _weights_of(data: DMatrix) -> dict[str, Floats]:
    weights = data.get_weight()
    return {"sample_weight": weights} if weights.size else {}


def _predicts_numbers(objective: str) -> bool:
    return objective.startswith(("reg:", "count:")) and objective != "reg:logistic"


def _adapt_objective(objective: Callable[..., tuple[Any, Any]]) -> Objective:
    return lambda margins, data: objective(data.get_label(), margins, **_weights_of(data))


def _adapt_metrics(metrics: list[LabelsFirstMetric]) -> Metric:
    names = [getattr(metric, "__name__", type(metric).__name__) for metric in metrics]
    return lambda predictions, data: [
        (name, metric(data.get_label(), predictions, **_weights_of(data)))
        for name, metric in zip(names, metrics, strict=True)
    ]


class XGBRegressor(RegressorMixin, XGBModel):
    """Boosted trees that predict a number, or several. See `XGBModel` for the parameters."""

    def __init__(
        self, *, objective: str | LabelsFirstObjective | None = "reg:squarederror", **kwargs: Any
    ) -> None:
        super().__init__(objective=objective, **kwargs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _adopt(self, booster: Booster) -> None:
        if booster._classes is not None:
            raise TypeError("this model predicts classes; use XGBClassifier")
        super()._adopt(booster)


class XGBClassifier(ClassifierMixin, XGBModel):
    """Boosted trees that predict a class. See `XGBModel` for the parameters.

    Labels are any numbers, booleans or strings; or a column of 0 and 1 for each of several tags.
    """

    def __init__(
        self, *, objective: str | LabelsFirstObjective | None = "binary:logistic", **kwargs: Any
    ) -> None:
        super().__init__(objective=objective, **kwargs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _plan_labels(
        self, y: Any, params: dict[str, Any], booster: Booster
    ) -> Callable[[Any], Any]:
        labels = as_labels(y)
        objective = params.get("objective") or "binary:logistic"
        if _predicts_numbers(objective):
            raise Error("a classifier's `objective` predicts probabilities; leave it out")
        params["objective"] = objective
        if labels.ndim == 2:
            return lambda labels: labels
        classes = _classes_of(booster) if booster.num_features() else find_classes(labels)
        if len(classes) > 2 or objective.startswith("multi:"):
            if objective.startswith("binary:"):
                params["objective"] = "multi:softprob"
            params["num_class"] = max(len(classes), 2)
        if len(classes):
            booster._classes = classes.tolist()
        return lambda given: encode(labels if given is y else as_labels(given), classes)

    def _adopt(self, booster: Booster) -> None:
        if _predicts_numbers(booster._objective()):
            raise TypeError("this model predicts numbers; use XGBRegressor")
        super()._adopt(booster)
        self.classes_ = _classes_of(booster)
        self.n_classes_ = len(self.classes_)
        self._is_multilabel = booster._outputs() > 1 and not booster._objective().startswith(
            "multi:"
        )

    def predict_proba(
        self,
        X: Any,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
    ) -> Floats:
        """The probability of each of `classes_`, a column for each."""
        margins = super().predict(
            X,
            output_margin=True,
            validate_features=validate_features,
            base_margin=base_margin,
            iteration_range=iteration_range,
        )
        return self._Booster._probabilities(margins, self.n_classes_)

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
        margins = super().predict(
            X,
            output_margin=True,
            validate_features=validate_features,
            base_margin=base_margin,
            iteration_range=iteration_range,
        )
        if output_margin:
            return margins
        probabilities = self._Booster._probabilities(margins, self.n_classes_)
        if self._is_multilabel:
            return (probabilities > 0.5).astype(np.int64)
        return self.classes_[probabilities.argmax(1)]


def _classes_of(booster: Booster) -> Labels:
    classes = booster._classes
    return np.arange(max(booster._outputs(), 2)) if classes is None else np.array(classes)
