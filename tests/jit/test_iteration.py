"""Loops see writes to their lists, and iterators are as lazy as Python's, or refused."""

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
    alias = items
    for item in reversed(items):
        alias[0] = 7
        total = total * 10 + item
    return total


def backwards_and_shrinking(n: int):
    items, seen = list(range(n + 3)), []
    for at, item in enumerate(reversed(items) if True else items):
        seen.append(item)
        items.pop()
        if at == 1:
            items.clear()
    return seen


def stops_early(n: int):
    known = any(6 // item > 0 for item in (n + 1, 0))
    nested = all(6 // (2 - b) > 3 for a in range(n + 3) if 6 // (3 - a) for b in range(a))
    return known, nested, any(map(bool, range(n))), not all(item for item in range(n))


def stops_before_a_write(n: int):
    left = list(range(n + 4))
    return any(left.pop() < 3 for _ in range(n + 4)), left


def reads_what_it_adds(n: int):
    seen = [n]
    seen.extend(item % 3 for item in range(7) if item % 3 not in seen)
    return seen


def sums_as_it_goes(n: int):
    count = tw.zeros(())
    return float(sum(count.add_(n) for _ in (1, 2, 3)))


def nested_sums(n: int):
    return sum(sum(a * 0.5 + b for b in range(a)) for a in range(n + 2) if a != 1) + 0.0


def maps_as_it_goes(n: int):
    rows, seen = [[n], [2]], []
    for size in map(len, rows):
        rows[1].append(0)
        seen.append(size)
    return seen


def sees_new_values(n: int):
    known, made, total = {"a": n, "b": 2}, {str(at): at for at in range(n + 2)}, 0
    for value in known.values():
        known["b"] = 7
        total += value
    for _, value in made.items():
        made["1"] = 50
        total += value
    return total, list(reversed(made)), 7 in known.values(), len(made.keys())


def zipped_with_what_it_loses(n: int):
    items, seen = list(range(n + 1)), []
    for pair in zip(reversed(items), [items.pop()], strict=False):
        seen.append(pair)
    for item, factor in zip(items, [2, 3, 4], strict=False):
        seen.append((item, factor * items.pop()))
    known = [n, 2, 3]
    seen.extend(zip(reversed(known), [known.pop()], strict=False))
    return seen, list(zip(items, [5, 6], strict=False))


def transposes(n: int):
    firsts, seconds = zip(*((n, 2), (3, 4)), strict=True)
    return [*reversed(firsts), *(item + 1 for item in seconds)], reversed(tw.arange(3)).tolist()


def grows_its_dict(n: int):
    table = {"a": n}
    for key in table:
        table[key + "b"] = 1
    return len(table)


def viewed(n: int):
    table = {"a": n}
    values = table.values()
    table["b"] = 5
    return sum(values)


def used_up(n: int):
    pairs = zip([n, 2], [3, 4], strict=True)
    return len(list(pairs)) + len(list(pairs))


def twice(items):
    return sum(items) + sum(items)


def passed_on(n: int):
    return twice(item for item in (n, 2))


def doubled(items):
    return (item * 2 for item in items)


def returned(n: int):
    return sum(doubled([n, 2]))


def in_a_tuple(n: int):
    first, _ = reversed([n, 2]), 0
    return sum(first) + sum(first)


def looped_over(n: int):
    items, total = [n, 2], 0
    for item in (each * 2 for each in items):
        items[1] = 9
        total += item
    return total


LAYER, COUNTS = tw.nn.Linear(2, 2), collections.Counter(a=1)


def parameters_twice(n: int):
    parameters = LAYER.parameters()
    return n + len(list(parameters)) + len(list(parameters))


def counted(n: int):
    return COUNTS["b"] + n


EXACT = [enumerated, zipped, direct, growing, backwards, backwards_and_shrinking, stops_early]
EXACT += [stops_before_a_write, reads_what_it_adds, sums_as_it_goes, nested_sums, maps_as_it_goes]
EXACT += [sees_new_values, transposes, zipped_with_what_it_loses]
REFUSED = [viewed, used_up, passed_on, returned, in_a_tuple, looped_over, parameters_twice, counted]


@pytest.mark.parametrize("function", EXACT)
def test_items_are_read_when_python_reads_them(function):
    scripted, compiled = jit.script(function), tw.compile(function)
    for n in (0, 1, 3):
        assert scripted(n) == compiled(n) == function(n)


def test_a_dict_cannot_change_its_size_in_a_loop():
    with pytest.raises(RuntimeError, match="changed size"):
        jit.script(grows_its_dict)(1)


@pytest.mark.parametrize("function", REFUSED)
def test_what_could_differ_is_refused_and_compile_runs_python(function):
    with pytest.raises(jit.ScriptError, match=r"`list\(...\)`|as a list|`dict\(...\)`"):
        jit.script(function)
    assert tw.compile(function)(1) == function(1)


def test_a_dict_with_defaults_is_not_taken_for_a_plain_one():
    def look_up(counts: dict[str, int]):
        return counts["b"]

    compiled = tw.compile(look_up)
    assert compiled({"b": 2}) == 2 and compiled(COUNTS) == 0
    with pytest.raises(TypeError, match="missing keys"):
        jit.script(look_up)(COUNTS)


def test_a_sum_of_no_tensors():
    def total(items: list[tw.Tensor]):
        return sum(item * 2 for item in items)

    assert jit.script(total)([tw.ones(2)] * 3).tolist() == [6, 6]
    assert tw.compile(total)([]) == 0
    with pytest.raises(ValueError, match="no items"):
        jit.script(total)([])
