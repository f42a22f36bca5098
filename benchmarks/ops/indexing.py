"""Picking, scattering, joining and rearranging elements."""

from functools import cache

import numpy as np

ROWS, COLUMNS = 32_768, 128


@cache
def draw(shape, end=None):
    rng = np.random.default_rng(0)
    return rng.integers(0, end, shape) if end else rng.standard_normal(shape)


def normal(t, *shape, dtype="float32", tracked=False):
    return t.tensor(draw(shape).astype(dtype), requires_grad=tracked)


def below(t, end, *shape):
    return t.tensor(draw(shape, end))


def table(t, **options):
    return normal(t, ROWS, COLUMNS, **options)


def rows(t):
    return below(t, ROWS, ROWS)


def columns(t):
    return below(t, COLUMNS, ROWS, COLUMNS)


def mask(t):
    return table(t) > 0


def case(work, *makers):
    """`work(t, *inputs)`, on inputs that are made once."""

    def prepare(t):
        inputs = [make(t) for make in makers]
        return lambda: work(t, *inputs)

    return prepare


def backward(work, *makers):
    """The gradient of `work` for a table."""

    def prepare(t):
        x = table(t, tracked=True)
        out = work(t, x, *(make(t) for make in makers))
        grad = t.ones_like(out)
        return lambda: t.autograd.grad(out, x, grad, retain_graph=True)

    return prepare


def bags(t, x, i, mode="sum"):
    return t.nn.functional.embedding_bag(i, x, mode=mode)


def words(t):
    return below(t, ROWS, 4096, 16)


CASES = {
    "batch of 256 rows": case(
        lambda t, x, i: x[i], lambda t: normal(t, 100_000, 20), lambda t: below(t, 100_000, 256)
    ),
    "basic index": case(lambda t, x: x[3:, None, 5], table),
    "rows": case(lambda t, x, i: x[i], table, rows),
    "rows, float64": case(lambda t, x, i: x[i], lambda t: table(t, dtype="float64"), rows),
    "rows, sliced": case(lambda t, x, i: x[:, 8:16][i], table, rows),
    "rows, backward": backward(lambda t, x, i: x[i], rows),
    "columns": case(lambda t, x, i: x[:, i], table, lambda t: below(t, COLUMNS, 64)),
    "pairs": case(lambda t, x, i, j: x[i[:, None], j], table, rows, columns),
    "index_select": case(lambda t, x, i: x.index_select(0, i), table, rows),
    "index_select, transposed": case(lambda t, x, i: x.t().index_select(1, i), table, rows),
    "mask": case(lambda t, x, m: x[m], table, mask),
    "mask, transposed": case(lambda t, x, m: x.t()[m.t()], table, mask),
    "mask, backward": backward(lambda t, x, m: x[m], mask),
    "nonzero": case(lambda t, m: m.nonzero(), mask),
    "assign to a mask": case(lambda t, x, m: x.__setitem__(m, 0), table, mask),
    "assign to rows": case(lambda t, x, i, y: x.__setitem__(i, y), table, rows, table),
    "gather": case(lambda t, x, j: x.gather(1, j), table, columns),
    "gather down": case(lambda t, x, j: x.gather(0, j), table, columns),
    "gather, backward": backward(lambda t, x, j: x.gather(1, j), columns),
    "take": case(lambda t, x, i: x.take(i), table, lambda t: below(t, ROWS * COLUMNS, 1 << 21)),
    "scatter": case(lambda t, x, j: x.scatter(1, j, x), table, columns),
    "scatter_add_": case(lambda t, x, j, y: x.scatter_add_(1, j, y), table, columns, table),
    "scatter_add_ down": case(lambda t, x, j, y: x.scatter_add_(0, j, y), table, columns, table),
    "scatter_reduce": case(lambda t, x, j: x.scatter_reduce(1, j, x, "amax"), table, columns),
    "index_add_": case(lambda t, x, i, y: x.index_add_(0, i, y), table, rows, table),
    "embedding": case(lambda t, x, i: t.nn.functional.embedding(i, x), table, words),
    "embedding, backward": backward(lambda t, x, i: t.nn.functional.embedding(i, x), words),
    "embedding_bag": case(bags, table, words),
    "embedding_bag, max": case(lambda t, x, i: bags(t, x, i, "max"), table, words),
    "embedding_bag, backward": backward(bags, words),
    "one_hot": case(lambda t, i: t.nn.functional.one_hot(i, 20), lambda t: below(t, 20, 200_000)),
    "cat": case(lambda t, x, y: t.cat([x, y]), table, table),
    "cat columns": case(lambda t, x, y: t.cat([x, y[:, :16]], 1), table, table),
    "cat, transposed": case(lambda t, x, y: t.cat([x.t(), y.t()]), table, table),
    "stack columns": case(lambda t, x: t.stack(x.unbind(), 1), lambda t: normal(t, 20, 200_000)),
    "stack 1024 rows": case(lambda t, xs: t.stack(xs), lambda t: normal(t, 1024, 20).unbind()),
    "flip": case(lambda t, x: x.flip(1), table),
    "roll": case(lambda t, x: x.roll(5, 1), table),
    "repeat": case(lambda t, x: x[:, :32].repeat(2, 2), table),
    "repeat_interleave": case(lambda t, x: x.repeat_interleave(2, 1), table),
    "tril": case(lambda t, x: x.view(2048, 2048).tril(), table),
    "pad": case(lambda t, x: t.nn.functional.pad(x, (2, 2, 1, 1)), table),
    "pad, reflect": case(lambda t, x: t.nn.functional.pad(x, (2, 2), "reflect"), table),
    "arange": case(lambda t: t.arange(1 << 22)),
    "linspace": case(lambda t: t.linspace(0, 1, 1 << 22)),
}
