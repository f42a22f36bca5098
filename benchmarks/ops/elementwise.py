"""Element-wise operations on large inputs: `python benchmarks/families.py elementwise`."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

Work = Callable[[], object]
Case = Callable[[ModuleType], Work]
SQUARE = (2048, 2048)
ENSEMBLE = (256, 32, 512)


def sample(
    t: ModuleType, shape: tuple[int, ...], dtype: str, seed: int, centred: bool = False
) -> Any:
    """Floats between 0 and 1, or around 0 if `centred`, or integers from 1 to 99, or truths."""
    values = np.random.default_rng(seed).uniform(*((-3, 3) if centred else (0.01, 0.99)), shape)
    if dtype == "bool":
        return t.tensor(values < 0.5)
    return t.tensor((values if "float" in dtype else values * 100).astype(dtype))


def forward(
    f: Callable[..., Any], *shapes: tuple[int, ...], dtype: str = "float32", centred: bool = False
) -> Case:
    def case(t: ModuleType) -> Work:
        inputs = [
            sample(t, shape, dtype, seed, centred) for seed, shape in enumerate(shapes or [SQUARE])
        ]
        return lambda: f(t, *inputs)

    return case


def with_backward(f: Callable[..., Any], *shapes: tuple[int, ...], centred: bool = False) -> Case:
    def case(t: ModuleType) -> Work:
        inputs = [
            sample(t, s, "float32", k, centred).requires_grad_()
            for k, s in enumerate(shapes or [SQUARE])
        ]
        seed = f(t, *inputs).detach().clone()
        return lambda: t.autograd.grad(f(t, *inputs), inputs, seed)

    return case


def function(name: str) -> Callable[..., Any]:
    return lambda t, *inputs: getattr(t if hasattr(t, name) else t.nn.functional, name)(*inputs)


def masked(f: Callable[..., Any]) -> Case:
    def case(t: ModuleType) -> Work:
        x, mask = sample(t, SQUARE, "float32", 0), sample(t, SQUARE, "bool", 1)
        return lambda: f(t, x, mask)

    return case


def add(_: ModuleType, x: Any, y: Any) -> Any:
    return x + y


def mul(_: ModuleType, x: Any, y: Any) -> Any:
    return x * y


PAIR = (SQUARE, SQUARE)
UNARY = "exp log log1p sqrt rsqrt sigmoid tanh sin tan asin sinh erf erfinv lgamma digamma round"
ACTIVATIONS = "relu leaky_relu elu gelu silu mish softplus hardswish glu"
BINARY = "div pow remainder floor_divide atan2 maximum logaddexp"
LOSSES = "mse_loss huber_loss binary_cross_entropy binary_cross_entropy_with_logits"

CASES: dict[str, Case] = {
    "add": forward(add, *PAIR),
    "add, in cache": forward(add, (256, 128), (256, 128)),
    "add, float64": forward(add, *PAIR, dtype="float64"),
    "add, int64": forward(add, *PAIR, dtype="int64"),
    "add, float16": forward(add, *PAIR, dtype="float16"),
    "add in place": forward(lambda t, x, y: x.add_(y), *PAIR),
    "add a transpose": forward(lambda t, x, y: x + y.T, *PAIR),
    "add a transpose, float64": forward(lambda t, x, y: x + y.T, *PAIR, dtype="float64"),
    "add two transposes": forward(lambda t, x, y: x.T + y.T, *PAIR),
    "add every other column": forward(lambda t, x, y: x[:, ::2] + y[:, 1::2], *PAIR),
    "add halves of rows of 48": forward(lambda t, x: x[:, :24] + x[:, 24:], (100_000, 48)),
    "add a row of 3": forward(add, (1_000_000, 3), (3,)),
    "add a row of 192": forward(add, (20_000, 192), (192,)),
    "mul by a number": forward(lambda t, x: x * 2.5),
    "mul by a column, rows of 3": forward(mul, (1_000_000, 3), (1_000_000, 1)),
    "mul by a column, rows of 64": forward(mul, (65_536, 64), (65_536, 1)),
    "mul by a column, rows of 2048": forward(mul, SQUARE, (2048, 1)),
    "mul, outer": forward(mul, (2048, 1), (2048,)),
    "mul by a mask": masked(mul),
    "square": forward(lambda t, x: x**2),
    "clamp": forward(lambda t, x: x.clamp(0.2, 0.8)),
    "lerp": forward(lambda t, x, y: x.lerp(y, 0.3), *PAIR),
    "addcmul": forward(lambda t, x, y: x.addcmul(y, y, value=0.5), *PAIR),
    "nan_to_num": forward(function("nan_to_num")),
    "isfinite": forward(function("isfinite")),
    "compare": forward(lambda t, x: x > 0.5),
    "compare, float64": forward(lambda t, x, y: x > y, *PAIR, dtype="float64"),
    "compare, int64": forward(lambda t, x: x == 7, dtype="int64"),
    "and, bool": forward(lambda t, x, y: x & y, *PAIR, dtype="bool"),
    "not, bool": forward(lambda t, x: ~x, dtype="bool"),
    "where": masked(lambda t, x, mask: t.where(mask, x, 0.0)),
    "masked_fill": masked(lambda t, x, mask: x.masked_fill(mask, 0.0)),
    "floor_divide, int64": forward(lambda t, x, y: x // y, *PAIR, dtype="int64"),
    "remainder by a number, int64": forward(lambda t, x: x % 7, dtype="int64"),
    **{name: forward(function(name)) for name in UNARY.split()},
    **{f"{name}, float64": forward(function(name), dtype="float64") for name in UNARY.split()},
    **{name: forward(function(name), centred=True) for name in ACTIVATIONS.split()},
    **{name: forward(function(name), *PAIR) for name in BINARY.split()},
    **{
        f"{name}, with backward": with_backward(function(name), centred=True)
        for name in ACTIVATIONS.split()
    },
    **{f"{name}, with backward": with_backward(function(name), *PAIR) for name in LOSSES.split()},
    "tanh, with backward": with_backward(function("tanh")),
    "mul, with backward": with_backward(mul, *PAIR),
    "div, with backward": with_backward(function("div"), *PAIR),
    "mul by a column, with backward": with_backward(mul, (65_536, 64), (65_536, 1)),
    "scale and shift an ensemble, with backward": with_backward(
        lambda t, x, scale, shift: x * scale + shift, ENSEMBLE, ENSEMBLE[1:], ENSEMBLE[1:]
    ),
}
