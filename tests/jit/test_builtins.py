"""Operations on numbers, strings and containers mean what they mean in Python."""

import copy
import itertools
import math

import pytest
from sources import imported

import tensorwood as tw

SAMPLES = {
    "i": ("int", [0, 1, -1, 2, 7, -13, 40]),
    "k": ("int", [0, 1, 2, -3, 5]),
    "x": ("float", [0.0, -0.0, 0.1, 2.5, -7.25, 1e16, 1.5e-7, math.inf, math.nan]),
    "y": ("float", [0.0, 1.0, -0.3, 3.0]),
    "s": ("str", ["", "a", " né b'c ", "12", "a,b,,c"]),
    "t": ("str", ["", "b", ","]),
    "v": ("list[int]", [[], [3], [2, -1, 2, 7]]),
    "d": ("dict[str, int]", [{}, {"b": 1, "a": 2}]),
}

# Each is the parameters that it takes, and an expression.
CASES = """
ik (i + k, i - k, i * k, -i, abs(i), min(i, k), max(i, k), i < k, i >= k, i & k, i | k, i ^ k, ~i)
ik (i // k, i % k, i / k, divmod(i, k))
ik (i << k, i >> k)
ik i ** abs(k)
xy (x + y, x - y, x * y, -x, abs(x), min(x, y), max(x, y), x == y, x != y, x <= y, bool(x), not x)
xy (x // y, x % y, x / y)
xy abs(x) ** y
xk (x + k, k - x, x < k, x == k, round(x, k))
x (int(x), round(x), math.floor(x), math.ceil(x))
x (math.sqrt(x), math.log(x), math.log1p(x), math.log2(x))
x (math.exp(x), math.tanh(x), math.isnan(x), math.isinf(x))
x (math.sin(x), math.cos(x))
x (str(x), f"{x:.2f} {x:+10.3e} {x:g} {x:.3} {x:,.1f} {x:08.2f} {x:.1%}")
i (str(i), float(i), f"{i:5} {i:<4d}| {i:*^7} {i:03} {i:x} {i * 100000:,} {i:.1f}")
st (s + t, t in s, s == t, s < t, len(s), s.find(t), s.count(t), s.startswith(t), s.replace(t, "-"))
st (s.split(t), s.index(t))
s (s.upper(), s.strip(), s.split(), s.isdigit(), "-".join(s.split()), repr(s), f"{s:>6.3}")
s int(s)
sk s[k]
sik (s[i:k], s[::k], s[i::k], s * k)
vk v[k]
vik (v[i:k], v[k:], v[::k], v[i::k], v[:i:k])
vk (v + v, v * k, k in v, v.count(k), len(v), sum(v), sorted(v), any(v), all(v), v == [3], str(v))
vk (min(v), max(v), v.index(k))
vk (v.pop(k), v)
vik (v.insert(k, i), v.append(k), v.extend(v), v.reverse(), v)
vk (v.remove(k), v.sort(), v)
ik [n for n in range(i, 3, k)]
dt (t in d, len(d), d.get(t), d.get(t, 9), list(d.keys()), list(d.values()), str(d), d == d.copy())
dt d[t]
dt (d.setdefault(t, 5), d.pop("a"), d)
""".strip().splitlines()


def attempt(function, arguments):
    try:
        return repr(function(*copy.deepcopy(arguments)))
    except (ArithmeticError, LookupError, ValueError) as error:
        kinds = (ZeroDivisionError, OverflowError, IndexError, KeyError, ValueError)
        return next(kind for kind in kinds if isinstance(error, kind))


@pytest.mark.parametrize("case", CASES)
def test_an_expression_gives_python_s_value_or_error(case, tmp_path):
    names, expression = case.split(" ", 1)
    parameters = ", ".join(f"{name}: {SAMPLES[name][0]}" for name in names)
    source = f"def case({parameters}):\n    return {expression}\n"
    plain = imported(tmp_path, "expression", source).case
    scripted = tw.jit.script(plain)
    for arguments in itertools.product(*(SAMPLES[name][1] for name in names)):
        assert attempt(scripted, arguments) == attempt(plain, arguments), arguments


@pytest.mark.parametrize(
    "expression",
    ["i + k", "i - k", "i * k", "i // k", "i % k", "-i", "abs(i)", "i ** (k % 70)", "i << k % 70"],
)
def test_integers_are_exact_or_an_error(expression, tmp_path):
    source = f"def case(i: int, k: int):\n    return {expression}\n"
    plain = imported(tmp_path, "extremes", source).case
    scripted, ends = tw.jit.script(plain), [-(2**63), -(2**32), -1, 1, 2, 62, 63, 65, 2**63 - 1]
    for pair in itertools.product(ends, ends):
        fits = -(2**63) <= plain(*pair) < 2**63
        assert attempt(scripted, pair) == (repr(plain(*pair)) if fits else OverflowError), pair
