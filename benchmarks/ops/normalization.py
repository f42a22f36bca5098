"""Softmax, normalisation layers and class losses: alone, and with their gradients."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

Case = Callable[[ModuleType], Callable[[], object]]
Layer = Callable[..., Any]


def cases(title: str, layer: Layer, shape: tuple[int, ...], dtype: str = "f4") -> dict[str, Case]:
    """Calls `layer(functional, input, weight, bias, buffers, targets)`, sized by dimension 1."""

    def prepare(t: ModuleType, backward: bool) -> Callable[[], object]:
        rng = np.random.default_rng(0)
        sizes = (shape, shape[1], shape[1])
        leaves = [t.tensor(rng.normal(size=s).astype(dtype), requires_grad=backward) for s in sizes]
        buffers = [t.tensor(np.ones(shape[1], dtype)) for _ in range(2)]
        arguments = (t.nn.functional, *leaves, buffers, t.tensor(rng.choice(shape[1], shape[0])))
        if not backward:
            return lambda: layer(*arguments)
        grad = layer(*arguments).detach().clone()
        return lambda: t.autograd.grad(layer(*arguments), leaves, grad, allow_unused=True)

    return {
        title: lambda t: prepare(t, False),
        f"{title}, gradient": lambda t: prepare(t, True),
    }


def softmax(f: ModuleType, x: Any, *_: Any) -> Any:
    return f.softmax(x, 1)


def layer_norm(f: ModuleType, x: Any, weight: Any, bias: Any, *_: Any) -> Any:
    return f.layer_norm(x, weight.shape, weight, bias)


def batch_norm(f: ModuleType, x: Any, weight: Any, bias: Any, buffers: Any, _: Any) -> Any:
    return f.batch_norm(x, *buffers, weight, bias, True)


def cross_entropy(f: ModuleType, x: Any, *rest: Any) -> Any:
    return f.cross_entropy(x, rest[-1])


CASES = {
    **cases("softmax of 2", softmax, (200_000, 2)),
    **cases("softmax of 21", softmax, (43_008, 21)),
    **cases("softmax of 100", softmax, (10_000, 100)),
    **cases("softmax of 1000", softmax, (2048, 1000)),
    **cases("softmax of 1000, float64", softmax, (1024, 1000), "f8"),
    **cases("softmax of columns", softmax, (1, 1024, 1024)),
    **cases("softmax, transposed", lambda f, x, *_: f.softmax(x.t(), 1), (1024, 1024)),
    **cases("layer_norm of 32", layer_norm, (32_768, 32)),
    **cases("layer_norm of 192", layer_norm, (5376, 192)),
    **cases("layer_norm of 2048", layer_norm, (2048, 2048)),
    **cases("rms_norm", lambda f, x, w, *_: f.rms_norm(x, w.shape, w), (5376, 192)),
    **cases("batch_norm of 128 rows", batch_norm, (128, 32)),
    **cases("batch_norm of a table", batch_norm, (8192, 256)),
    **cases("batch_norm of images", batch_norm, (32, 64, 28, 28)),
    **cases("batch_norm, eval", lambda f, x, w, b, r, _: f.batch_norm(x, *r, w, b), (8192, 256)),
    **cases("group_norm", lambda f, x, w, b, *_: f.group_norm(x, 8, w, b), (32, 64, 28, 28)),
    **cases("cross_entropy of 7", cross_entropy, (100_000, 7)),
    **cases("cross_entropy of 1000", cross_entropy, (2048, 1000)),
    **cases("normalize", lambda f, x, *_: f.normalize(x), (8192, 256)),
}
