"""Indexing, scattering and joining, where op_db's small contiguous samples do not reach."""

import random

import numpy as np
import pytest
import torch

import tensorwood as tw


def same(work, *arrays):
    """Asserts that `work(lib, *tensors)` gives exactly PyTorch's results."""

    def results(lib):
        out = work(lib, *(lib.tensor(array) for array in arrays))
        return [part.detach().numpy() for part in (out if isinstance(out, tuple) else [out])]

    for ours, theirs in zip(results(tw), results(torch), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def whole_numbers(*shape, dtype=np.float32):
    """Numbers whose sums are exact in any order."""
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(dtype)


def random_index(rng, shape):
    """Mixes every kind of index; arrays stand for tensors."""
    numbers = np.random.default_rng(rng.randrange(1 << 30))
    parts, dim, has_ellipsis = [], 0, False
    while dim < len(shape) and (has_ellipsis or rng.random() < 0.85):
        size, kind = shape[dim], rng.randrange(10)
        if kind == 0 and not has_ellipsis:
            part, used, has_ellipsis = ..., rng.randint(0, len(shape) - dim), True
        elif kind == 1:
            part, used = rng.choice([None, None, True, np.array(True), False]), 0
        elif kind == 2:
            part, used = rng.choice([int, np.array])(rng.randrange(-size, size)), 1
        elif kind == 3:
            used = rng.randint(1, len(shape) - dim)
            part = numbers.random(shape[dim : dim + used]) < 0.5
        elif kind < 7:
            part, used = numbers.integers(-size, size, rng.choice([(1,), (2,), (3, 1)])), 1
        else:
            start, end = (rng.choice([None, rng.randint(-6, 6)]) for _ in range(2))
            part, used = slice(start, end, rng.choice([None, 2, 3])), 1
        parts.append(part)
        dim += used
    return parts


def read_and_write(parts):
    def work(lib, leaf):
        index = tuple(lib.tensor(p) if isinstance(p, np.ndarray) else p for p in parts)
        table = leaf.requires_grad_().permute(2, 0, 3, 1) * 1
        picked = table[index].clone()
        filled, assigned = table.clone(), table.clone()
        filled[index] = 7
        assigned[index] = picked * 3
        loss = (picked * picked).sum() + (filled * assigned).sum()
        return picked, filled, assigned, *lib.autograd.grad(loss, leaf)

    return work


@pytest.mark.parametrize("seed", range(4))
def test_random_indices_read_and_write_as_in_pytorch(seed):
    rng, leaf = random.Random(seed), whole_numbers(3, 2, 4, 5)
    for _ in range(150):
        work = read_and_write(random_index(rng, (4, 3, 5, 2)))
        try:
            work(torch, torch.tensor(leaf))
        except IndexError:
            with pytest.raises(IndexError):
                work(tw, tw.tensor(leaf))
        else:
            same(work, leaf)


def test_basic_indices_give_views_and_others_copies():
    table = tw.zeros(3, 4)
    table[..., 1:][None, tw.tensor(2), ::2].add_(1)
    table[[0, 1]].add_(1)
    table[True].add_(1)
    assert table.tolist() == [[0, 0, 0, 0], [0, 0, 0, 0], [0, 1, 0, 1]]


LARGE = {
    "rows": lambda t, x, i: x[i],
    "rows of a slice": lambda t, x, i: x[:, 3:8][i],
    "rows of a transpose": lambda t, x, i: x.t()[i % 40],
    "columns": lambda t, x, i: x[:, i[:30] % 40],
    "pairs": lambda t, x, i: x[i, i % 40],
    "mask": lambda t, x, i: x.t()[x.t() > 0],
    "nonzero": lambda t, x, i: (x.view(100, 30, 40) > 5).nonzero(),
    "gather": lambda t, x, i: x.gather(1, x.long().abs()),
    "gather rows": lambda t, x, i: x.gather(0, i[:, None].expand(-1, 33)),
    "scatter_add": lambda t, x, i: x.scatter_add(1, x.long().abs(), x),
    "scatter_add down": lambda t, x, i: x.scatter_add(0, x.long().abs(), x),
    "index_add": lambda t, x, i: x.index_add(0, i, x.flip(0)),
    "index_add to a transpose": lambda t, x, i: x.clone().t().index_add_(1, i, x.t()),
    "index_fill": lambda t, x, i: x.index_fill(0, i, 3),
    "cat": lambda t, x, i: t.cat([x, x[:, :1], x[:, ::2], i[:, None]] * 5, 1),
    "cat rows": lambda t, x, i: t.cat([x, x[:7], x.flip(1)]),
    "stack": lambda t, x, i: t.stack(list(x.t()), -1),
    "stack vectors": lambda t, x, i: t.stack(list(x.t().contiguous()), -1),
    "roll": lambda t, x, i: x.roll(3, 1),
    "flip rows": lambda t, x, i: x.flip(1),
    "flip": lambda t, x, i: x.t().flip(0, 1),
    "tril": lambda t, x, i: x.view(-1, 30, 40).tril(-2),
    "columns of pairs": lambda t, x, i: x.view(-1, 8, 5)[:, i[:9] % 8, i[:9] % 5],
    "one_hot": lambda t, x, i: t.nn.functional.one_hot(i % 50),
}


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.int64])
@pytest.mark.parametrize("name", LARGE)
def test_large_inputs_on_many_threads(name, dtype):
    rows = np.random.default_rng(0).integers(0, 3000, 3000)
    with tw.knobs.patch("threads", 3):
        same(LARGE[name], whole_numbers(3000, 40, dtype=dtype), rows)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_large_bags_match_pytorch(mode):
    rng = np.random.default_rng(0)
    table, words = rng.normal(size=(500, 43)), rng.integers(0, 500, 20_000)
    offsets = np.sort(np.append(rng.integers(0, 20_000, 3000), 0))

    def work(lib):
        weight = lib.tensor(table, requires_grad=True)
        bags = lib.nn.functional.embedding_bag(
            lib.tensor(words), weight, lib.tensor(offsets), mode=mode, padding_idx=3
        )
        bags.square().sum().backward()
        return np.append(bags.detach().numpy(), weight.grad.numpy())

    np.testing.assert_allclose(work(tw), work(torch), atol=1e-9)


def test_sums_and_last_writes_do_not_depend_on_the_thread_count():
    rng = np.random.default_rng(0)
    values = tw.tensor(rng.normal(size=(20_000, 32)).astype(np.float32))
    rows = rng.integers(0, 50, 20_000)
    sums, last = np.zeros((2, 50, 32), np.float32)
    np.add.at(sums, rows, values.numpy())
    last[rows] = values.numpy()
    for threads in [1, 2, 5]:
        with tw.knobs.patch("threads", threads):
            index = (tw.tensor(rows),)
            assert (tw.zeros(50, 32).index_put_(index, values, True).numpy() == sums).all()
            assert (tw.zeros(50, 32).index_put_(index, values).numpy() == last).all()


@pytest.mark.parametrize(
    "line",
    [
        "x[3]",
        "x[0, 0, 0]",
        "x[..., 0, ...]",
        "x[bad]",
        "x[-bad - 1]",
        "x[bad, bad]",
        "x[:, :0][bad]",
        "x[:0][bad]",
        "x[bad.float()]",
        "x[[0, 1], [0, 1, 2]]",
        "x[tw.tensor([True, False])]",
        "x[tw.tensor([-(2**63)])]",
        "x[bad] = 1",
        "x[bad, 0] = 1",
        "x.index_select(0, -bad)",
        "x.index_add_(0, bad, tw.ones(2, 3))",
        "x.index_fill_(1, bad, 1)",
        "x.gather(1, bad[None])",
        "x.scatter_(1, bad[None], 1)",
        "x.take(bad * 3)",
        "tw.nn.functional.embedding(bad, x)",
        "tw.nn.functional.embedding_bag(bad[None], x)",
        "tw.nn.functional.one_hot(bad, 3)",
    ],
)
def test_a_bad_index_raises_and_changes_nothing(line):
    x = tw.zeros(3, 3)
    with pytest.raises(IndexError):
        exec(line, {"tw": tw, "x": x, "bad": tw.tensor([1, 3])})
    assert not x.any()
    assert x._version == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x[::-1]", "step"),
        ("x[[0, 1]] = tw.ones(3, 3)", "broadcast"),
        ("x.index_add(0, tw.tensor([0]), x)", "one slice for each index"),
        ("x.scatter_add(0, x.long(), x.double())", "float64"),
        ("tw.cat([])", "at least one"),
        ("tw.cat([x, x[:, :2]])", "tensor 1"),
        ("tw.stack([x, x[0]])", "tensor 1"),
        ("tw.arange(0, 5, -1)", "never lead"),
        ("tw.arange(2**62)", None),
        ("x.repeat(2**40, 2**40)", None),
        ("x.repeat_interleave(tw.tensor([2**62] * 3), 0)", None),
        ("x[0].diag(2**62)", None),
        ("tw.nn.functional.pad(x, (2**63 - 1, 2**63 - 1))", None),
        ("tw.nn.functional.pad(x, (3, 0), 'reflect')", "at most 2"),
        ("tw.nn.functional.embedding(x.long(), x, sparse=True)", "sparse"),
    ],
)
def test_bad_arguments_are_explained(line, message):
    with pytest.raises((RuntimeError, ValueError, MemoryError), match=message):
        exec(line, {"tw": tw, "x": tw.zeros(3, 3)})


def test_a_write_may_read_its_own_target():
    order = tw.tensor([2, 0, 3, 1])
    order[order] = order
    assert order.tolist() == [0, 1, 2, 3]
