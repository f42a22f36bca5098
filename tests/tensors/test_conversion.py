"""Data on its way into tensors and out of them."""

import array
import collections
import copy
import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
import torch

import tensorwood as tw
import tensorwood.boost as xgb

NUMPY_DTYPES = [
    *("bool", "uint8", "int8", "int16", "int32", "int64", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64"),
]


def facts(tensor):
    return str(tensor.dtype), tuple(tensor.shape), repr(tensor.tolist())


@pytest.mark.parametrize(
    "make",
    [
        lambda t: t.tensor(3),
        lambda t: t.tensor(True),
        lambda t: t.tensor(0.1),
        lambda t: t.tensor([]),
        lambda t: t.tensor([[], []]),
        lambda t: t.tensor([True, 2]),
        lambda t: t.tensor([[1, True], (3, 4.5)]),
        lambda t: t.tensor([2**70, 1.0]),
        lambda t: t.tensor([2**63 - 1, -(2**63)]),
        lambda t: t.tensor([2**64 - 1], dtype=t.uint64),
        lambda t: t.tensor([1e40, float("nan")]),
        lambda t: t.tensor([1.7, -2.7, 2**60 + 1], dtype=t.long),
        lambda t: t.tensor([0.0, 0.5, 2], dtype=t.bool),
        lambda t: t.tensor([0.1, 3], dtype=t.bfloat16),
        lambda t: t.tensor([1, 2], dtype=float),
        lambda t: t.tensor(range(3)),
        lambda t: t.tensor(collections.deque([1, 2])),
        lambda t: t.tensor(np.float64(0.1)),
        lambda t: t.tensor(np.uint8(7)),
        lambda t: t.tensor([np.float64(0.1), 2.0]),
        lambda t: t.tensor([np.float16(1), 2]),
        lambda t: t.tensor([np.int8(1), True]),
        lambda t: t.tensor([np.True_, False]),
        lambda t: t.tensor([t.tensor(0.1, dtype=t.float64), 2]),
        lambda t: t.tensor([t.tensor([1]), t.tensor([2])]),
        lambda t: t.tensor(np.arange(6).reshape(2, 3).T, dtype=t.float32),
        lambda t: t.as_tensor([1, 2], dtype=t.int16, device="cpu"),
        lambda t: t.tensor([1]).new_tensor([2.5]),
        lambda t: t.Tensor(),
        lambda t: t.Tensor((1, 2)),
        lambda t: t.Tensor(np.ones(2)),
        lambda t: t.Tensor(2, 3).zero_(),
        lambda t: t.Tensor(t.Size([1, 2])).zero_(),
        lambda t: t.LongTensor([1.5]),
        lambda t: t.FloatTensor(np.arange(3)),
        lambda t: t.BoolTensor([0, 1]),
        lambda t: t.tensor([1.5]).type(t.IntTensor),
        lambda t: t.tensor([1.5]).type("torch.DoubleTensor"),
        lambda t: t.tensor([1.5]).type(t.long),
        lambda t: t.tensor([1.5]).to("cpu", t.int8, True),
        lambda t: t.tensor([1.5]).to(t.tensor([True])),
        lambda t: t.tensor([1.5]).to(device=t.device("cpu"), dtype=t.half),
    ],
)
def test_construction_agrees_with_pytorch(make):
    assert facts(make(tw)) == facts(make(torch))


def test_other_containers_are_read():
    assert tw.tensor(pd.Series([1.5, 2], index=[7, 8])).tolist() == [1.5, 2]
    assert tw.tensor(pd.DataFrame({"a": [1, 2], "b": [3, 4]})).tolist() == [[1, 3], [2, 4]]
    assert tw.tensor(torch.arange(3)).tolist() == [0, 1, 2]
    assert tw.tensor(array.array("i", [1, 2])).tolist() == [1, 2]
    assert facts(tw.tensor([np.arange(2), [0.5, 1]]))[1:] == ((2, 2), "[[0.0, 1.0], [0.5, 1.0]]")


def containing_itself():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize(
    ("data", "dtype", "message"),
    [
        ([[1], []], None, "ragged"),
        ([1, [2]], None, "ragged"),
        ([[1], 2], None, "ragged"),
        ([np.ones(2), np.ones(3)], None, "ragged"),
        (containing_itself(), None, "contain itself"),
        ([2**63], None, "does not fit in int64"),
        ([300], tw.uint8, "uint8"),
        ([float("nan")], tw.long, "does not fit"),
        ([1, "1"], None, "not str"),
        ([None, "a"], None, "not NoneType; fill in missing"),
        ({1: 2}, None, "not dict"),
        (1j, None, "not complex"),
        ([tw.tensor([1, 2])], None, "stack"),
        (np.array([1j]), None, "astype"),
        (np.ma.array([1, 2], mask=[0, 1]), None, "mask"),
        ([[[[0] * 10**5] * 10**5] * 10**5] * 10**5, None, "too|large|memory"),
    ],
    ids=lambda _: "",
)
def test_bad_data_is_explained(data, dtype, message):
    with pytest.raises(tw.Error, match=message):
        tw.tensor(data, dtype=dtype)


def test_a_list_that_shrinks_while_it_is_read_is_an_error():
    class Shrinks:
        def __array__(self, dtype=None, copy=None):
            del data[1:]
            return np.zeros(1)

    data = [[1], Shrinks(), [3]]
    with pytest.raises(tw.Error, match="shrank"):
        tw.tensor(data)


@pytest.mark.parametrize("name", NUMPY_DTYPES)
@pytest.mark.parametrize("share", [tw.from_numpy, tw.as_tensor, tw.asarray, tw.from_dlpack])
def test_memory_is_shared_both_ways(name, share):
    source = np.arange(24).reshape(4, 6).astype(name)[1:, ::2].T
    tensor = share(source)
    assert tensor.dtype is getattr(tw, name)
    assert tensor.tolist() == source.tolist()
    for back in (tensor.numpy(), np.asarray(tensor), np.from_dlpack(tensor)):
        assert back.__array_interface__ == source.__array_interface__
    assert not np.shares_memory(tw.tensor(source).numpy(), source)
    assert not np.shares_memory(np.array(tensor), source)


def test_pytorch_and_we_lend_each_other_memory():
    theirs = torch.zeros(2, 3, dtype=torch.bfloat16).t()
    tw.from_dlpack(theirs)[1] = 2
    assert theirs.tolist() == [[0, 0], [2, 2], [0, 0]]
    ours = tw.zeros(2)
    torch.from_dlpack(ours).add_(1)
    torch.from_dlpack(ours.__dlpack__()).add_(1)
    assert ours.tolist() == [2, 2]


def test_lent_memory_lives_as_long_as_its_last_user():
    for share in (tw.from_numpy, tw.from_dlpack):
        source = np.arange(4.0)
        alive, tensor = weakref.ref(source), share(source)
        unused_capsule, last = tensor.__dlpack__(), np.from_dlpack(tensor[1:])
        tensor.data = tw.zeros(4, dtype=tw.float64)
        del source, tensor, unused_capsule
        assert alive() is not None
        assert last.tolist() == [1, 2, 3]
        del last
        tw.tensor(0)  # References that were dropped without the GIL go at the next call.
        assert alive() is None


def test_a_capsule_is_used_once():
    capsule = tw.ones(1).__dlpack__()
    tw.from_dlpack(capsule)
    with pytest.raises(tw.Error, match="only once"):
        tw.from_dlpack(capsule)


@pytest.mark.parametrize("share", [tw.from_numpy, tw.as_tensor, tw.from_dlpack])
def test_read_only_memory_is_never_written(share):
    source = np.frombuffer(bytes(16), dtype="float32")
    tensor = share(source)
    for write in (tensor.zero_, lambda: tensor[1:].add_(1), lambda: tensor.__setitem__(0, 1)):
        with pytest.raises(RuntimeError, match="read-only"):
            write()
    assert not tensor.numpy().flags.writeable
    assert not np.from_dlpack(tensor).flags.writeable
    with pytest.raises(ValueError, match="WRITEABLE"):
        tensor.numpy().flags.writeable = True
    torch.from_dlpack(tensor.__dlpack__()).add_(1)
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__(copy=False)
    assert not source.any()


@pytest.mark.parametrize(
    "source",
    [
        np.arange(6.0).reshape(2, 3)[::-1, ::-1],
        np.arange(3, dtype=">i4"),
        np.frombuffer(b"\0" + np.arange(3.0).tobytes(), offset=1),
        np.array([(1, 2.5), (3, 4.5)], dtype="i1,f4")["f1"],
    ],
    ids=["reversed", "big-endian", "unaligned", "field"],
)
def test_awkward_arrays_are_copied_but_not_shared(source):
    assert tw.tensor(source).tolist() == tw.as_tensor(source).tolist() == source.tolist()
    with pytest.raises(tw.Error, match="as_tensor"):
        tw.from_numpy(source)
    with pytest.raises(tw.Error, match="without a copy"):
        tw.asarray(source, copy=False)


def test_tracked_tensors_must_be_detached_to_be_shared():
    x = tw.ones(2, requires_grad=True)
    for share in (x.numpy, x.__array__, x.__dlpack__):
        with pytest.raises((RuntimeError, BufferError), match="detach"):
            share()
    assert x.numpy(force=True).tolist() == x.tolist() == [1, 1]
    assert not tw.tensor(x).requires_grad
    assert tw.as_tensor(x) is x.to(tw.float32) is x.to("cpu") is x.float() is x.contiguous() is x
    assert x.to(copy=True) is not x
    assert tw.as_tensor(x, tw.float64).requires_grad


def test_a_pickle_holds_only_what_the_view_reaches():
    whole = tw.arange(100_000.0)
    for view in (whole[5:7], whole[::50_000], whole[:2].expand(10**5, 2), whole[:0], whole[3]):
        data = pickle.dumps(view)
        assert len(data) < 200
        assert tw.equal(pickle.loads(data), view)


class Tagged(tw.Tensor):
    pass


@pytest.mark.parametrize(
    "again", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies_keep_class_and_attributes(again):
    x = tw.Tensor._make_subclass(Tagged, tw.tensor([[1, 2], [3, 4]]).double().t(), True)
    x.tags, x.grad = ["a"], tw.ones(2, 2).double()
    y = again(x)
    assert (type(y), y.tags, y.requires_grad, y.is_leaf) == (Tagged, ["a"], True, True)
    assert facts(y) == facts(x)
    assert (y.data_ptr() == x.data_ptr()) == (y.tags is x.tags) == (again is copy.copy)


def test_a_deep_copy_has_its_own_gradient_and_keeps_cycles():
    x = tw.ones(2, requires_grad=True)
    x.grad, x.me = tw.ones(2), x
    y = copy.deepcopy(x)
    y.grad += 1
    assert (x.grad.tolist(), y.grad.tolist(), y.me is y) == ([1, 1], [2, 2], True)
    with pytest.raises(RuntimeError, match="leaf"):
        copy.deepcopy(x * 2)
    alive = weakref.ref(y)
    del y
    gc.collect()
    assert alive() is None


def test_small_things_are_pickled_by_name():
    for thing in (tw.bool, tw.float32, tw.strided, tw.preserve_format, tw.add, tw.Tensor.add):
        assert pickle.loads(pickle.dumps(thing)) is copy.deepcopy(thing) is thing
    assert pickle.loads(pickle.dumps(tw.nn.functional.gelu)) is tw.nn.functional.gelu
    for thing in (tw.device("cuda:1"), tw.Size([1, 2]), tw.ones(1).max(0)):
        again = pickle.loads(pickle.dumps(thing))
        assert (type(again), again) == (type(thing), thing)


def test_boosting_reads_tensors(xy):
    def predictions(x, y):
        return xgb.train({}, xgb.DMatrix(x, y), 2).inplace_predict(x)

    np.testing.assert_array_equal(predictions(*map(tw.tensor, xy)), predictions(*xy))
