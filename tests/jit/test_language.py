"""Scripts compute what Python does, as they are and after a trip through a file."""

import copy
import io
import math
from dataclasses import dataclass
from typing import Any, Dict, List, NamedTuple, Optional, Tuple, Union  # noqa: UP035

import pytest

import tensorwood as tw
from tensorwood import Tensor, jit
from tensorwood.nn import functional as F

X = tw.arange(-5.0, 7.0).reshape(3, 4) / 4
SCALE, NAMES, TABLE = 3, ["a", "b"], {"a": 1.5, "b": -2.0}
TEMPLATE = "{} and {x:.1f}"
CASES = []


def case(*calls):
    """Each call is a tuple of arguments, or a single one."""

    def add(function):
        listed = [call if type(call) is tuple else (call,) for call in calls]
        CASES.append(pytest.param(function, listed, id=function.__name__))
        return function

    return add


class Point(NamedTuple):
    x: float
    y: float = 1.0

    def norm(self):
        return math.sqrt(self.x**2 + self.y**2)


@dataclass
class Box:
    low: int
    high: int = 10


class Meter:
    def __init__(self, start: float, limit: int | None = None):
        self.total = start
        self.seen: list[float] = []
        if limit is None:
            self.limit = 2
        else:
            self.limit = limit

    def add(self, value: float):
        if len(self) < self.limit:
            self.seen.append(value)
            self.total += value

    def __len__(self):
        return len(self.seen)

    @property
    def mean(self):
        return self.total / max(len(self), 1)


@case((7, 2), (-7, 2), (7, -2), (0, 5), (1, 0))
def integers(a: int, b: int):
    return a + b, a - b, a * b, a // b, a % b, a / b, -a, a & b, a | b, a ^ b, ~a, a << 2, abs(a)


@case((2.5, 2), (-0.5, 3), (0.0, -1))
def floats(a: float, n: int):
    return a**n, a // 2, a % 2, round(a), int(a), math.floor(a), min(a, 1.0, 2.0), math.exp(a)


@case((1 + 2j, X))
def oddities(z: complex, x):
    return z * 1j + z.real, max(x.sum(), x.min()), x.detach().requires_grad_().requires_grad


@case(-1, 0, 5, 20)
def early_returns(n: int):
    if n < 0:
        return "negative"
    elif n == 0:
        return "zero"
    if n > 3:
        if n > 10:
            return "huge"
        n += 1
    return f"{n:>3} is {n / 7:.2f}, {n!r}"


@case(0, 1, 6, 27)
def loops(n: int):
    total, steps = 0, 0
    for i in range(n):
        if i % 2:
            continue
        for j in range(i, 0, -2):
            if j == 4:
                break
            total += j
    while n > 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return total, steps


@case(([1, 5, 9], 4), ([1, 2], 7), ([], 0))
def return_from_loops(items: list[int], limit: int):
    for at, item in enumerate(items):
        for _ in range(2):
            if item > limit:
                return at
    return None


@case(1, 100)
def endless(n: int):
    while True:
        n *= 3
        if n > 50:
            return n


@case(0, 1, 3)
def unrolled_jumps(n: int):
    seen = []
    for name, value in (("a", 1), ("b", 2.5), ("c", 3)):
        if value == n:
            break
        if value < n:
            continue
        seen.append(name)
    return seen


@case([3, 1, 2], [])
def comprehensions(items: List[int]):  # noqa: UP006
    x = "kept"
    squares = [x * x for x in items if x != 1]
    pairs = [(a, b) for a in items for b in range(a) if b]
    return squares, pairs, {str(k): k / 2 for k in items}, sum(x for x in items), x


@case(([1, 2, 3], [0.5, 1.5]))
def zips(a: list[int], b: list[float]):
    pairs = [i * x + y for i, (x, y) in enumerate(zip(a, b, strict=False), 1)]
    return pairs, list(reversed(a)), sorted(a, reverse=True), any(x > 2 for x in a), max(a)


@case(([3, 1, 2],), ([],))
def lists(items: list[int]):
    alias = items
    alias.append(7)
    other = [0, *items[1:]] + [9] * 2
    other[0] = other.pop()
    other += [4]
    first, *rest = other
    del other[1]
    return items, other, first, rest, 7 in items, items[::-1]


@case(0, 3)
def aliases(n: int):
    rows = [[1], [2]]
    first = rows[0]
    for i in range(n):
        rows[i % 2].append(i)
    todo = [1]
    for item in todo:
        if item < n:
            todo.append(item + 1)
    return first, rows, todo


@case(({"a": 1}, "a"), ({"a": 1}, "z"))
def dicts(counts: Dict[str, int], key: str):  # noqa: UP006
    counts["b"] = counts.get("b", 0) + 2
    made = {}
    for name, count in counts.items():
        made[count] = name.upper()
    return made, list(counts), key in counts, counts[key]


@case((None, None), (X, 2), (X, None))
def optionals(x: Optional[Tensor], n: int | None):  # noqa: UP045
    best = None
    for i in range(n or 0):
        if best is None or i > best:
            best = i
    if x is not None and n is not None:
        return x * n, best
    if x is None:
        x = tw.ones(2)
    assert x is not None
    return x + 1, best


@case(1, "a", ([1, 2],), 2.5)
def unions(value: Union[int, str, List[int], float]):  # noqa: UP006, UP007
    if isinstance(value, int):
        return value + 1
    if isinstance(value, str | float):
        return len(value) if isinstance(value, str) else int(value)
    return sum(value)


@case(1, X, "a", ([X],))
def anything(value: Any):
    if isinstance(value, Tensor):
        return value.dim()
    if jit.isinstance(value, list[Tensor]):
        return len(value)
    return value if isinstance(value, int) else -1


@case(True, False)
def declared(flag: bool):
    either: int | str = 1 if flag else "one"
    empty = jit.annotate(list[float], [])
    if flag:
        empty.append(1.0)
    return either, empty


@case((X, (1, 2.0)))
def type_comments(x, pair):
    # type: (Tensor, Tuple[int, float]) -> Tensor
    n, scale = pair
    return x[n] * scale


def helper(x, power=2, *rest, shift=0.0, **options):
    return x**power + shift + len(rest) + options.get("more", 0)


@case(X, (X, 3))
def calls(x, power=2, *, unused=None):
    return helper(x), helper(x, power, 1, 2, shift=1.0), helper(*(x, 1), **{"more": 4})


@case(Point(3.0, 4.0))
def named_tuples(p: Point):
    q = Point(p.y)
    x, y = q
    return p.norm(), q, x + y, p[0]


@case((Box(1), 3))
def classes(box: Box, n: int):
    meter = Meter(0.5)
    for i in range(n):
        meter.add(i + 1.0)
    box.low += 1
    return meter.mean, meter.seen, Box(box.high, high=n).low


@case(X)
def captured(x):
    return x * SCALE + math.pi, [TABLE[name] for name in NAMES], X + 1


@case(X)
def operators(x):
    y = x.clone()
    y += 1
    y *= x
    return 1 - x, 2 / (x + 9), x @ x.T, -(x**2), (x > 0) & ~(x > 1), x // 0.5, x % 2, y, abs(x)


@case((X, 1))
def indexing(x, n: int):
    y = x.clone()
    y[0, 1:3] = 7
    y[y < 0] += 1
    return x[n], x[..., None], x[:, n:], x[-1, ::2], x[[0, 2]], x[x > 0], x[tw.tensor(n)], y


@case(X)
def attributes(x):
    rows, columns = x.shape
    same = x.shape == (3, 4) and x.dtype == tw.float32 and x.size(-1) == len(x[0]) == columns
    made = tw.zeros(*x.shape[:-1], 2, dtype=x.dtype, device=x.device)
    return rows, x.ndim, x.numel(), same, made, x.view((*x.shape[:1], 2, -1)), x.data.mT


@case(X)
def operations(x):
    values, positions = x.max(dim=1)
    a, b = x.chunk(2, -1)
    joined = tw.cat([row * i for i, row in enumerate(x)])
    cast = x.to(tw.float64).long(), tw.tensor([[1, 2.5]]), tw.FloatTensor([1]), x.new_tensor(2)
    return values, positions, x.sort().values, a * F.gelu(b), joined, cast, x.nonzero(), sum(x)


@case(X, -X)
def tensors_as_numbers(x):
    total = 0
    for _ in range(3):
        total = total + x.sum()
    row: list[float] = x[0].tolist()
    if total > row[0] and x.dtype.is_floating_point:
        return float(total) + x[0, 0].item()
    return float(int(x.max()))


@case(X.clone().requires_grad_())
def grad_modes(x):
    with tw.no_grad():
        y = x * 2
        if y.sum() > 100:
            return y.requires_grad, False
    return y.requires_grad, (x * y).requires_grad


@case(0, 1, 2, 3, 4)
def raises(n: int):
    assert n != 0, "zero"
    if n == 1:
        raise ValueError(f"bad {n}")
    if n == 2:
        raise NotImplementedError
    return [1, 2, 3, 4][n]


@case(("Hello, world", 2))
def strings(text: str, n: int):
    words = text.lower().split(", ")
    return (
        "-".join(words),
        text[1:n],
        TEMPLATE.format(n, x=0.25),
        [c for c in text if c < "f"],
    )


def outcome(function, args):
    """The result, or the class of the exception, with the arguments as the call left them."""
    args = copy.deepcopy(args)
    try:
        return function(*args), args
    except (ArithmeticError, AssertionError, LookupError, NotImplementedError, ValueError) as error:
        return type(error), args


def assert_same(ours, theirs):
    if isinstance(theirs, Tensor):
        tw.testing.assert_close(ours, theirs)
    elif isinstance(theirs, tuple | list):
        assert isinstance(ours, tuple) == isinstance(theirs, tuple)
        for a, b in zip(ours, theirs, strict=True):
            assert_same(a, b)
    else:
        assert (type(ours), ours) == (type(theirs), theirs)


@pytest.mark.parametrize(("function", "calls"), CASES)
def test_a_script_does_what_python_does(function, calls):
    scripted, file = jit.script(function), io.BytesIO()
    scripted.graph.lint()
    jit.save(scripted, file)
    for runner in (scripted, jit.load(io.BytesIO(file.getvalue())), tw.compile(function)):
        for args in calls:
            assert_same(outcome(runner, args), outcome(function, args))


def test_arguments_are_bound_and_converted():
    @jit.script
    def scale(x, by: float = 2.0, *, sizes: Tuple[int, ...] = ()):  # noqa: UP006
        return x * by + len(sizes)

    assert scale(X, by=3, sizes=X.shape).equal(X * 3 + 2)
    with pytest.raises(TypeError, match="`by` must be float, not str"):
        scale(X, "a")
    with pytest.raises(TypeError, match="`x`"):
        scale()


def test_printing_and_ignored_functions(capsys):
    @jit.ignore
    def in_python(x, *, tag: str) -> int:
        return len({tag, str(x.dtype)})

    @jit.unused
    def never(x):
        return eval("x")

    def run(x, flag: bool):
        print("size", x.size(0), flag, sep=":")
        if not jit.is_scripting():
            import os  # noqa: F401
        return never(x) if flag else in_python(x, tag="a")

    scripted = jit.script(run)
    assert scripted(X, False) == 2
    assert capsys.readouterr().out == "size:3:False\n"
    with pytest.raises(RuntimeError, match="unused"):
        scripted(X, True)
    with pytest.raises(ValueError, match="in_python"):
        jit.save(scripted, io.BytesIO())


def test_text_and_lambdas_compile():
    unit = jit.CompilationUnit("""
        def twice(x: Tensor) -> Tensor:
            return torch.add(x, x)
        def four_times(x):
            return twice(twice(x))
    """)
    assert unit.four_times(X).equal(X * 4)
    first, second = jit.script(lambda x: x + 1), jit.script(lambda x: x + 2)
    assert (second(X) - first(X)).eq(1).all()


def test_a_script_follows_captured_values_as_they_change():
    scale, weights = 2, [1.0]

    def run(x):
        return x * scale + sum(weights) if x.sum() > 0 else -x

    for runner in (jit.script(run), tw.compile(run, fullgraph=True), jit.trace(run, X)):
        for scale in (2, 3.5, tw.tensor(4.0), tw.tensor(5.0)):  # noqa: B007
            weights.append(1.0)
            for x in (X, -X):
                assert runner(x).equal(run(x))


def test_second_derivatives_are_those_of_eager_code():
    def run(x):
        return (x.sin() * x.exp() + x**3).sum()

    def second(function):
        x = X.double().requires_grad_()
        (slope,) = tw.autograd.grad(function(x), x, create_graph=True)
        return tw.autograd.grad(slope.sum(), x)[0]

    for runner in (jit.script(run), tw.compile(run, fullgraph=True), jit.trace(run, X)):
        tw.testing.assert_close(second(runner), second(run))


def test_integer_tensors_divided_by_zero_fail_as_in_eager_code():
    def run(a, b):
        return (a + 1) // b * 2

    args = tw.tensor([1, 2]), tw.tensor([1, 0])
    with pytest.raises(RuntimeError) as eager:
        run(*args)
    with pytest.raises(type(eager.value)) as scripted:
        jit.script(run)(*args)
    assert str(eager.value) in str(scripted.value)


def test_compile_runs_python_where_a_script_would_differ():
    calls = []

    @tw.compile
    def logged(x):
        calls.append(x)
        return x + 1

    assert logged(X).equal(X + 1) and len(calls) == 1
    assert tw.compile(lambda n: n**40)(10) == tw.compile(lambda n: n * n * n * n)(10**10) == 10**40
    assert type(tw.compile(lambda n: max(n, 0.5))(1)) is int
    assert tw.compile(lambda x: x.shape)(X) == (3, 4)
    assert tw.compile(lambda x: x.chunk(2))(X).__class__ is tuple
    with pytest.raises(jit.ScriptError, match="outside"):
        tw.compile(logged.__wrapped__, fullgraph=True)(X)
