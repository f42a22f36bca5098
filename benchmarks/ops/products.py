"""Matrix products, and the ops that are built on them."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

Case = Callable[[ModuleType], Callable[[], object]]


def case(op: Callable[..., Any], *shapes: Any, dtype: str = "float32", grad: bool = False) -> Case:
    """Times `op(library, *tensors)`, and with `grad` the gradients of all its tensors too."""

    def make(t: ModuleType) -> Callable[[], object]:
        rng = np.random.default_rng(0)
        values = [rng.normal(size=shape).astype(dtype) for shape in shapes]
        tensors = [t.tensor(each, requires_grad=grad) for each in values]
        if not grad:
            return lambda: op(t, *tensors)
        seed = t.tensor(rng.normal(size=tuple(op(t, *tensors).shape)).astype(dtype))
        return lambda: t.autograd.grad(op(t, *tensors), tensors, seed)

    return make


def both(title: str, op: Callable[..., Any], *shapes: Any) -> dict[str, Case]:
    return {title: case(op, *shapes), f"{title}, backward": case(op, *shapes, grad=True)}


def functional(name: str, **settings: Any) -> Callable[..., Any]:
    return lambda t, *tensors: getattr(t.nn.functional, name)(*tensors, **settings)


def matmul(t: ModuleType, a: Any, b: Any) -> Any:
    return a @ b


def after_relu(t: ModuleType, x: Any, weight: Any) -> Any:
    return t.nn.functional.linear(x.relu(), weight).relu()


ATTENTION = "scaled_dot_product_attention"
SQUARE, IMAGES = (1024, 1024), (32, 32, 32, 32)

CASES = {
    "matmul": case(matmul, SQUARE, SQUARE),
    "matmul, transposed": case(lambda t, a, b: a.T @ b.T, SQUARE, SQUARE),
    "matmul, sliced": case(lambda t, a, b: a[:, ::2] @ b[::2, ::2], SQUARE, SQUARE),
    "matmul, float64": case(matmul, (768, 768), (768, 768), dtype="float64"),
    "matmul, int64": case(matmul, (256, 256), (256, 256), dtype="int64"),
    "matmul, Gram matrix": case(lambda t, a: a.T @ a, (100_000, 32)),
    "matmul, matrix and vector": case(matmul, (4096, 2048), (2048,)),
    "matmul, vector and matrix": case(matmul, (4096,), (4096, 2048)),
    "matmul, two vectors": case(matmul, (10_000_000,), (10_000_000,)),
    **both("matmul, small batches", lambda t, a, b: a @ b.mT, (2048, 21, 24), (2048, 21, 24)),
    **both("linear", functional("linear"), (4096, 256), (256, 256), (256,)),
    **both("linear between ReLUs", after_relu, (4096, 256), (256, 256)),
    "einsum": case(lambda t, *x: t.einsum("bfi,fio->bfo", *x), (1024, 32, 48), (32, 48, 24)),
    **both("attention, short", functional(ATTENTION), *[(256, 8, 21, 24)] * 3),
    **both("attention, causal", functional(ATTENTION, is_causal=True), *[(2, 8, 512, 64)] * 3),
    "attention, masked": case(functional(ATTENTION), *[(8, 8, 128, 32)] * 3, (128, 128)),
    "attention, dropout": case(functional(ATTENTION, dropout_p=0.1), *[(8, 8, 128, 32)] * 3),
    **both("conv2d", functional("conv2d", padding=1), IMAGES, (64, 32, 3, 3), (64,)),
    **both("conv2d, depthwise", functional("conv2d", groups=32), IMAGES, (32, 1, 3, 3)),
    **both("conv1d", functional("conv1d", stride=2), (64, 32, 512), (64, 32, 5)),
    **both("max_pool2d", functional("max_pool2d", kernel_size=2), IMAGES),
    **both("avg_pool2d", functional("avg_pool2d", kernel_size=2), IMAGES),
    **both("cdist", lambda t, *x: t.cdist(*x), (1024, 64), (1024, 64)),
    **both("cdist, p=1", lambda t, *x: t.cdist(*x, p=1), (512, 64), (512, 64)),
    **both("solve", lambda t, *x: t.linalg.solve(*x), (768, 768), (768, 16)),
    "solve, batch": case(lambda t, *x: t.linalg.solve(*x), (4096, 16, 16), (4096, 16)),
    "inverse": case(lambda t, a: t.linalg.inv(a), (512, 512)),
}
