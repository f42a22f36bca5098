"""An estimator's parameters."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from .._signatures import allow_positional
from ..callback import TrainingCallback
from ..compat import XGBModelBase
from ._adapters import LabelsFirstMetric, LabelsFirstObjective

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


class Parameters(XGBModelBase):
    """Keeps parameters as scikit-learn wants: unchanged, in attributes of the same names."""

    booster: str | None
    callbacks: Sequence[TrainingCallback] | None
    early_stopping_rounds: int | None
    feature_types: Sequence[str] | None
    objective: str | LabelsFirstObjective | None

    @allow_positional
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
        monotone_constraints: Sequence[int] | Mapping[str, int] | str | None = None,
        interaction_constraints: Sequence[Sequence[int | str]] | str | None = None,
        importance_type: str | None = None,
        device: str | None = None,
        validate_parameters: bool | None = None,
        enable_categorical: bool = True,
        feature_types: Sequence[str] | None = None,
        feature_weights: Any = None,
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
        """Changes parameters for the next `fit`."""
        extra = getattr(self, "kwargs", {})
        named = self.get_params().keys() - extra.keys()
        for name, value in params.items():
            if name in named:
                setattr(self, name, value)
            else:
                self.kwargs = extra = extra | {name: value}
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


def _named_params(cls: type) -> dict[str, Any]:
    """The parameters of the class's own constructor, with their defaults."""
    init = vars(cls).get("__init__")
    parameters = list(inspect.signature(init).parameters.values())[1:] if init else []
    return {
        p.name: p.default for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }


_NAMED_PARAMS = _named_params(Parameters)
