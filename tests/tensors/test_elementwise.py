"""Element-wise operations against PyTorch, where `op_db` does not look: layouts, edges, errors."""

import itertools
import math
import operator

import numpy as np
import pytest
import torch

import tensorwood as tw

INF, NAN = math.inf, math.nan
DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
UNARY = """
    exp exp2 expm1 log log2 log10 log1p sqrt rsqrt reciprocal sin cos tan asin acos atan asinh
    acosh atanh tanh sigmoid logit erf erfc erfinv lgamma digamma sign floor round frac relu
    nan_to_num isinf isfinite signbit softplus logsigmoid elu selu hardsigmoid softshrink
"""
BINARY = "pow atan2 hypot logaddexp xlogy fmod remainder floor_divide maximum fmin copysign"
ACTIVATIONS = "leaky_relu elu hardtanh hardswish softplus logsigmoid mish silu"


def find(t, name):
    return getattr(t if hasattr(t, name) else t.nn.functional, name)


def assert_agree(f, rtol=1e-5, atol=1e-6):
    """`f` takes a library, and gives some tensors."""
    for ours, theirs in zip(f(tw), f(torch), strict=True):
        ours, theirs = ours.detach().numpy(), theirs.detach().numpy()
        np.testing.assert_allclose(ours, theirs, rtol, atol, strict=True)


def with_gradients(t, f, *inputs):
    inputs = [x.requires_grad_() for x in inputs]
    result = f(*inputs)
    seed = t.tensor(np.random.default_rng(1).uniform(1, 2, result.shape)).to(result.dtype)
    # The product's gradient is a tensor that nobody else holds, so backward may overwrite it.
    return [result, *t.autograd.grad((result * seed).sum(), inputs)]


def scattered(t, rng, shape, dtype, broadcasts=True):
    """A tensor that broadcasts to `shape`, with its dimensions in any order, and gaps."""
    if broadcasts:
        shape = [size if rng.random() < 0.75 else 1 for size in shape[rng.integers(2) :]]
    order = rng.permutation(len(shape)) if rng.random() < 0.4 else np.arange(len(shape))
    steps = [int(rng.choice([1, 1, 1, 1, 2])) for _ in shape]
    room = [shape[dim] * steps[dim] + int(rng.random() < 0.2) for dim in order]
    base = t.tensor(np.asarray(rng.integers(0, 9, room)).astype(dtype))
    whole = base.permute(np.argsort(order).tolist())
    return whole[
        tuple(slice(0, size * step, step) for size, step in zip(shape, steps, strict=True))
    ]


def any_shape(rng):
    while True:
        shape = rng.choice([1, 2, 3, 7, 24, 64, 100, 513, 2100, 9000], rng.integers(1, 5)).tolist()
        if math.prod(shape) < 100_000:
            return shape


@pytest.mark.parametrize("seed", range(80))
def test_any_layouts_and_dtypes(seed):
    def run(t):
        rng = np.random.default_rng(seed)
        shape = any_shape(rng)
        dtypes = rng.choice(DTYPES, 2) if seed % 2 else ["float32"] * 2
        a, b, mask = (scattered(t, rng, shape, dtype) for dtype in [*dtypes, "bool"])
        target = scattered(t, rng, shape, rng.choice(["float32", "float64"]), broadcasts=False)
        return [a * b, a < b, t.where(mask, a, b), target.add_(a).mul_(target), target._base]

    assert_agree(run, rtol=0, atol=0)


@pytest.mark.parametrize("seed", range(30))
def test_gradients_of_any_layouts(seed):
    def run(t):
        rng = np.random.default_rng(seed)
        shape = any_shape(rng)
        return with_gradients(t, t.addcmul, *(scattered(t, rng, shape, "float64") for _ in "abc"))

    assert_agree(run, rtol=1e-12)


@pytest.mark.parametrize(
    "shapes",
    [
        [(70, 9, 300), (9, 300), (300,)],
        [(3,), (30_001, 3), ()],
        [(1, 700), (100, 1), (1, 1)],
        [(5, 40, 1, 130), (40, 3, 130), (3, 130)],
    ],
)
def test_broadcast_gradients_are_summed_alike_on_any_threads(shapes):
    def run(t):
        rng = np.random.default_rng(0)
        inputs = (t.tensor(np.asarray(rng.uniform(size=shape), "float32")) for shape in shapes)
        return with_gradients(t, lambda x, y, z: t.lerp(x * y, y, z), *inputs)

    assert_agree(run, rtol=1e-4, atol=1e-2)
    results = []
    for threads, simd in [(1, "scalar"), (3, "auto")]:
        with tw.knobs.patch("threads", threads), tw.knobs.patch("simd", simd):
            results.append([x.detach().numpy().tobytes() for x in run(tw)])
    assert results[0] == results[1]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint8"])
@pytest.mark.parametrize("shape", [(300, 24), (130, 67), (3, 129, 64), (5, 2100), (2, 40_001)])
def test_slices_of_columns_with_broadcast_rows_and_columns(shape, dtype):
    def f(t):
        rng = np.random.default_rng(0)
        *outer, width = shape
        wide, row, column = (
            t.tensor(rng.integers(1, 9, sizes).astype(dtype))
            for sizes in [(*outer, 2 * width + 1), width, (*outer, 1)]
        )
        left, right = wide[..., :width], wide[..., width + 1 :]
        results = [left + right, left * row, column - right, column * row]
        results += [left.addcmul(column, row, value=2), t.maximum(right, column)]
        left.add_(row)
        right.mul_(column)
        return [*results, wide]

    assert_agree(f)


def test_results_are_laid_out_like_their_operands():
    for t in (tw, torch):
        x = t.ones(2, 3, 4).permute(2, 0, 1)
        assert (x + 1).stride() == (x * t.ones(3)).stride() == (x > 0).stride() == (1, 12, 4)


@pytest.mark.parametrize("name", ["add", "mul", "truediv", "floordiv", "pow", "lt", "and_"])
def test_promotion(name):
    def operands(t):
        dtypes = [getattr(t, dtype) for dtype in DTYPES]
        return [t.full(shape, 3).to(d) for d in dtypes for shape in [(2,), ()]] + [True, 2, 2.5]

    def outcome(a, b):
        try:
            result = getattr(operator, name)(a, b)
        except (RuntimeError, TypeError):
            return None
        return str(result.dtype).split(".")[1], pytest.approx(result.tolist(), rel=1e-3)

    pairs = (itertools.product(operands(t)[:-3], operands(t)) for t in (tw, torch))
    for ours, theirs in zip(*pairs, strict=True):
        if expected := outcome(*theirs):
            assert outcome(*ours) == (expected[0], expected[1].expected), theirs


EDGES = [-INF, -1e30, -100.0, -3.0, -1.0, -0.5, -1e-20, -0.0, 0.0, 1e-20, 0.5, 1.0, 3.0, 89.0, 1e30]
EDGES += [INF, NAN]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", UNARY.split())
def test_edges_of_one_operand(name, dtype):
    # Below the least normal number, libraries round as they please.
    assert_agree(lambda t: [find(t, name)(t.tensor(np.array(EDGES, dtype)))], atol=1e-37)


@pytest.mark.parametrize("name", BINARY.split())
def test_edges_of_two_operands(name):
    edges = np.array(EDGES)
    assert_agree(lambda t: [find(t, name)(t.tensor(edges[:, None]), t.tensor(edges))], atol=0)


def test_hyperbolic_functions_overflow_no_sooner_than_they_must():
    x = np.array(EDGES, "float32")
    with np.errstate(over="ignore"):
        for name in ("sinh", "cosh"):
            exact = getattr(np, name)(x.astype("float64")).astype("float32")
            np.testing.assert_allclose(find(tw, name)(tw.tensor(x)).numpy(), exact, rtol=1e-6)


@pytest.mark.parametrize(
    "f",
    [
        lambda t, x: x.relu() + x.abs() + x**0,
        lambda t, x: x.clamp(0, 1) + x.clamp_min(1) + x.clamp_max(-1),
        lambda t, x: x.clamp(x.detach() * 0, x.detach() * 0 + 1) + t.maximum(x, -x),
        lambda t, x: x.clamp_min(0).sqrt(),
        lambda t, x: x.abs().sqrt(),
        lambda t, x: t.where(x > 0, x.log(), 0),
        lambda t, x: t.nn.functional.binary_cross_entropy_with_logits(x, x.detach().sigmoid() / 2),
        lambda t, x: t.nn.functional.binary_cross_entropy(x.clamp(0, 1), x.detach() * 0 + 0.5),
        *(lambda t, x, name=name: find(t, name)(x) for name in ACTIVATIONS.split()),
    ],
)
def test_gradients_at_kinks_and_far_out(f):
    points = np.array([-800, -3, -1, 0, 0.5, 1, 3, 800])
    assert_agree(lambda t: with_gradients(t, lambda x: f(t, x), t.tensor(points)))


def test_an_integer_out_of_range_is_not_wrapped_before_it_is_used():
    x = tw.tensor([1, 200], dtype=tw.uint8)
    assert (x < 300).tolist() == (x < tw.tensor(300)).tolist() == [True, True]
    assert (x == -56).tolist() == [False, False]
    assert (x // 300).tolist() == [0, 0]
    assert (x + 300).tolist() == [45, 244]
    assert (tw.tensor([-(2**63)]) // -1).tolist() == [-(2**63)]


def test_any_byte_but_zero_is_true():
    x, y = (tw.from_numpy(np.array(b, "uint8").view(bool)) for b in ([16, 2, 0], [16, 1, 0]))
    assert (x * y).tolist() == (x & y).tolist() == [True, True, False]
    assert (~x).tolist() == [False, False, True]
    assert tw.equal(x, y)


@pytest.mark.parametrize(
    "change",
    [
        lambda t, y, x: y.mul_(x).add_(y),
        lambda t, y, x: y.div_(x).sin_(),
        lambda t, y, x: y.exp_(),
        lambda t, y, x: y[1:, ::2].mul_(x[0, :2]),
        lambda t, y, x: y[0].add_(y[1], alpha=3),
        lambda t, y, x: y[:, 0].sub_(y[:, 1]),
        lambda t, y, x: y.masked_fill_(x > 4, x[0, 0]),
        lambda t, y, x: y.gt_(3),
        lambda t, y, x: t.nn.functional.silu(y, inplace=True),
    ],
)
def test_gradients_through_a_change_in_place(change):
    def f(t, x):
        y = x * 1.5
        change(t, y, x)
        return y

    points = np.arange(1.0, 10).reshape(3, 3)
    assert_agree(lambda t: with_gradients(t, lambda x: f(t, x), t.tensor(points)))


def test_backward_keeps_only_what_it_needs():
    x = tw.ones(3, requires_grad=True)
    y = x + 1
    kept_nothing, kept_result, kept_input = y * 2, y.relu(), y.log()
    y.add_(1)
    (kept_nothing + kept_result).sum().backward()
    assert x.grad.tolist() == [3, 3, 3]
    with pytest.raises(RuntimeError, match=r"inplace|in-place|in place"):
        kept_input.sum().backward()


def test_backward_leaves_a_gradient_that_others_hold():
    x, seed = tw.ones(3, requires_grad=True), tw.ones(3)
    seen = []
    y = x * 2
    y.register_hook(seen.append)
    (y * 3).backward(seed)
    assert (seed.tolist(), seen[0].tolist(), x.grad.tolist()) == ([1] * 3, [3] * 3, [6] * 3)


def test_inplace_returns_its_input():
    x = tw.tensor([-1.0, 2.0])
    assert tw.nn.functional.relu(x, inplace=True) is x
    assert x.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("message", "f"),
    [
        (r"add: shapes \[4\] and \[3\]", lambda x, n: x + x[:3]),
        ("cannot be written into a tensor of int64", lambda x, n: n.mul_(0.5)),
        (r"gives shape \[4, 4\]", lambda x, n: x.add_(x[:, None].clone())),
        ("single memory location", lambda x, n: x[1:].add_(x[:-1])),
        ("single memory location", lambda x, n: x[:1].expand(4).add_(1)),
        ("ZeroDivisionError", lambda x, n: n // 0),
        ("ZeroDivisionError", lambda x, n: 5 % n),
        ("negative power", lambda x, n: n**-1),
        ("bool", lambda x, n: 1 - (x > 0)),
        ("bool", lambda x, n: -(x > 0)),
        ("integers or bool", lambda x, n: x & x),
        ("needs floats", lambda x, n: tw.nn.functional.gelu(n)),
        ("bool mask", lambda x, n: x.masked_fill(n, 0)),
        ("overflow", lambda x, n: x.masked_fill(x > 0, 1e300)),
        ("rounding_mode", lambda x, n: x.div(x, rounding_mode="up")),
        ("from 0 to 1", lambda x, n: tw.nn.functional.binary_cross_entropy(x, x)),
        ("reduction", lambda x, n: tw.nn.functional.mse_loss(x, x, reduction="max")),
    ],
)
def test_refusals(message, f):
    with pytest.raises(RuntimeError, match=message):
        f(tw.arange(4.0), tw.arange(4))


def test_a_loss_warns_of_broadcasting():
    with pytest.warns(UserWarning, match=r"\[4, 1\].*\[4\]"):
        tw.nn.functional.mse_loss(tw.ones(4, 1), tw.ones(4))
