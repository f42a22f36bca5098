"""What all estimators share."""

import json
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from ... import _native
from ..._errors import Error, warn
from .._signatures import allow_positional
from ..booster import Booster, ModelFile, ModelSource
from ..callback import EvalsLog
from ..compat import NotFittedError
from ..config import config_context
from ..dmatrix import DMatrix, FilePath, Floats
from ..quantile import QuantileDMatrix
from ..training import train
from ._adapters import adapt_objective, split_metrics
from ._labels import split_columns
from ._parameters import Parameters

Rows = dict[str, Any]
"""A table and what goes with it, as arguments of `DMatrix`."""


class XGBModel(Parameters):
    """The base of the estimators. A parameter left at None has its default.

    Besides the booster's parameters, which may also be given by keyword, there are:
        n_estimators: The number of rounds, 100 by default.
        objective: A name, a `Loss`, an `Objective`, or a function from labels and margins to
            gradients and Hessians.
        eval_metric: Names, or functions from labels and predictions to a score.
        importance_type: What `feature_importances_` measures: by default `gain`, or for a linear
            model `weight`.
    """

    _estimator_type: ClassVar[str | None] = None
    _default_objective: ClassVar[str | None] = None

    def set_params(self, **params: Any) -> Self:
        """Changes parameters for the next `fit`. Threads, device and metrics change at once."""
        super().set_params(**params)
        if self.__sklearn_is_fitted__():
            defaults = {"n_jobs": 0, "nthread": 0, "device": "cpu"}
            now = {name: params[name] or defaults[name] for name in defaults if name in params}
            now["eval_metric"], _ = split_metrics(params.get("eval_metric"))
            self._Booster.set_param(now)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.no_validation = True  # Rust checks the data, in its own words.
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.input_tags.categorical = tags.input_tags.string = bool(self.enable_categorical)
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

    @allow_positional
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
        feature_weights: Any = None,
    ) -> Self:
        """Trains a new model, or a copy of `xgb_model`. If that fails, the old model stays."""
        rows = {"data": X, "label": y, "weight": sample_weight, "base_margin": base_margin}
        evals = zip_evals(eval_set, weight=sample_weight_eval_set, base_margin=base_margin_eval_set)
        return self._fit(rows, evals, verbose, xgb_model, feature_weights)

    def _fit(
        self,
        rows: Rows,
        evals: list[Rows],
        verbose: bool | int | None,
        start: "ModelSource | XGBModel | None",
        feature_weights: Any,
    ) -> Self:
        if feature_weights is None:
            feature_weights = self.feature_weights
        elif self.feature_weights is not None:
            raise Error("`feature_weights` is given twice. Use the one in the constructor")
        else:
            warn("`feature_weights` in `fit` is deprecated; give it to the constructor")
        booster = Booster(model_file=start.get_booster() if isinstance(start, XGBModel) else start)
        params = self.get_xgb_params()
        if booster.num_features() and params["objective"] in (None, self._default_objective):
            params["objective"] = self._objective_to_continue(booster)
        objective = params.pop("objective") if callable(params["objective"]) else None
        params["eval_metric"], metric = split_metrics(params["eval_metric"])
        encode_labels = self._plan_labels(rows["label"], params, booster)
        # An earlier model's thresholds may fall inside this data's bins.
        method = {name: params.get(name) for name in ("booster", "tree_method", "updater")}
        needs_values = start is not None or not Booster(method)._trains_on_bins()

        def matrix(given: Rows, ref: DMatrix | None = None) -> DMatrix:
            given = given | {"label": encode_labels(given["label"])}
            if ref is None:
                given["feature_weights"] = feature_weights
            if needs_values:
                return DMatrix(**given, **self._reading())
            return QuantileDMatrix(**given, **self._reading(), max_bin=self.max_bin, ref=ref)

        log: EvalsLog = {}
        with config_context(verbosity=self.verbosity):
            data = matrix(rows)
            matrices = (data if _is_same(given, rows) else matrix(given, data) for given in evals)
            booster = train(
                params,
                data,
                self.get_num_boosting_rounds(),
                evals=[(scored, f"validation_{i}") for i, scored in enumerate(matrices)],
                obj=adapt_objective(objective) if objective else None,
                early_stopping_rounds=self.early_stopping_rounds,
                evals_result=log,
                verbose_eval=verbose,
                xgb_model=booster,
                callbacks=self.callbacks,
                custom_metric=metric,
            )
        self._adopt(booster)
        self.__dict__.pop("evals_result_", None)
        if log:
            self.evals_result_ = log
        return self

    def _objective_to_continue(self, booster: Booster) -> Any:
        """What the default objective gives way to, since another would misread the margins."""
        return booster.loss or self._default_objective

    def _own_labels(self, y: Any) -> Any:
        """`y` without the further columns that a loss takes, if it has them."""
        loss = self.get_booster().loss
        has_more = loss is not None and np.shape(y)[1:] == (loss.labels + len(loss.columns),)
        return split_columns(y, loss.columns)[0] if loss and has_more else y

    def _reading(self) -> dict[str, Any]:
        """How a `DMatrix` reads this estimator's data."""
        return {
            "missing": self.missing,
            "feature_types": self.feature_types,
            "nthread": self.n_jobs,
            "enable_categorical": self.enable_categorical,
        }

    def _plan_labels(
        self, y: Any, params: dict[str, Any], booster: Booster
    ) -> Callable[[Any], Any]:
        """Fits `params` and `booster` to the labels, and returns what makes numbers of labels."""
        if y is None:
            raise Error("`fit` requires y to be passed, but the target y is None; give it labels")
        return lambda labels: labels

    def _adopt(self, booster: Booster) -> None:
        """Makes `booster` the model, if it is one of this estimator's kind."""
        if booster._classes is not None and self._estimator_type != "classifier":
            raise TypeError("this model predicts classes; use XGBClassifier")
        self._Booster = booster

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
        """Predicts with the rounds up to `best_iteration`, if there is one and no other range."""
        return self._predict(X, output_margin, validate_features, base_margin, iteration_range)

    def _predict(
        self, X: Any, margin: bool, by_name: bool, base_margin: Any, rounds: tuple[int, int] | None
    ) -> Floats:
        booster = self.get_booster()
        return booster.inplace_predict(
            X,
            iteration_range=booster._rounds_or_best(rounds),
            predict_type="margin" if margin else "value",
            missing=self.missing,
            validate_features=by_name,
            base_margin=base_margin,
        )

    def apply(self, X: Any, iteration_range: tuple[int, int] | None = None) -> Floats:
        """The leaf that each row reaches in each tree, up to `best_iteration` if there is one."""
        booster = self.get_booster()
        rounds = booster._rounds_or_best(iteration_range)
        return booster.predict(
            DMatrix(X, **self._reading()), pred_leaf=True, iteration_range=rounds
        )

    def save_model(self, fname: FilePath) -> None:
        """As `Booster.save_model`. The file keeps the classes and the missing marker."""
        self.get_booster().save_model(fname)

    def load_model(self, fname: ModelFile) -> None:
        """As `Booster.load_model`. The model's objective replaces any but a custom one."""
        booster = Booster({"n_jobs": self.n_jobs, "device": self.device}, model_file=fname)
        # XGBoost's estimators leave their kind in the file.
        kind = json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type")
        if kind not in (None, self._estimator_type):
            raise TypeError(f"this model is a {kind}'s; load it with an estimator of that kind")
        booster.set_attr(scikit_learn=None)
        self._adopt(booster)
        if not callable(self.objective):
            self.objective = booster.loss or booster._objective()
        if _native.linear_weights(booster) is not None:
            self.booster = "gblinear"
        if "c" in (types := booster.feature_types or ()):
            self.feature_types, self.enable_categorical = types, True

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
        return _native.importance_shares(self.get_booster(), self.importance_type)

    @property
    def coef_(self) -> Floats:
        """A linear model's weights; with several outputs, a row for each."""
        if (weights := _native.linear_weights(self.get_booster())) is None:
            raise AttributeError('`coef_` exists only for `booster="gblinear"`')
        return weights[:-1, 0] if weights.shape[1] == 1 else weights[:-1].T

    @property
    def intercept_(self) -> Floats:
        """For each output, a linear model's bias, or the `base_score` of trees."""
        booster = self.get_booster()
        weights = _native.linear_weights(booster)
        return _native.base_score(booster) if weights is None else weights[-1]


def zip_evals(sets: Sequence[tuple[Any, Any]] | None, **info: Sequence[Any] | None) -> list[Rows]:
    """Each pair in `sets`, with its entry of each list in `info`."""
    sets = sets or []
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in sets):
        raise TypeError("`eval_set` is a list of pairs, as in `eval_set=[(X, y)]`")
    for name, values in info.items():
        if values is not None and len(values) != len(sets):
            raise Error(f"give a {name} for each of the {len(sets)} in `eval_set`, or for none")
    return [
        {"data": x, "label": y} | {name: None if v is None else v[i] for name, v in info.items()}
        for i, (x, y) in enumerate(sets)
    ]


def _is_same(first: Rows, second: Rows) -> bool:
    return all(first[name] is second[name] for name in first)
