"""Explanations of a model's predictions."""

from typing import Any

from .._errors import Error
from .booster import Booster, booster_of
from .dmatrix import DMatrix, Floats

__all__ = ["shap_values"]


def shap_values(
    model: Any,
    X: Any,
    *,
    X_background: None = None,
    output_margin: bool = False,
    iteration_range: tuple[int, int] | None = None,
    missing: float | None = None,
    validate_features: bool = True,
) -> tuple[Floats, Floats]:
    """Each feature's SHAP value and the bias, which for each row add up to the margin.

    Args:
        model: A `Booster`, or an estimator, which stops at its best round.
        X: A `DMatrix`, or anything that makes one.
        output_margin: Changes nothing: as in XGBoost, it is always the margin that is explained.
    """
    if X_background is not None:
        raise NotImplementedError("`X_background` is not supported: the trees' covers stand for it")
    booster = booster_of(model)
    if isinstance(X, DMatrix):
        if missing is not None:
            raise Error("a DMatrix has its own `missing`; give it there")
    else:
        X = DMatrix(
            X,
            missing=getattr(model, "missing", None) if missing is None else missing,
            nthread=getattr(model, "n_jobs", None),
            feature_types=getattr(model, "feature_types", None),
        )
    if not isinstance(model, Booster):
        iteration_range = booster._rounds_or_best(iteration_range)
    values = booster.predict(
        X,
        pred_contribs=True,
        validate_features=validate_features,
        iteration_range=iteration_range or (0, 0),
    )
    return values[..., :-1], values[..., -1]
