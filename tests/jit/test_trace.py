"""A trace generalises where it can, guards what it assumed, and is never wrong in silence."""

import array
import collections
import copy
import io
import math
import random
import threading

import numpy as np
import pytest

import tensorwood as tw
from tensorwood import jit, nn
from tensorwood.testing import assert_close

X = tw.arange(1.0, 13.0).reshape(3, 4)
TALLER = tw.linspace(-9, 1, 20).reshape(5, 4)
STATE = tw.get_rng_state()


def reloaded(traced):
    file = io.BytesIO()
    jit.save(traced, file)
    return jit.load(io.BytesIO(file.getvalue()))


def in_place(x):
    total, y = tw.tensor(0.0), x.clone()
    total += x.sum()
    y *= x.shape[0]
    y[x.size(0) - 1 :, 0] = total
    return total, y


def modes(x):
    with tw.no_grad():
        y = x * 2
    return y + x


GENERAL = {
    "view": lambda x: x.view(x.shape[0], -1, 2).reshape(*x.shape[:-1], 4),
    "arithmetic": lambda x: x[: (x.size(0) + 1) // 2] / x.numel() + 2**-1 * x.shape[0],
    "ceil": lambda x: x.sum() * np.ceil(x.shape[0] / 2) + math.floor(x.shape[0] * 0.7),
    "factories": lambda x: tw.arange(x.shape[0]) + tw.ones(x.shape[:1]) + tw.tensor(x.shape[0]),
    "results": lambda x: {"all": x.chunk(2, 1), "top": (x.max(0).values, x.T.data)},
    "casts": lambda x: (x.float() + x, x.to(tw.int64), x.type(tw.DoubleTensor), x.new_tensor([1])),
    "numpy": lambda x: x + np.ones(4, "float32"),
    "len": lambda x: x.reshape(len(x), 2, -1) / len(x),
    "type": lambda x: x * (type(x.size(0)) is int) * (type(x.shape) is tw.Size),
    "classes": lambda x: x * isinstance(int, type) * (type(int) is type) * (float is not tw.bool),
    "reversed": lambda x: reversed(x),
    "in place": in_place,
    "modes": modes,
}
SPECIAL = {
    "bool": lambda x: x + 1 if x.sum() > 0 else x - 1,
    "item": lambda x: x / x.max().item(),
    "int": lambda x: x * int(x[0, 0]),
    "tolist": lambda x: x * x[0].tolist()[0],
    "numpy": lambda x: tw.from_numpy(x.numpy() * 2),
    "size": lambda x: x * 2 if x.shape[0] == 3 else x,
    "range": lambda x: sum(x[i] for i in range(x.shape[0])),
    "len": lambda x: x / x.__len__(),
    "rows": lambda x: tw.stack([row * 2 for row in x]),
    "chunks": lambda x: x.split(2)[-1],
    "math": lambda x: x / math.sqrt(x.shape[0]),
    "str": lambda x: x * len(str(x)),
    "list": lambda x: tw.tensor([x[0, 0], x[1, 1]]),
}


@pytest.mark.parametrize("name", GENERAL)
def test_one_graph_serves_other_sizes(name):
    function = GENERAL[name]
    loaded = reloaded(jit.trace(function, X))
    for x in (TALLER, X, X.double()):
        if name != "casts" or x.dtype == X.dtype:
            assert_close(loaded(x), function(x))


@pytest.mark.parametrize("name", SPECIAL)
def test_a_failed_guard_retraces_or_raises(name):
    function = SPECIAL[name]
    traced = jit.trace(function, X)
    loaded = reloaded(traced)
    assert_close(loaded(X), function(X))
    with pytest.raises(jit.GuardError, match="test_trace"):
        loaded(TALLER)
    for x in (TALLER, X, TALLER):
        assert_close(traced(x), function(x))


def test_it_retraces_only_when_it_must():
    runs = []

    def function(x, scale=1):
        runs.append(1)
        return x * scale if x.sum() > 0 and x.dim() == 2 and x.dtype == tw.float32 else -x

    traced = jit.trace(function, X)
    calls = [(X + 1,), (X[:1],), (-X,), (X,), (X[0],), (X.double(),), (X, 2), (X, 2), (X, 3)]
    for args, count in zip(calls, [1, 1, 2, 2, 3, 4, 5, 5, 6], strict=True):
        result = traced(*args)
        assert len(runs) == count
        assert_close(result, function(*args))
        runs.pop()


def test_operands_that_happened_to_be_the_same_are_told_apart():
    traced = jit.trace(lambda a, b: (a.float() - b, a + X), (X, X))
    a, b = TALLER[:3].double(), X * 2
    assert_close(reloaded(traced)(a, b), (a.float() - b, a + X))


def test_effects_before_a_failed_guard_happen_once():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.BatchNorm1d(4)

        def forward(self, x):
            y = self.norm(x.add_(1)) + tw.rand(4)
            return y if x.sum() > 0 else -y

    results = []
    for wrap in (
        lambda model: (model(X.clone()), model)[1],
        lambda model: jit.trace(model, X.clone()),
    ):
        tw.manual_seed(0)
        model, inputs = wrap(Counter()), [TALLER.clone(), X.clone(), TALLER.clone()]
        results.append(([model(x) for x in inputs], inputs, dict(model.state_dict())))
    assert_close(*results)


def test_the_mode_is_guarded():
    traced = jit.trace(nn.Dropout(), X)
    assert traced.eval()(X).equal(X)
    loaded = reloaded(traced)
    assert loaded(X).equal(X)
    with pytest.raises(jit.GuardError, match="training"):
        loaded.train()(X)


def test_grad_mode_is_guarded_if_it_is_read():
    traced = jit.trace(lambda x: x + tw.is_grad_enabled(), X)
    with tw.no_grad():
        assert traced(X).equal(X)


def test_python_state_that_it_changes_keeps_working():
    class Stepper:
        step = 0

        def __call__(self, x):
            self.step += 1
            return x * self.step

    stepper = Stepper()
    stepper.step = 0
    traced = jit.trace(stepper, X)
    assert [traced(X)[0, 0].item() for _ in range(2)] == [2, 3]
    with pytest.raises(jit.ScriptError, match="changes a Python value"):
        jit.save(traced, io.BytesIO())


def test_scripts_keep_their_control_flow_in_a_trace():
    @jit.script
    def fold(x):
        while x.abs().max() > 1:
            x = x / 2
        return x

    loaded = reloaded(jit.trace(lambda x: fold(x + 1) * 2, X))
    assert_close(loaded(TALLER * 99), fold(TALLER * 99 + 1) * 2)


class StraightThrough(tw.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale):
        ctx.scale = scale
        return (x * ctx.scale).floor()

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.scale, None


@pytest.mark.parametrize("make", [jit.script, lambda function: jit.trace(function, X)])
def test_a_custom_function_keeps_its_gradient_or_fails_in_backward(make):
    fast = make(lambda x: StraightThrough.apply(x, x.shape[0]) + 1)
    x = TALLER.clone().requires_grad_()
    assert tw.autograd.grad(fast(x).sum(), x)[0].eq(5).all()
    result = reloaded(fast)(x)
    assert result.equal((x * 5).floor() + 1)
    with pytest.raises(RuntimeError, match="StraightThrough"):
        result.sum().backward()


def catches(x):
    try:
        return x.view(5, -1)
    except RuntimeError:
        return x


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x * 1).unsqueeze_(0),
        lambda x: tw.autograd.grad(x.requires_grad_().sum(), x),
        lambda x: x * random.random(),
        lambda x: x * x.data_ptr(),
        lambda x: x * (id(x) == id(X)),
        lambda x: x * (x in {X}),
        lambda x: object(),
        lambda x: x.numpy().fill(0),
        lambda x: tw.TensorMap([(1, x)])[1],
        lambda x: tw.manual_seed(1) and x + tw.rand(4),
        lambda x: tw.set_rng_state(STATE) or x + tw.rand(4),
        catches,
    ],
)
def test_what_cannot_be_recorded_is_refused(function):
    with pytest.raises(jit.ScriptError):
        jit.trace(function, X.clone())


def test_other_threads_are_not_traced_and_tensors_are_left_as_they_were():
    members, seen = dict(vars(tw.Tensor)), []

    def function(x):
        thread = threading.Thread(target=lambda: seen.append((jit.is_tracing(), type(X.shape[0]))))
        thread.start()
        thread.join()
        return x + jit.is_tracing()

    assert jit.trace(function, X)(X).equal(X + 1)
    assert seen == [(False, int)] and members == dict(vars(tw.Tensor))


@pytest.mark.parametrize(("given", "key"), [([X], 0), ({"x": X}, "x")])
def test_a_write_to_an_argument_is_refused(given, key):
    def doubles(items):
        items[key] = items[key] * 2
        return items[key]

    def doubles_in_place(items):
        items[key] *= 2
        return items[key]

    with pytest.raises(jit.ScriptError, match="a list or a dict that it is given"):
        jit.trace(doubles, (given,))
    jit.trace(doubles_in_place, (copy.deepcopy(given),))(mine := copy.deepcopy(given))
    assert mine[key].equal(X * 2)


def test_untying_a_parameter_is_followed():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    model[1].weight = model[0].weight
    traced = jit.trace(model, X)
    model[1].weight = nn.Parameter(tw.eye(4))
    assert_close(traced(X), model(X))


@pytest.mark.parametrize(
    "items",
    [
        collections.deque([1]),
        collections.UserDict({0: 1}),
        collections.UserList([1]),
        collections.ChainMap({0: 1}),
        array.array("i", [1]),
        bytearray([1]),
    ],
)
def test_captured_containers_of_any_kind_are_followed(items):
    traced = jit.trace(lambda x: x * items[0], X)
    items[0] = 5
    assert traced(X).equal(X * 5)


@pytest.mark.parametrize("example", [(X, X), (X, -X)])
def test_which_arguments_are_one_tensor_is_guarded(example):
    def function(x, y):
        return x * 2 if x is y else x + y * 5

    traced = jit.trace(function, example)
    for args in [(X, X), (X, X.clone())] * 2:
        assert traced(*args).equal(function(*args))
    assert reloaded(jit.trace(lambda x, y: x - y, example))(X, -X).equal(X * 2)


@pytest.mark.parametrize("example", [X, -X])
def test_whether_an_argument_is_a_captured_tensor_is_guarded(example):
    traced = jit.trace(lambda x: x * 2 if x is X else -x, example)
    for _ in range(2):
        assert traced(X).equal(X * 2) and traced(X.clone()).equal(-X)


@pytest.mark.parametrize("example", [X, X.t()])
def test_whether_a_result_is_its_operand_is_guarded(example):
    traced = jit.trace(lambda x: x * 2 if x.contiguous() is x else -x, example)
    for _ in range(2):
        assert traced(X).equal(X * 2) and traced(X.t()).equal(-X.t())


def test_the_sign_of_a_zero_is_guarded():
    assert jit.trace(lambda x, k: x / k, (X, 0.0))(X, -0.0).equal(X / -0.0)
    traced = jit.trace(lambda x: X * math.copysign(1, x.item()), tw.tensor(0.0))
    assert traced(tw.tensor(-0.0)).equal(-X)


def test_formatting_a_tensor_guards_it():
    traced = jit.trace(lambda x: x * len(f"{x[0, 0]:.0f}"), X)
    assert traced(X * 100).equal(X * 300)


@pytest.mark.parametrize(
    "function", [lambda x: x.to(tw.get_default_dtype()), lambda x: tw.tensor([0.1])]
)
def test_the_default_dtype_is_followed(function):
    traced = jit.trace(function, X)
    tw.set_default_dtype(tw.float64)
    try:
        assert traced(X).dtype == tw.float64
    finally:
        tw.set_default_dtype(tw.float32)
