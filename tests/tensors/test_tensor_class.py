"""The class `Tensor` as Python sees it: operators, protocols, identity, text and errors."""

import gc
import inspect
import operator
import weakref

import numpy as np
import pytest
import torch

import tensorwood as tw

ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
BITWISE = ["and_", "or_", "xor", "lshift", "rshift"]
COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]


def agree(work):
    ours, theirs = work(tw), work(torch)
    assert str(ours.dtype) == str(theirs.dtype)
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-6, strict=True)


@pytest.mark.parametrize("name", ARITHMETIC + BITWISE + COMPARISONS)
def test_operators_agree_with_pytorch(name):
    apply = getattr(operator, name)
    values = [1, 2, 5] if name in BITWISE else [1.0, 2.0, 5.5]
    for number in (2, np.int32(2)) if name in BITWISE else (2, 1.5, np.float32(2), np.int8(3)):
        agree(lambda t, n=number: apply(t.tensor(values), n))
        agree(lambda t, n=number: apply(n, t.tensor(values)))
    agree(lambda t: apply(t.tensor(values), t.tensor([[2], [3]])))
    if name not in COMPARISONS:
        in_place = getattr(operator, "i" + name.rstrip("_"))
        x = tw.tensor(values)
        assert in_place(x, 2) is x
        assert x.tolist() == apply(torch.tensor(values), 2).tolist()


@pytest.mark.parametrize(
    "work",
    [
        *(lambda x: -x, lambda x: +x, abs, lambda x: ~x, reversed),
        *(lambda x: x.T, lambda x: x.mT, lambda x: x @ x.T, lambda x: next(iter(x))),
        lambda x: x + np.ones(3),
        lambda x: np.ones(3) / x.double(),
        lambda x: np.square(x),
        lambda x: x[np.int64(1), np.int8(-2) :],
        lambda x: x[..., None, -(2**40) : 2**40 : 2],
        lambda x: x[[]],
        lambda x: x[[1, 0], [True, False, True]],
        lambda x: x[range(2), (0, 2)],
        lambda x: x[np.array([1, 1], dtype="int16")],
        lambda x: x[x[0, 0] :, True],
        lambda x: x.view(x.shape[::-1]).view(x[0, 2], -1),
        lambda x: x.sum(axis=0, keepdims=True),
        lambda x: x.clone().unsqueeze_(0).transpose_(0, 2).squeeze_().t_(),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_expressions_agree_with_pytorch(work):
    agree(lambda t: work(t.tensor([[1, -2, 3], [4, 5, -6]])))


@pytest.mark.parametrize(
    "text",
    [
        "x.shape, x.size(), x.size(-1), x.stride(), x.stride(0), x.ndim, x.numel(), len(x)",
        "x.shape[0], x.shape[1:], x.shape + (1,), (1,) + x.shape, x.shape * 2, x.shape.numel()",
        "x.shape == (2, 3), hash(x.shape) == hash((2, 3)), isinstance(x.shape, tuple)",
        "x.dtype, x.device, str(x.device), x.layout, x.type(), x.nbytes, x.is_cuda, x.is_meta",
        "int(x[1, 1]), float(x[0, :1]), bool(x[0, 0]), 2.5 in x, 7 in x, [5, 6][t.tensor(1)]",
        "f'{x[1, 1]:.2f} {x[1, 1]} {x[1]}'",
        "x == None, x != 'a', x in {x}, isinstance(x, t.FloatTensor), isinstance(x, t.LongTensor)",
        "x.max(0).values, x.max(0).indices, len(x.sort()), [*x.topk(1)]",
        "t.device('cuda', 1), t.device('cpu:0').index, t.device('cpu') == x.device",
        "t.result_type(x, 1), t.promote_types(t.uint8, t.int8), t.long, t.half.itemsize",
        "[(i.bits, i.min, i.max) for i in map(t.iinfo, [t.uint8, t.int8, t.int, t.long])]",
        "[(f.bits, f.min, f.max, f.eps, f.tiny, f.resolution) for f in map(t.finfo, floats)]",
    ],
)
def test_answers_read_as_pytorchs(text):
    def answer(t):
        x, floats = t.tensor([[0, 1, 2], [3, 2.5, 1]]), [t.half, t.bfloat16, t.float, t.double]
        return repr(eval(text, {"t": t, "x": x, "floats": floats}))

    assert answer(tw) == answer(torch)


def test_tensors_print_as_pytorchs():
    rng = np.random.default_rng(0)
    shapes = [(), (0,), (2, 0), (3,), (40,), (2, 3), (2, 2, 2, 2), (1001,), (7, 2, 100), (5, 19)]
    for _ in range(300):
        values = rng.normal(size=shapes[rng.integers(len(shapes))]) * 10.0 ** rng.integers(-6, 10)
        values = np.asarray(values.round() if rng.random() < 0.3 else values)
        values[rng.random(values.shape) < 0.1] = rng.choice([0, -0.0, np.nan, np.inf, -np.inf])
        with np.errstate(all="ignore"):
            values = values.astype(rng.choice(["f4", "f4", "f8", "f2", "i8", "i4", "u1", "bool"])).T
        tracked = bool(values.dtype.kind == "f" and rng.random() < 0.3)
        ours, theirs = (t.tensor(values, requires_grad=tracked) for t in (tw, torch))
        assert repr(ours) == repr(theirs)


@pytest.mark.parametrize(
    "options",
    [{"precision": 1, "linewidth": 30}, {"profile": "short", "threshold": 5}, {"sci_mode": True}],
)
def test_print_options_are_pytorchs(options):
    def text(t):
        t.set_printoptions(**options)
        try:
            return repr(t.tensor(np.arange(40.0).reshape(5, 8) / 7 + 1))
        finally:
            t.set_printoptions(profile="default")

    assert text(tw) == text(torch)


@pytest.mark.parametrize(
    ("work", "kind", "message"),
    [
        (lambda x: x + tw.ones(4), RuntimeError, "4"),
        (lambda x: x + 2**64, RuntimeError, "overflows int64"),
        (lambda x: x[2], IndexError, "2"),
        (lambda x: x[2**64], IndexError, "out of range"),
        (lambda x: x[0.5], IndexError, "not float"),
        (lambda x: x["a"], IndexError, "not str"),
        (lambda x: x.size(2), IndexError, "2"),
        (lambda x: x.sum(dimm=0), TypeError, "dimm"),
        (lambda x: tw.exp(np.ones(1)), TypeError, "exp: .*as_tensor"),
        (lambda x: tw.exp(object()), TypeError, "exp: .*object"),
        (lambda x: tw.exp(), TypeError, "input"),
        (lambda x: len(x[0, 0]), TypeError, "0-d"),
        (lambda x: list(x[0, 0]), TypeError, "0-d"),
        (lambda x: range(x[0, 0]), TypeError, "integer"),
        (bool, RuntimeError, "ambiguous"),
        (float, RuntimeError, "6|2, 3"),
        (lambda x: x.to("cuda"), RuntimeError, "live on the CPU"),
        (lambda x: x.cuda(), RuntimeError, "live on the CPU"),
        (lambda x: tw.ones(1, device=tw.device("cuda:0")), RuntimeError, "live on the CPU"),
        (lambda x: tw.ones(1, layout=tw.sparse_coo), RuntimeError, "strided"),
        (lambda x: x.to("gpu"), RuntimeError, "not a device"),
        (lambda x: x.bfloat16().numpy(), TypeError, "float()"),
    ],
)
def test_errors_are_ours_and_of_the_usual_kinds(work, kind, message):
    with pytest.raises(kind, match=message) as caught:
        work(tw.ones(2, 3))
    assert isinstance(caught.value, tw.Error)


def test_unknown_operands_get_their_turn():
    class Other:
        def __radd__(self, tensor):
            return "other"

    x = tw.ones(1)
    assert x + Other() == "other"
    x += Other()
    assert x == "other"
    with pytest.raises(TypeError, match="unsupported operand"):
        tw.ones(1) - [1]


def test_a_list_of_lists_indexes_as_in_pytorch_with_a_warning():
    with pytest.warns(UserWarning, match="tuple"):
        assert tw.arange(9).view(3, 3)[[[0, 1], [1, 2]]].tolist() == [1, 5]


def test_a_subclass_survives_in_place_ops_but_not_arithmetic():
    class Weight(tw.Tensor):
        pass

    w = tw.Tensor._make_subclass(Weight, tw.ones(2))
    assert w.add_(1) is tw.add(w, 1, out=w) is w.requires_grad_() is w
    assert type(w + 1) is type(w.detach()) is type(w[0]) is type(w.data) is tw.Tensor


def test_a_gradient_keeps_its_object():
    p = tw.ones(2, requires_grad=True)
    (p * 3).sum().backward()
    p.grad.note = "kept"
    (p * 3).sum().backward()
    assert (p.grad is p.grad, p.grad.note, p.grad.tolist()) == (True, "kept", [6, 6])
    p.grad.data = tw.zeros(2)
    (p * 3).sum().backward()
    assert p.grad.tolist() == [3, 3]
    alive = weakref.ref(p.grad)
    p.grad = None
    assert p.grad is alive() is None
    with pytest.warns(UserWarning, match="leaf"):
        assert (p * 2).grad is None


def test_a_cycle_through_a_gradient_is_collected():
    p = tw.ones(2, requires_grad=True)
    p.grad = tw.ones(2)
    p.grad.owner, alive = p, weakref.ref(p)
    del p
    gc.collect()
    assert alive() is None


def test_assigning_data_keeps_the_leaf():
    p = tw.ones(2, requires_grad=True)
    p.register_hook(lambda grad: 10 * grad)
    p.data = tw.tensor([2.0, 3.0])
    (p * p).sum().backward()
    assert (p.is_leaf, p.grad.tolist()) == (True, [40, 60])


def test_a_write_through_data_is_caught_at_backward():
    x = tw.ones(2, requires_grad=True)
    y = (x * x).sum()
    x.data.add_(1)
    with pytest.raises(RuntimeError, match="version"):
        y.backward()


def test_functions_describe_themselves():
    assert (tw.flatten.__name__, tw.linalg.solve.__module__) == ("flatten", "tensorwood.linalg")
    assert str(inspect.signature(tw.flatten)) == "(input, start_dim=0, end_dim=-1)"
    assert str(inspect.signature(tw.ones(1).flatten)) == "(start_dim=0, end_dim=-1)"
    for space in (tw, tw.Tensor, tw.nn.functional, tw.linalg, tw.special):
        for name, function in vars(space).items():
            if not name.startswith("_") and inspect.isroutine(function):
                assert function.__doc__, name
                inspect.signature(function)
