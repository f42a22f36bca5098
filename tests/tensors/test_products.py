"""Matrix products, and the ops built on them, at sizes and strides that reach every kernel."""

import numpy as np
import pytest

import tensorwood as tw

torch = pytest.importorskip("torch")

SETTINGS = [(1, "auto"), (3, "auto"), (2, "avx2"), (2, "scalar")]


def normal(*shapes, dtype="float64"):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(dtype) for shape in shapes]


def evaluate(t, op, arrays, order=1):
    """The output and its gradients, to the given order."""
    inputs = [t.tensor(array, requires_grad=order > 0) for array in arrays]
    results = level = [op(t, *inputs)]
    for left in reversed(range(order)):
        seeds = normal(*(tuple(x.shape) for x in level), dtype=arrays[0].dtype)
        loss = sum((x * t.tensor(seed)).sum() for x, seed in zip(level, seeds, strict=True))
        level = t.autograd.grad(loss, inputs, create_graph=left > 0, materialize_grads=True)
        results = [*results, *level]
    return [result.detach().numpy() for result in results]


def check(op, arrays, order=1, tolerance=1e-9):
    for ours, theirs in zip(*(evaluate(t, op, arrays, order) for t in (tw, torch)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True)


def assert_same_bits_everywhere(op, arrays, order=1):
    outcomes = set()
    for threads, simd in SETTINGS:
        with tw.knobs.patch("threads", threads), tw.knobs.patch("simd", simd):
            outcomes.add(b"".join(x.tobytes() for x in evaluate(tw, op, arrays, order)))
    assert len(outcomes) == 1


def functional(name, **settings):
    return lambda t, *tensors: getattr(t.nn.functional, name)(*tensors, **settings)


def matmul(t, a, b):
    return a @ b


def scattered(rng, shape, dtype, zeros):
    """Small integers, whose sums are exact, with dimensions in any order, spacing or expanded."""
    order, steps = rng.permutation(len(shape)), rng.choice([0, 1, 2], len(shape), p=[0.1, 0.8, 0.1])
    room = [max(1, shape[d] * steps[d]) for d in order]
    values = (rng.integers(-4, 5, room) * (rng.random(room) >= zeros)).astype(dtype)
    index = tuple(slice(None, None, max(1, step)) for step in steps)
    view = np.broadcast_to(values.transpose(np.argsort(order))[index], shape)
    return view, tw.from_numpy(values).permute(*np.argsort(order).tolist())[index].expand(shape)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_random_shapes_and_strides_give_exact_products(dtype):
    rng = np.random.default_rng(0)
    sizes = [1, 1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 24, 31, 33, 64, 68, 130, 300]
    for _ in range(200):
        batch, (m, k, n) = int(rng.choice([1, 1, 3])), rng.choice(sizes, 3).tolist()
        if m * n < 300 and rng.random() < 0.3:
            k += 1100
        if m * k * n > 700_000:
            continue
        shapes = [(batch, m, n), (batch, m, k), (batch, k, n)]
        zeros = rng.choice([0, 0.7])
        arrays, tensors = zip(*(scattered(rng, s, dtype, zeros) for s in shapes), strict=True)
        expected = arrays[1] @ arrays[2]
        with tw.knobs.patch("simd", str(rng.choice(["auto", "auto", "avx2", "scalar"]))):
            np.testing.assert_array_equal((tensors[1] @ tensors[2]).numpy(), expected)
            np.testing.assert_array_equal(tw.baddbmm(*tensors).numpy(), arrays[0] + expected)


@pytest.mark.parametrize(
    "shapes",
    [
        [(200, 130), (130, 150)],
        [(5, 3000), (3000, 70)],
        [(900, 333), (333,)],
        [(40, 21, 24), (40, 24, 21)],
        [(9, 30, 70), (70, 66)],
    ],
)
def test_bits_do_not_depend_on_threads_or_simd(shapes):
    a, b = normal(*shapes, dtype="float32")
    for left in [a, np.maximum(a, 0)]:
        assert_same_bits_everywhere(matmul, [left, b])
        check(matmul, [left, b], tolerance=5e-4)


def test_skipping_zeros_changes_no_bit():
    a, b = normal((96, 300), (300, 192), dtype="float32")
    a = np.maximum(a, 0)
    a[7] = 0
    few_rows = [tw.tensor(rows) @ tw.tensor(b) for rows in np.split(a, 6)]
    assert (tw.tensor(a) @ tw.tensor(b)).numpy().tobytes() == tw.cat(few_rows).numpy().tobytes()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_zeros_still_meet_what_is_not_finite(bad):
    a, b = normal((96, 128), (128, 128))
    a = np.maximum(a, 0)
    a[5, 9], b[70, 100] = bad, bad
    check(matmul, [a, b], order=0)


def test_long_sums_stay_accurate():
    x = np.random.default_rng(0).random((400_000, 3), dtype="float32")
    exact = x.T.astype("float64") @ x
    np.testing.assert_allclose((tw.tensor(x).T @ tw.tensor(x)).numpy(), exact, rtol=3e-7)


def test_integers_wrap_and_halves_round_once():
    a = np.full((2, 300), 100, "int8")
    np.testing.assert_array_equal((tw.tensor(a) @ tw.tensor(a).T).numpy(), a @ a.T, strict=True)
    ones = tw.ones(5000, dtype=tw.float16)
    assert (ones @ ones).dtype == tw.float16
    assert (ones @ ones).item() == 5000


def test_gradients_are_laid_out_as_their_factors():
    x, weight = tw.ones(8, 4, 6, requires_grad=True), tw.ones(5, 6, requires_grad=True)
    members = tw.ones(4, 6, 3, requires_grad=True)
    for out in [x @ weight.T, tw.nn.functional.linear(x, weight), x.transpose(0, 1) @ members]:
        grads = tw.autograd.grad(out.sum(), [x, weight, members], allow_unused=True)
        assert all(grad.is_contiguous() for grad in grads if grad is not None)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("ab,bc,cd,d->a", [(6, 5), (5, 7), (7, 4), (4,)]),
        ("bn,anm,bm->ba", [(2, 5), (3, 5, 4), (2, 4)]),
        ("iji,j...->...i", [(3, 4, 3), (4, 2, 2)]),
        ("bA, aB", [(2, 3), (4, 1)]),
        ("ij,jk->ik", [(2, 1), (3, 4)]),
        ("ij,jk->ki", [(2, 0), (0, 4)]),
        (",i->", [(), (3,)]),
    ],
)
def test_einsum(equation, shapes):
    check(lambda t, *operands: t.einsum(equation, *operands), normal(*shapes))


@pytest.mark.parametrize(("queries", "keys"), [(1, 9), (65, 70), (130, 40)])
@pytest.mark.parametrize("kind", ["plain", "causal", "masked", "grouped"])
def test_attention(kind, queries, keys):
    seen = np.random.default_rng(1).random((queries, keys)) < 0.6
    seen[0] = False

    def attend(t, *inputs):
        settings = {
            "plain": {"scale": -0.3},
            "causal": {"is_causal": True},
            "masked": {"attn_mask": t.tensor(seen)},
            "grouped": {"enable_gqa": True},
        }
        heads = [x.transpose(1, 2) for x in inputs]
        return t.nn.functional.scaled_dot_product_attention(*heads, **settings[kind])

    shared = 2 if kind == "grouped" else 4
    arrays = normal((2, queries, 4, 5), (2, keys, shared, 5), (2, keys, shared, 9))
    check(attend, arrays)
    check(attend, arrays, order=2)


def test_attention_drops_weights_and_rescales_the_rest():
    tw.manual_seed(0)
    same = tw.zeros(100, 1)
    weights = tw.nn.functional.scaled_dot_product_attention(same, same, tw.eye(100), dropout_p=0.2)
    assert np.unique(weights.numpy()) == pytest.approx([0, 0.01 / 0.8])
    assert (weights == 0).float().mean().item() == pytest.approx(0.2, abs=0.02)


LARGER = {
    "conv2d": (
        functional("conv2d", stride=(1, 2), padding=(2, 1), dilation=(2, 1), groups=2),
        [(10, 6, 17, 20), (8, 3, 3, 4), (8,)],
    ),
    "conv2d, in bands that shift": (
        functional("conv2d", padding=2, dilation=(1, 2)),
        [(1, 24, 21, 40), (3, 24, 5, 3), (3,)],
    ),
    "conv2d, in bands with strides": (
        functional("conv2d", padding=1, stride=(2, 1)),
        [(1, 24, 41, 40), (3, 24, 3, 5)],
    ),
    "conv2d, depthwise": (
        functional("conv2d", padding=1, groups=3),
        [(9, 3, 19, 23), (6, 1, 3, 3)],
    ),
    "conv2d, a filter each": (
        functional("conv2d", padding=(3, 1), dilation=(2, 1), groups=5),
        [(9, 5, 19, 23), (5, 1, 3, 4), (5,)],
    ),
    "conv1d": (functional("conv1d", padding="same", dilation=2), [(1, 20, 300), (40, 20, 5)]),
    "max_pool2d": (
        functional("max_pool2d", kernel_size=3, stride=2, padding=1, dilation=2, ceil_mode=True),
        [(4, 5, 40, 41)],
    ),
    "avg_pool2d": (
        functional("avg_pool2d", kernel_size=(2, 5), stride=3, padding=1, ceil_mode=True),
        [(4, 5, 40, 41)],
    ),
    "attention": (functional("scaled_dot_product_attention"), [(3, 70, 17)] * 3),
    "cdist": (lambda t, *x: t.cdist(*x), [(2, 70, 19), (50, 19)]),
    "cdist, p=1.5": (lambda t, *x: t.cdist(*x, p=1.5), [(2, 40, 19), (30, 19)]),
    "solve": (lambda t, *x: t.linalg.solve(*x), [(97, 97), (97, 3)]),
    "solve, right": (lambda t, *x: t.linalg.solve(*x, left=False), [(2, 65, 65), (1, 65)]),
    "inverse": (lambda t, a: t.linalg.inv(a), [(70, 70)]),
    "slogdet": (lambda t, a: t.mul(*t.linalg.slogdet(a)), [(3, 40, 40)]),
}


@pytest.mark.parametrize("name", LARGER)
def test_larger_inputs(name):
    op, shapes = LARGER[name]
    check(op, normal(*shapes), tolerance=1e-7)
    assert_same_bits_everywhere(op, normal(*shapes, dtype="float32"))


def test_max_pool_takes_the_first_of_equals_and_any_nan():
    x = np.array([[[1, 1, -np.inf, -np.inf, np.nan, 2, 3, np.nan]]])
    check(functional("max_pool1d", kernel_size=2), [x])


F, ones = tw.nn.functional, tw.ones


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ones(2, 3) @ ones(4, 5), r"matmul.*2x3 and 4x5"),
        (lambda: ones(2, 2) @ ones(2, 2).double(), "float32 and float64"),
        (lambda: ones(2, 2).bool() @ ones(2, 2).bool(), "bool"),
        (lambda: ones(()) @ ones(2), "at least one dimension"),
        (lambda: ones(2, 3, 3) @ ones(4, 3, 3), "batch"),
        (lambda: ones(1, 1).expand(2**40, 1) @ ones(1, 1).expand(1, 2**40), "too large"),
        (lambda: tw.bmm(ones(1, 3, 3), ones(4, 3, 3)), "one size"),
        (lambda: F.linear(ones(2, 3), ones(4, 3), ones(5)), r"linear.*\[5\]"),
        (lambda: tw.einsum("ij,jk", ones(2, 3)), "2 operands"),
        (lambda: tw.einsum("ij,jk", ones(2, 3), ones(4, 5)), "3 and 4"),
        (lambda: tw.einsum("i->ii", ones(2)), "twice"),
        (lambda: tw.einsum("i.->i", ones(2)), "only letters"),
        (lambda: tw.linalg.solve(ones(3, 3), ones(3)), "singular"),
        (lambda: tw.linalg.inv(ones(3, 2)), "square"),
        (lambda: tw.cdist(ones(2, 3), ones(2, 4)), "columns"),
        (lambda: F.conv2d(ones(1, 2, 5, 5), ones(4, 3, 3, 3)), "needs 3 channels"),
        (lambda: F.conv2d(ones(1, 1, 2, 2), ones(1, 1, 3, 3)), "more padding"),
        (lambda: F.conv1d(ones(1, 1, 5), ones(1, 1, 3), stride=0), "stride"),
        (lambda: F.conv1d(ones(1, 1, 5), ones(1, 1, 3), stride=2, padding="same"), "stride of 1"),
        (lambda: F.max_pool2d(ones(1, 4, 4), 2, padding=2), "half the kernel"),
        (lambda: F.scaled_dot_product_attention(ones(2, 3), ones(2, 4), ones(2, 4)), "features"),
    ],
)
def test_bad_arguments_are_explained(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()
