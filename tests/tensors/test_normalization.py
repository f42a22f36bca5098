"""The fused layers and class losses, on inputs large and ragged enough to reach all their loops."""

import numpy as np
import pytest
import torch

import tensorwood as tw


def outcome(library, layer, arrays):
    """The layer's result and the gradients of its inputs."""
    leaves = [library.tensor(array, requires_grad=True) for array in arrays]
    out = layer(library, *leaves)
    grad = np.random.default_rng(1).normal(size=tuple(out.shape)).astype(arrays[0].dtype)
    grads = library.autograd.grad(out, leaves, library.tensor(grad))
    return [part.detach().numpy() for part in (out, *grads)]


def compare(layer, *shapes):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(2, 3, shape) for shape in shapes]
    expected = outcome(torch, layer, arrays)
    for dtype, tolerance in (("f8", 1e-10), ("f4", 2e-5)):
        results = outcome(tw, layer, [array.astype(dtype) for array in arrays])
        for ours, theirs in zip(results, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, 0, tolerance * np.abs(theirs).max())


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize(
    "shape",
    [(9001, 2), (301, 3), (1001, 21), (33, 301), (50, 7, 3), (50, 7, 11), (2, 150, 203)],
    ids=str,
)
def test_softmax(name, shape):
    compare(lambda t, x: getattr(t, name)(x, 1), shape)


@pytest.mark.parametrize("shape", [(1001, 3), (301, 77), (5, 4500)], ids=str)
def test_layer_norm(shape):
    row = shape[1:]
    compare(lambda t, x, w, b: t.nn.functional.layer_norm(x, row, w, b), shape, row, row)
    compare(lambda t, x, w: t.nn.functional.rms_norm(x.t(), row, w, 1e-6), shape[::-1], row)


@pytest.mark.parametrize("shape", [(1301, 38), (131, 6, 5), (7, 6, 31, 29)], ids=str)
def test_channel_norms(shape):
    shapes = shape, shape[1], shape[1]
    compare(lambda t, x, w, b: t.nn.functional.batch_norm(x, None, None, w, b, True), *shapes)
    compare(lambda t, x, w, b: t.nn.functional.group_norm(x, 2, w, b), *shapes)


def test_running_statistics_train_then_serve():
    batches = np.random.default_rng(0).normal(5, 2, (3, 40, 6))

    def served(t):
        mean, variance = t.ones(6, 2, dtype=t.float64).unbind(1)
        for batch in batches:
            t.nn.functional.batch_norm(t.tensor(batch), mean, variance, training=True, momentum=0.3)
        return t.nn.functional.batch_norm(t.tensor(batches[0]), mean, variance).numpy()

    np.testing.assert_allclose(served(tw), served(torch), 1e-10)


def test_batch_norm_survives_a_large_mean():
    values = (1e4 + np.random.default_rng(0).normal(size=(3000, 8))).astype("f4")
    variance = tw.ones(8)
    tw.nn.functional.batch_norm(tw.tensor(values), tw.zeros(8), variance, None, None, True, 1.0)
    np.testing.assert_allclose(variance.numpy(), values.astype("f8").var(0, ddof=1), 1e-5)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize(("shape", "smoothing"), [((7001, 5), 0.0), ((301, 5, 23), 0.2)], ids=str)
def test_cross_entropy(shape, smoothing, reduction):
    rng = np.random.default_rng(0)
    target, weight = rng.integers(5, size=shape[:1] + shape[2:]), rng.random(5)
    options = {"ignore_index": 3, "reduction": reduction, "label_smoothing": smoothing}

    def loss(t, x):
        weights = t.tensor(weight, dtype=x.dtype)
        return t.nn.functional.cross_entropy(x, t.tensor(target), weights, **options)

    compare(loss, shape)


@pytest.mark.parametrize(
    "layer",
    [
        lambda t, x, w: x.softmax(1) * w,
        lambda t, x, w: t.nn.functional.layer_norm(x, w.shape, w, w),
        lambda t, x, w: t.nn.functional.batch_norm(x, None, None, w, w, True),
    ],
)
def test_bits_depend_on_neither_threads_nor_simd(layer):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=shape).astype("f4") for shape in ((2201, 141), 141)]

    def bits(threads, simd):
        with tw.knobs.patch("threads", threads), tw.knobs.patch("simd", simd):
            return [part.tobytes() for part in outcome(tw, layer, arrays)]

    assert bits(1, "scalar") == bits(3, "auto")


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda f, x: f.cross_entropy(x, tw.tensor([0, 3])), "target 3 is out of bounds for 3"),
        (lambda f, x: f.nll_loss(x, tw.tensor([0, -1])), "target -1 is out of bounds"),
        (lambda f, x: f.cross_entropy(x, tw.zeros(2)), r"\.long\(\)"),
        (lambda f, x: f.cross_entropy(x, tw.tensor([[0], [1]])), r"target of shape \[2\]"),
        (lambda f, x: f.layer_norm(x, [2]), r"ends with normalized_shape \[2\]"),
        (lambda f, x: f.layer_norm(x, [3], tw.ones(3).double()), "weight of float64"),
        (lambda f, x: f.batch_norm(x[:1], None, None, training=True), "more than 1 value"),
        (lambda f, x: f.batch_norm(x, None, None), "running_mean and running_var"),
        (lambda f, x: f.group_norm(x, 2), "divides the 3 channels"),
    ],
)
def test_errors(work, message):
    with pytest.raises(Exception, match=message):
        work(tw.nn.functional, tw.ones(2, 3))
