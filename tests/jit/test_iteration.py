"""Loops see writes to their lists, and `compile` keeps the laziness of Python's iterators."""

import collections

import pytest

import tensorwood as tw
from tensorwood import jit


def enumerated(n: int):
    items, total = [n, 2, 3], 0
    for at, item in enumerate(items):
        if at < 2:
            items[at + 1] = item * 10
        total += item
    return total


def zipped(n: int):
    items, total = [n, 2, 3], 0
    for at, item in zip(range(2), items, strict=False):
        items[at + 1] = item * 10
        total += item
    return total


def direct(n: int):
    items, total = [n, 2, 3], 0
    for item in items:
        items[2] = item * 10
        total += item
    return total


def growing(n: int):
    items, total = [n, 2, 3], 0
    for at, item in enumerate(items):
        if at < 2:
            items.append(item + 10)
        total += item
    return total


def backwards(n: int):
    items, total = [n, 2, 3], 0
    for item in reversed(items):
        items[0] = 7
        total += item
    return total


def stops_early(n: int):
    return any(6 // item > 1 for item in (n, n - 1))


def viewed(n: int):
    table = {"a": n}
    values = table.values()
    table["b"] = 5
    return sum(values)


def used_up(n: int):
    pairs = zip([n, 2], [3, 4], strict=True)
    return len(list(pairs)) + len(list(pairs))


@pytest.mark.parametrize("function", [enumerated, zipped, direct, growing])
def test_a_loop_sees_writes_to_its_list(function):
    assert jit.script(function)(1) == tw.compile(function)(1) == function(1)


def test_a_write_under_reversed_is_refused():
    with pytest.raises(jit.ScriptError, match="`reversed` cannot change"):
        jit.script(backwards)


@pytest.mark.parametrize("function", [backwards, stops_early, viewed, used_up])
def test_compile_runs_python_where_laziness_may_show(function):
    assert tw.compile(function)(1) == function(1)


def test_compile_keeps_the_defaults_of_a_dict():
    compiled = tw.compile(lambda counts: counts["b"])
    assert compiled({"b": 2}) == 2
    assert compiled(collections.Counter(a=1)) == 0
