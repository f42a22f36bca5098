"""Values and gradients against PyTorch's, on its `op_db`'s samples of every op that we have."""

import warnings
from itertools import islice
from operator import attrgetter

import numpy as np
import pytest

import tensorwood as tw

torch = pytest.importorskip("torch")
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.utils._pytree import tree_leaves, tree_map

pytestmark = pytest.mark.filterwarnings("ignore")

# Their values are random or unspecified, so only shapes and dtypes are compared.
UNPREDICTABLE = {
    "bernoulli", "empty", "empty_like", "exponential", "multinomial", "new_empty", "normal",
    "rand_like", "randint", "randint_like", "randn", "randn_like", "uniform",
    "nn.functional.alpha_dropout", "nn.functional.dropout", "nn.functional.dropout2d",
}  # fmt: skip

# Entries that are not a plain call of the function or method of their name.
ADAPTERS = {
    # PyTorch leaves the order of ties open, and integer samples have many.
    "sort": lambda lib, x, *a, **k: lib.sort(x, **by_name(a, k) | {"stable": True}),
    "argsort": lambda lib, x, *a, **k: lib.argsort(x, **by_name(a, k) | {"stable": True}),
    "topk": lambda lib, x, *a, **k: lib.topk(x, *a, **k)[: 1 + x.is_floating_point()],
    "kthvalue": lambda lib, x, *a, **k: lib.kthvalue(x, *a, **k)[: 1 + x.is_floating_point()],
    "nn.functional.scaled_dot_product_attention": lambda lib, *a, **k: attend(lib, *a, **k),
    "slice": lambda lib, *a, **k: (tw.Tensor if lib is tw else torch.ops.aten).slice(*a, **k),
    "T": lambda lib, x: x.T,
    "mT": lambda lib, x: x.mT,
    "where": lambda lib, x, condition, other: lib.where(condition, x, other),
    "polygamma": lambda lib, x, n: lib.polygamma(n, x),
    "special.polygamma": lambda lib, x, n: lib.special.polygamma(n, x),
    "zero_": lambda lib, x: x.clone().zero_(),
    "uniform": lambda lib, x, *a, **k: x.detach().clone().uniform_(*a, **k),
    "exponential": lambda lib, x, *a, **k: x.detach().clone().exponential_(*a, **k),
    "einsum": lambda lib, operands, equation: lib.einsum(equation, *operands),
    "nn.functional.embedding": lambda lib, weight, ids, **k: lib.nn.functional.embedding(
        ids, weight, **k
    ),
    "nn.functional.embedding_bag": lambda lib, weight, ids, **k: lib.nn.functional.embedding_bag(
        ids, weight, **k
    ),
}

# Entries of a name that we have, for what we do not.
OUT_OF_SCOPE = {
    "normal.in_place",  # `normal_`, under the name of the function
    "nn.functional.batch_norm.without_cudnn",
    "norm.nuc",  # needs singular values
}

# Samples that we refuse on purpose: a pattern in the error, by entry ("*" is any).
REFUSALS = {
    "linalg.norm": ["needs singular values"],
    "linalg.matrix_norm": ["needs singular values"],
    "nn.functional.batch_norm": ["channels, ...], not [0]"],  # an empty vector has no channels
    "addmv": ["cannot scale integers"],  # PyTorch truncates the scale
    "baddbmm": ["cannot scale integers"],
    "arange": ["cannot count in steps"],  # PyTorch truncates the step, so 0.5 gives only zeros
    "*": ["memory_format", "channels_last"],
}


# At zero, where a norm has no second derivative, PyTorch gives NaN and we give 0.
FIRST_ORDER_ONLY = {"linalg.norm.subgradients_at_zero"}

# Gradients that cancel to zero in theory leave rounding noise, which is this many times the usual.
NOISY = {
    "cov": 10,
    "nn.functional.hardsigmoid": 100,  # PyTorch rounds its slope to float32
}


# PyTorch also takes int64 for these, which no network has.
FLOATS_ONLY = {f"nn.functional.{name}" for name in ["avg_pool1d", "avg_pool2d", "conv1d", "conv2d"]}


def attend(lib, *args, **kwargs):
    """PyTorch's fused attention has no second derivative, so this asks for its plain one."""
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        return lib.nn.functional.scaled_dot_product_attention(*args, **kwargs)


def by_name(args, kwargs):
    return dict(zip(["dim", "descending"], args, strict=False)) | kwargs


def find(lib, name):
    """The function, or else the method, that an entry is named for."""
    if name in ADAPTERS:
        return lambda *args, **kwargs: ADAPTERS[name](lib, *args, **kwargs)
    for owner in (lib, lib.Tensor):
        try:
            found = attrgetter(name)(owner)
        except AttributeError:
            continue
        if callable(found):
            return found
    return None


def title(op):
    return ".".join(filter(None, [op.name, op.variant_test_name]))


OURS = [op for op in op_db if find(tw, op.name) and title(op) not in OUT_OF_SCOPE]


def is_torch_only(value):
    if isinstance(value, torch.Tensor):
        return value.is_complex() or value.layout != torch.strided
    return isinstance(value, complex) or (isinstance(value, torch.dtype) and value.is_complex)


def to_numpy(value):
    if not hasattr(value, "detach"):
        return np.asarray(value)
    return (value.float() if str(value.dtype).endswith("bfloat16") else value).numpy(force=True)


def run(lib, name, sample, orders):
    """The outputs, then each order of gradients, as lists of tensors."""
    leaves = []

    def move(value):
        if isinstance(value, torch.dtype | torch.memory_format | torch.layout):
            return getattr(lib, str(value).removeprefix("torch."))
        if isinstance(value, torch.device):
            return lib.device(value.type)
        if isinstance(value, torch.Size):
            return tuple(value)
        if isinstance(value, slice):
            return value
        if not torch.is_tensor(value):
            return value
        moved = lib.tensor(to_numpy(value)).to(move(value.dtype))
        if value.requires_grad:
            leaves.append(moved.requires_grad_())
        return moved

    first, args, kwargs = tree_map(move, (sample.input, sample.args, sample.kwargs))
    result = find(lib, name)(first, *args, **kwargs)
    levels = [list(result) if isinstance(result, tuple | list) else [result]]
    rng = np.random.default_rng(0)
    for _ in range(orders if leaves else 0):
        weighted = [(t, rng.normal(size=np.shape(to_numpy(t)))) for t in levels[-1]]
        live = [(t * lib.tensor(w)).sum() for t, w in weighted if getattr(t, "requires_grad", 0)]
        levels.append(
            lib.autograd.grad(sum(live), leaves, create_graph=orders > 1, materialize_grads=True)
            if live
            else [lib.zeros_like(leaf) for leaf in leaves]
        )
    return levels


def compare(op, sample, orders):
    """Returns whether the sample was compared, rather than refused on purpose."""
    expected = run(torch, op.name, sample, orders)
    try:
        found = run(tw, op.name, sample, orders)
    except tw.Error as error:
        if any(word in str(error) for name in ("*", op.name) for word in REFUSALS.get(name, ())):
            return False
        raise
    is_random = op.name in UNPREDICTABLE or sample.kwargs.get("dropout_p", 0) > 0
    for order, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        for a, b in zip(ours, theirs, strict=True):
            kinds = [str(getattr(x, "dtype", type(x))).split(".")[-1] for x in (a, b)]
            a, b = to_numpy(a), to_numpy(b)
            assert (a.shape, kinds[0]) == (b.shape, kinds[1]), f"order {order}"
            if is_random:
                continue
            if b.dtype.kind != "f":
                np.testing.assert_array_equal(a, b, err_msg=f"order {order}")
                continue
            widths = [
                x.itemsize
                for x in tree_leaves((sample.input, sample.args, sample.kwargs))
                if torch.is_tensor(x) and x.is_floating_point()
            ]
            narrowest = 2 if "16" in kinds[1] else min([b.itemsize, *widths])
            tolerance = {2: 1e-2, 4: 1e-4, 8: 1e-9}[narrowest] * NOISY.get(op.name, 1)
            scale = np.abs(b[np.isfinite(b)]).max(initial=1)
            np.testing.assert_allclose(
                a, b, tolerance, tolerance * scale / 10, err_msg=f"order {order}"
            )
    return True


@pytest.mark.parametrize("op", OURS, ids=title)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "bool"])
def test_equals_pytorch(op, dtype):
    dtype = getattr(torch, dtype)
    if dtype not in op.supported_dtypes("cpu"):
        pytest.skip("PyTorch does not support it")
    if op.name in FLOATS_ONLY and not dtype.is_floating_point:
        pytest.skip("we take only floats")
    tracks = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    orders = [0] if not tracks else [1, 2] if op.supports_gradgrad and dtype.itemsize == 8 else [1]
    orders = orders[:1] if title(op) in FIRST_ORDER_ONLY else orders
    compared = 0
    samples = op.sample_inputs("cpu", dtype, requires_grad=tracks)
    for number, sample in enumerate(samples if dtype.is_floating_point else islice(samples, 20)):
        if any(map(is_torch_only, tree_leaves((sample.input, sample.args, sample.kwargs)))):
            continue
        try:
            compared += all(compare(op, sample, order) for order in orders)
        except Exception as error:
            error.add_note(f"sample {number}: {sample.summary()}")
            raise
    assert compared


def test_enough_entries_are_covered():
    assert len([op for op in OURS if op.name not in UNPREDICTABLE]) >= 150
