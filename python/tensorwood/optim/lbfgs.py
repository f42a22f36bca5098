"""Limited-memory BFGS (Nocedal and Wright, Numerical Optimization, chapters 3 and 7)."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorwood as tw
from tensorwood import Tensor
from tensorwood.nn.utils import parameters_to_vector, vector_to_parameters

from .optimizer import Optimizer, ParamsT

# The constants of Wolfe's two conditions.
_DECREASE, _FLATNESS = 1e-4, 0.9


class _Point(NamedTuple):
    """The loss at a distance along a direction."""

    distance: float
    loss: float
    slope: float
    grad: Tensor


class LBFGS(Optimizer):
    """A quasi-Newton method for smooth losses over a whole data set.

    One `step` runs up to `max_iter` iterations. `line_search_fn` may be "strong_wolfe".
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        *,
        maximize: bool = False,
    ) -> None:
        options = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
            "maximize": maximize,
        }
        super().__init__(params, options)

    def _check_options(self, group: dict[str, Any]) -> None:
        if self.param_groups:
            raise ValueError("LBFGS moves all parameters together, so it takes only one group")
        if not group["lr"] >= 0:
            raise ValueError(f"LBFGS: `lr` must be at least 0, not {group['lr']}")
        if (search := group["line_search_fn"]) not in (None, "strong_wolfe"):
            raise ValueError(f'LBFGS: `line_search_fn` is None or "strong_wolfe", not {search!r}')

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """`closure` zeroes the gradients, computes the loss, runs `backward` and returns it."""
        if closure is None:
            raise TypeError("LBFGS.step needs a closure that computes the loss and its gradients")
        with tw.enable_grad():
            first_loss = closure()
        with tw.no_grad():
            self._descend(closure, first_loss)
        return first_loss

    def _measure(self, loss: Any) -> tuple[float, Tensor]:
        """The loss and the gradient to minimise, just after the closure has run."""
        group = self.param_groups[0]
        grads = (tw.zeros_like(p) if p.grad is None else p.grad for p in group["params"])
        sign = -1 if group["maximize"] else 1
        return sign * float(loss), sign * parameters_to_vector(grads)

    def _descend(self, closure: Callable[[], Any], first_loss: Any) -> None:
        group = self.param_groups[0]
        params, least_change = group["params"], group["tolerance_change"]
        state = self.state[params[0]]
        state.setdefault("n_iter", 0)
        state["func_evals"] = state.get("func_evals", 0) + 1
        last_eval = state["func_evals"] - 1 + group["max_eval"]
        loss, grad = self._measure(first_loss)

        def probe(distance: float) -> _Point:
            vector_to_parameters(origin.add(direction, alpha=distance), params)
            with tw.enable_grad():
                result = closure()
            state["func_evals"] += 1
            loss, grad = self._measure(result)
            return _Point(distance, loss, float(grad.dot(direction)), grad)

        for remaining in reversed(range(group["max_iter"])):
            if _largest(grad) <= group["tolerance_grad"]:
                break
            state["n_iter"] += 1
            direction = _direction(state, grad, group["history_size"])
            distance = float(group["lr"])
            if state["n_iter"] == 1:
                distance /= max(1.0, float(grad.abs().sum()))
            state.update(d=direction, t=distance, prev_flat_grad=grad, prev_loss=loss)
            start = _Point(0.0, loss, float(grad.dot(direction)), grad)
            if start.slope > -least_change:
                break
            origin, reach = parameters_to_vector(params), _largest(direction)
            if group["line_search_fn"]:
                probes = last_eval - state["func_evals"]
                end = _strong_wolfe(probe, start, distance, probes, 1e-9 / reach)
            elif remaining:
                end = probe(distance)
            else:
                # The next call evaluates this point anyway.
                end = start._replace(distance=distance)
            vector_to_parameters(origin.add(direction, alpha=end.distance), params)
            state["t"], loss, grad = end.distance, end.loss, end.grad
            has_stalled = (
                end.distance * reach <= least_change or abs(loss - start.loss) < least_change
            )
            if has_stalled or state["func_evals"] >= last_eval:
                break


def _largest(vector: Tensor) -> float:
    return float(vector.abs().max())


def _direction(state: dict[str, Any], grad: Tensor, history_size: int) -> Tensor:
    """Remembers the last move, and applies the inverse Hessian that the history implies."""
    history = changes, moves, inverses = [
        state.setdefault(k, []) for k in ("old_dirs", "old_stps", "ro")
    ]
    state.setdefault("H_diag", 1)
    if "d" in state:
        change, move = grad - state["prev_flat_grad"], state["d"] * state["t"]
        # A move without positive curvature would make the estimate indefinite.
        if (curvature := float(change.dot(move))) > 1e-10:
            for kept, newest in zip(history, (change, move, 1 / curvature), strict=True):
                kept.append(newest)
                del kept[: max(len(kept) - history_size, 0)]
            state["H_diag"] = curvature / float(change.dot(change))
    pairs = list(zip(changes, moves, map(float, inverses), strict=True))
    direction, shares = -grad, []
    for change, move, inverse in reversed(pairs):
        shares.append(inverse * float(move.dot(direction)))
        direction.add_(change, alpha=-shares[-1])
    direction.mul_(state["H_diag"])
    for change, move, inverse in pairs:
        direction.add_(move, alpha=shares.pop() - inverse * float(change.dot(direction)))
    return direction


def _cubic_minimum(a: _Point, b: _Point, low: float, high: float) -> float:
    """Where the cubic through two points is least from `low` to `high`, or else the middle."""
    try:
        bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.distance - b.distance)
        root = math.copysign(math.sqrt(bend**2 - a.slope * b.slope), b.distance - a.distance)
        back = (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
        best = b.distance - (b.distance - a.distance) * back
    except (ArithmeticError, ValueError):
        best = math.nan
    return (low + high) / 2 if math.isnan(best) else min(max(best, low), high)


def _strong_wolfe(
    probe: Callable[[float], _Point], start: _Point, distance: float, probes: int, finest: float
) -> _Point:
    """A point that is lower than `start` and much flatter, or the lowest that `probes` find."""
    # Once there is a `far`, such a point lies between it and `best`.
    best, far = start, None
    for _ in range(max(probes, 0) + 1):
        point, previous = probe(distance), best
        enough = start.loss + _DECREASE * distance * start.slope
        if not (point.loss <= enough and point.loss <= best.loss):
            far = point
        elif abs(point.slope) <= -_FLATNESS * start.slope:
            return point
        else:
            best = point
            if point.slope * (point.distance - previous.distance) >= 0:
                far = previous
        if far is None:
            nearest = distance + 0.01 * (distance - previous.distance)
            distance = _cubic_minimum(previous, point, nearest, 10 * distance)
            continue
        low, high = sorted((best.distance, far.distance))
        if high - low < finest:
            break
        # Keeping clear of the ends makes the bracket shrink.
        margin = (high - low) / 10
        distance = _cubic_minimum(best, far, low + margin, high - margin)
    return best
