"""Random ops follow their laws, and depend on the seed alone."""

import itertools
from collections import Counter

import numpy as np
import pytest
from scipy import stats

import tensorwood as tw
from tensorwood.nn import functional as F

N = 50_000
UNLIKELY = 1e-4


@pytest.fixture(autouse=True)
def seeded():
    tw.manual_seed(7)


def truncated(mean, std, a, b):
    law = stats.truncnorm((a - mean) / std, (b - mean) / std, mean, std)
    return lambda x: tw.nn.init.trunc_normal_(x, mean, std, a, b), law


LAWS = {
    "rand": (tw.rand_like, stats.uniform()),
    "randn": (tw.randn_like, stats.norm()),
    "uniform_": (lambda x: x.uniform_(-2, 5), stats.uniform(-2, 7)),
    "normal_": (lambda x: x.normal_(3, 0.5), stats.norm(3, 0.5)),
    "normal": (lambda x: tw.normal(x.fill_(1), tw.full_like(x, 2)), stats.norm(1, 2)),
    "exponential_": (lambda x: x.exponential_(4), stats.expon(0, 0.25)),
    "truncated": truncated(0, 1, -2, 2),
    "truncated narrowly": truncated(1, 2, 0, 3),
    "truncated in the tail": truncated(0, 1, 6, np.inf),
    "truncated in the lower tail": truncated(1, 0.5, -9, 0.5),
    "truncated far and narrowly": truncated(0, 1, -30.02, -30),
}


@pytest.mark.parametrize("dtype", [tw.float32, tw.float64])
@pytest.mark.parametrize("name", LAWS)
def test_continuous_laws(name, dtype):
    draw, law = LAWS[name]
    sample = draw(tw.empty(N // 2, dtype=dtype))
    assert sample.dtype == dtype
    assert stats.kstest(sample.double().numpy(), law.cdf).pvalue > UNLIKELY


@pytest.mark.parametrize("draw", [tw.rand, tw.randn, lambda n: F.dropout(tw.ones(n))])
def test_no_lag_or_pair_of_calls_is_correlated(draw):
    x = tw.cat([draw(N), draw(N)]).double().numpy()
    for values in (x, (x - x.mean()) ** 2 + x):
        spectrum = np.fft.rfft((values - values.mean()) / values.std())
        assert np.abs(np.fft.irfft(np.abs(spectrum) ** 2)[1:N] / len(x)).max() < 6 / len(x) ** 0.5


@pytest.mark.parametrize("dtype", [tw.float16, tw.bfloat16, tw.float32])
def test_ranges_are_open_at_the_top(dtype):
    assert tw.rand(5000, dtype=dtype).max() < 1
    assert tw.empty(5000).uniform_(2**23, 2**23 + 2).max() == 2**23 + 1


def is_drawn_by(values, chances):
    counts = np.bincount(np.ravel(values), minlength=len(chances))
    expected = np.array(chances) / sum(chances) * counts.sum()
    possible = expected > 0
    return (
        not counts[~possible].any()
        and stats.chisquare(counts[possible], expected[possible]).pvalue > UNLIKELY
    )


def test_integers_are_uniform():
    assert is_drawn_by(tw.randint(-3, 4, (N,)) + 3, [1] * 7)
    assert is_drawn_by(tw.empty(N, dtype=tw.uint8).random_(), [1] * 256)
    # A remainder would make the first third of this range likelier.
    huge = tw.randint(-(2**62), 2**63 - 1, (N,)).numpy()
    assert is_drawn_by(huge // 2**62 + 1, [1] * 3)


def test_permutations_are_uniform():
    assert sorted(tw.randperm(1000).tolist()) == list(range(1000))
    counts = Counter(tuple(tw.randperm(4).tolist()) for _ in range(1200))
    assert len(counts) == 24
    assert stats.chisquare(list(counts.values())).pvalue > UNLIKELY


def test_coins():
    chances = tw.tensor([0, 0.1, 0.7, 1]).expand(N // 4, 4)
    np.testing.assert_allclose(tw.bernoulli(chances).mean(0), chances[0], rtol=0.08)
    assert is_drawn_by(tw.empty(N, dtype=tw.bool).bernoulli_(0.2).long(), [4, 1])


def test_multinomial():
    weights = tw.tensor([0.0, 1, 2, 0, 5, 0])
    assert is_drawn_by(weights.multinomial(N, True), weights.tolist())
    pairs = tw.tensor([1.0, 2, 5]).expand(8000, 3).multinomial(2)
    chances = [(a != b) * a * b / (8 - a) for a, b in itertools.product([1, 2, 5], repeat=2)]
    assert is_drawn_by(3 * pairs[:, 0] + pairs[:, 1], chances)


@pytest.mark.parametrize("p", [0.1, 0.5, 0.97])
def test_dropout_and_its_gradients_share_a_mask(p):
    x = tw.randn(101, 333).t().requires_grad_()
    y = F.dropout(x, p)
    mask = (y != 0) / (1 - p)
    assert is_drawn_by((y != 0).long(), [p, 1 - p])
    tw.testing.assert_close(y, x * mask)
    for loss, expected in [(y.sum(), mask), ((y * 3).sum(), 3 * mask)]:
        tw.testing.assert_close(tw.autograd.grad(loss, x, retain_graph=True)[0], expected)
    (slope,) = tw.autograd.grad((y * y).sum(), x, create_graph=True)
    tw.testing.assert_close(tw.autograd.grad(slope.sum(), x)[0], 2 * mask * mask)


def test_dropout_leaves_a_gradient_that_the_caller_holds():
    x, grad = tw.ones(100, requires_grad=True), tw.ones(100)
    F.dropout(x).backward(grad)
    assert grad.min() == 1


def test_kinds_of_dropout():
    x = tw.ones(20, 30, 4, 5)
    assert F.dropout(x, 0.5, training=False) is x
    assert not F.dropout(x, 1.0).any()
    channels = F.dropout2d(x, 0.5).flatten(2)
    assert (channels == channels[..., :1]).all() and channels.unique().tolist() == [0, 2]
    assert F.dropout(x, 0.5, inplace=True) is x and x.unique().tolist() == [0, 2]
    kept = F.alpha_dropout(tw.randn(N), 0.3, training=True)
    assert abs(kept.mean()) < 0.02 and abs(kept.std() - 1) < 0.02


def test_results_depend_on_the_seed_alone():
    def draws(seed, threads, simd):
        with tw.knobs.patch("threads", threads), tw.knobs.patch("simd", simd):
            tw.manual_seed(seed)
            return tw.cat([tw.randn(60_000), tw.randint(9, (30_000,)), F.dropout(tw.ones(160_000))])

    assert tw.equal(draws(1, 1, "scalar"), draws(1, 3, "auto"))
    assert not tw.equal(draws(1, 3, "auto"), draws(2, 3, "auto"))


def test_a_generator_is_apart_from_the_global_one():
    state = tw.get_rng_state()
    a, b = (tw.rand(9, generator=tw.Generator().manual_seed(3)) for _ in range(2))
    assert tw.equal(a, b) and tw.equal(state, tw.get_rng_state())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tw.rand(2, dtype=tw.int64), "floating-point"),
        (lambda: tw.randint(3, 3, (1,)), "no integer"),
        (lambda: tw.randint(300, (1,), dtype=tw.uint8), "0 to 255"),
        (lambda: tw.randperm(-1), "cannot be -1"),
        (lambda: tw.randperm(2**60), "memory|allocate|large"),
        (lambda: tw.empty(1).uniform_(1, 0), "in order"),
        (lambda: tw.empty(1).normal_(0, -1), "std"),
        (lambda: tw.bernoulli(tw.tensor([0.5, tw.nan])), "NaN"),
        (lambda: tw.zeros(3).multinomial(1), "positive weight"),
        (lambda: tw.tensor([1, -1.0]).multinomial(1), "negative"),
        (lambda: tw.ones(3).multinomial(4), "without replacement"),
        (lambda: F.dropout(tw.ones(1), 1.5), "from 0 to 1"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()
