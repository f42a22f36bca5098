"""Sums, extremes, variances, norms and scans, along every kind of dimension."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

Case = Callable[[ModuleType], Callable[[], object]]
SQUARE = (2048, 2048)


def case(work: Callable[[Any], object], shape: tuple[int, ...] = SQUARE, dtype: str = "f4") -> Case:
    def prepare(t: ModuleType) -> Callable[[], object]:
        values = np.random.default_rng(0).normal(0, 3, shape)
        x = t.tensor(values > 0 if dtype == "bool" else values.astype(dtype))
        return lambda: work(x)

    return prepare


def with_gradient(work: Callable[[Any], Any], shape: tuple[int, ...] = SQUARE) -> Case:
    def prepare(t: ModuleType) -> Callable[[], object]:
        x = t.tensor(np.random.default_rng(0).normal(size=shape).astype("f4"), requires_grad=True)
        grad = work(x).detach().clone()
        return lambda: t.autograd.grad(work(x), x, grad)

    return prepare


CASES = {
    "sum": case(lambda x: x.sum()),
    "sum of rows": case(lambda x: x.sum(1)),
    "sum of columns": case(lambda x: x.sum(0)),
    "sum, float64": case(lambda x: x.sum(), dtype="f8"),
    "sum, int64": case(lambda x: x.sum(1), dtype="i8"),
    "sum, bool": case(lambda x: x.sum(), dtype="bool"),
    "sum, transposed": case(lambda x: x.t().sum(1)),
    "sum, every other column": case(lambda x: x[:, ::2].sum()),
    "sum, every third column": case(lambda x: x[:, ::3].sum(0)),
    "sum, broadcast": case(lambda x: x.expand(2048, 2048).sum(1), (2048, 1)),
    "sum of 3 columns": case(lambda x: x.sum(0), (1_000_000, 3)),
    "sum of rows of 3": case(lambda x: x.sum(1), (1_000_000, 3)),
    "sum of rows of 20": case(lambda x: x.sum(1), (200_000, 20)),
    "sum of rows of 50": case(lambda x: x.sum(1), (80_000, 50)),
    "sum for a bias": case(lambda x: x.sum(0), (5376, 192)),
    "sum of the middle": case(lambda x: x.sum(1), (256, 32, 512)),
    "sum around the middle": case(lambda x: x.sum((0, 2, 3)), (64, 64, 28, 28)),
    "mean and gradient": with_gradient(lambda x: x.mean(1).square()),
    "nansum": case(lambda x: x.nansum(0)),
    "prod": case(lambda x: x.prod(1)),
    "any": case(lambda x: x.any(1), dtype="bool"),
    "count_nonzero": case(lambda x: x.count_nonzero()),
    "max": case(lambda x: x.max()),
    "max, int64": case(lambda x: x.max(), dtype="i8"),
    "max of columns": case(lambda x: x.max(0)),
    "max of rows and gradient": with_gradient(lambda x: x.max(1).values),
    "amax of columns": case(lambda x: x.amax(0)),
    "amax and gradient": with_gradient(lambda x: x.amax(1)),
    "aminmax": case(lambda x: x.aminmax()),
    "argmax": case(lambda x: x.argmax()),
    "argmax of rows of 10": case(lambda x: x.argmax(1), (400_000, 10)),
    "var": case(lambda x: x.var()),
    "std of columns": case(lambda x: x.std(0)),
    "std and gradient": with_gradient(lambda x: x.std(1)),
    "norm": case(lambda x: x.norm()),
    "norm of rows": case(lambda x: x.norm(dim=1), (32768, 128)),
    "norm and gradient": with_gradient(lambda x: x.norm(dim=1)),
    "logsumexp": case(lambda x: x.logsumexp(1)),
    "cumsum": case(lambda x: x.cumsum(0), (4_000_000,)),
    "cumsum, int64": case(lambda x: x.cumsum(0), (4_000_000,), "i8"),
    "cumsum of rows": case(lambda x: x.cumsum(1)),
    "cumsum of columns": case(lambda x: x.cumsum(0)),
    "cumsum of 3 columns": case(lambda x: x.cumsum(0), (1_000_000, 3)),
    "cumsum of rows of 20": case(lambda x: x.cumsum(1), (200_000, 20)),
    "cumsum and gradient": with_gradient(lambda x: x.cumsum(1)),
}
