"""What cannot be scripted is refused with its line, its types and a fix."""

from typing import Any

import numpy as np
import pytest

import tensorwood as tw
from tensorwood import Tensor, jit, nn

CASES = []
LOG = []


def refused(*words):
    """The message has these words, and shows the line that is marked `# here`."""

    def add(function):
        CASES.append(pytest.param(function, words, id=function.__name__))
        return function

    return add


@refused("`y` is str on one side", "int on the other", "Union[str, int]")
def branches_disagree(flag: bool):
    y = 1
    if not flag:
        y = "a"
    return y  # here


@refused("the result is int", "float")
def results_disagree(flag: bool):
    if flag:  # here
        return 1
    return 2.5


@refused("`total` is int before a loop", "Tensor within")
def loop_changes_type(x, n: int):
    total = 0
    for _ in range(n):
        total = total + x  # here
    return total


@refused("only one side")
def maybe_unset(flag: bool):
    if flag:
        y = 1
    return y  # here


@refused("Optional[Tensor]", "is not None")
def optional_unrefined(x: Tensor | None):
    return x + 1  # here


@refused("Any", "isinstance")
def any_unrefined(x: Any):
    return x + 1  # here


@refused("`+` does not take (int, str)")
def wrong_operands(n: int):
    return n + "a"  # here


@refused("softmax() does not take (Tensor, str)", "dim: int")
def wrong_arguments(x):
    return x.softmax("last")  # here


@refused("keyword `keep_dim`", "`keepdim`")
def misspelt_keyword(x):
    return x.sum(0, keep_dim=True)  # here


@refused("declared as int", "Tensor")
def wrong_result(x) -> int:
    return x  # here


@refused("List[int]", "str")
def wrong_item(items: list[int]):
    items.append("a")  # here


def needs_int(n: int):
    return n


@refused("`n` of needs_int()", "int", "Tensor")
def wrong_call(x):
    return needs_int(x)  # here


@refused("`scael` is not defined")
def undefined(x):
    return x * scael  # here  # noqa: F821


@refused("`try`")
def tries(x):
    try:  # here
        return x
    except ValueError:
        return -x


@refused("a set")
def sets(n: int):
    return len({n, 1})  # here


@refused("cannot call", "jit.ignore")
def calls_numpy(x):
    return np.linalg.norm(x)  # here


@refused("recursion")
def recursive(n: int):
    return 1 if n == 0 else n * recursive(n - 1)  # here


@refused("from outside")
def changes_a_global(x):
    LOG.append(x)  # here


@refused("index 2 is out of range")
def short_tuple(x):
    return (x, x)[2]  # here


@pytest.mark.parametrize(("function", "words"), CASES)
def test_the_error_shows_the_line_and_the_fix(function, words):
    with pytest.raises(jit.ScriptError) as caught:
        jit.script(function)
    message = str(caught.value)
    assert all(word in message for word in (*words, __file__, "# here", "^")), message


def test_an_error_when_it_runs_shows_the_line():
    scripted = jit.script(lambda a, b: a @ b + 1)
    with pytest.raises(RuntimeError, match=r"(?s)2x3.*a @ b"):
        scripted(tw.ones(2, 3), tw.ones(2, 3))


def test_signatures_need_types():
    def takes_a_set(items: set[int]):
        return 1

    with pytest.raises(jit.ScriptError, match="`items`"):
        jit.script(takes_a_set)
    with pytest.raises(jit.ScriptError, match=r"\*args"):
        jit.script(lambda *args: 1)
    with pytest.raises(jit.ScriptError, match="source"):
        jit.script(eval("lambda x: x"))


def test_hooks_are_never_skipped():
    model = nn.Sequential(nn.Linear(2, 2))
    scripted = jit.script(model)
    with model[0].register_forward_hook(lambda *_: tw.zeros(1)):
        with pytest.raises(jit.ScriptError, match="hooks"):
            scripted(tw.ones(2))
        assert tw.compile(model)(tw.ones(2)).tolist() == [0]
    assert scripted(tw.ones(2)).equal(model(tw.ones(2)))


def test_deep_source_is_refused_rather_than_overflowing_the_stack():
    with pytest.raises(jit.ScriptError, match="deep"):
        jit.CompilationUnit("def f(x):\n    return " + " + ".join(["x"] * 400))
