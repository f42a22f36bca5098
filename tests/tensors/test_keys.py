"""TensorKey, TensorMap and lookup tables."""

import copy
import io
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest

import tensorwood as tw
from tensorwood import TensorKey, TensorMap
from tensorwood.lookup import Table, Vocabulary

DTYPES = sorted({value for value in vars(tw).values() if isinstance(value, tw.dtype)}, key=str)


def cast(numbers, dtype):
    return tw.strings.as_string(numbers) if dtype == tw.string else numbers.to(dtype)


def copies(value):
    file = io.BytesIO()
    tw.save([value], file)
    file.seek(0)
    return tw.load(file)[0], pickle.loads(pickle.dumps(value)), copy.deepcopy(value)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_keys_see_elements_alone(dtype):
    rng = np.random.default_rng(0)
    for _ in range(20):
        whole = cast(tw.tensor(rng.integers(3, size=(4, 5, 3))), dtype)
        view = whole.permute(rng.permutation(3).tolist())[rng.integers(3) :, :: rng.integers(1, 3)]
        rebuilt = tw.tensor(view.tolist(), dtype=dtype)
        key = TensorKey(view)
        whole.copy_(whole.flip(0))
        for same in (TensorKey(rebuilt), *copies(key)):
            assert key == same and hash(key) == hash(same)
        assert tw.equal(key.to_tensor(), rebuilt)
        assert (TensorKey(view) == key) == tw.equal(view, rebuilt)


def test_small_constants_get_distinct_well_mixed_hashes():
    shapes = [(), (1,), (1, 1), (2,), (1, 2), (2, 1)]
    keys = {
        TensorKey(cast(tw.full(shape, number), dtype))
        for shape, number, dtype in product(shapes, range(50), DTYPES)
    }
    assert len(keys) == len(set(map(hash, keys))) == 6 * (50 * (len(DTYPES) - 1) + 2)
    assert np.bincount([hash(key) % 16 for key in keys]).min() > len(keys) / 16 * 0.6


def test_numbers_go_by_their_bits_and_strings_by_their_bytes():
    payloads = tw.tensor([0x7FC00000, 0x7FC00001], dtype=tw.int32).view(tw.float32)
    distinct = [0.0, -0.0, *payloads, ["ab", "c"], ["a", "bc"], "a", "a\0", "é", "e\u0301"]
    assert len({TensorKey(value) for value in distinct * 2}) == len(distinct)
    any_byte = tw.from_numpy(np.array([7], np.uint8).view(bool))
    assert TensorKey(any_byte) == TensorKey([True])


def test_hashes_differ_between_processes():
    code = "import tensorwood as tw; print(hash(tw.TensorKey(1)))"
    assert int(subprocess.check_output([sys.executable, "-c", code])) != hash(TensorKey(1))


def test_a_map_follows_a_dict():
    rng = np.random.default_rng(0)
    ours, model, snapshots = TensorMap(), {}, []
    for step in range(3000):
        number = int(rng.integers(40))
        key = tw.tensor(str(number) if number % 2 else [number, 0.5])
        assert (key in ours) == ours.has_key(key) == (number in model)
        match rng.integers(20):
            case 0:
                snapshots.append((ours.copy(), model.copy()))
            case 1 if model:
                assert ours.popitem()[1].item() == model.popitem()[1]
            case action if action < 11:
                assert float(ours.pop(key, -1)) == model.pop(number, -1)
            case _:
                ours[key], model[number] = step, step
    for each, expected in [*snapshots, (ours, model)]:
        assert [value.item() for value in each.values()] == list(expected.values())
        assert [each[key].item() for key in each] == list(expected.values())
        assert len(each) == each.size() == len(expected)


def test_sets_of_keys_go_by_value():
    a, b = (TensorMap((key, 0) for key in keys).keys() for keys in ([1, 2], [2, 3]))
    found = [[key.item() for key in keys] for keys in (a | b, a & b, a - b, a ^ b)]
    assert found == [[1, 2, 3], [2], [1], [1, 3]]


def test_a_map_reports_and_stacks_its_keys():
    ours = TensorMap([(["b", "c"], 1.5), (["a", ""], [1, 2])])
    assert ours.stack_keys().tolist() == [["b", "c"], ["a", ""]]
    assert all(again == ours and again is not ours for again in copies(ours))
    for use in (ours.lookup, ours.erase):
        with pytest.raises(KeyError, match=r"tensor\(\[7, 8\]\)"):
            use(tw.tensor([7, 8]))
    ours.insert(0, 0)
    for unstackable in (ours, TensorMap()):
        with pytest.raises(tw.Error, match="stack"):
            unstackable.stack_keys()


def test_gradients_flow_through_a_map():
    def loss(read, overwritten, erased):
        ours = TensorMap({"a": overwritten, "b": erased.exp()})
        before = ours.copy()
        ours["a"] = read.sin()
        del ours["b"]
        return 2 * ours["a"] + 3 * ours["a"] * before["b"]

    inputs = [tw.tensor([x, 2 * x], dtype=tw.float64, requires_grad=True) for x in (0.1, 0.2, 0.3)]
    assert tw.autograd.gradcheck(loss, inputs)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_table_follows_a_dict(dtype):
    rng = np.random.default_rng(0)

    def some_keys():
        keys = cast(tw.tensor(rng.integers(30, size=(2, 4))), dtype)
        return tw.strings.join([keys] * rng.integers(1, 12)) if dtype == tw.string else keys

    table, model = Table(some_keys()[0, :0], tw.zeros(0, 2), [-1.0, -2.0]), {}
    for step in range(60):
        keys, values = some_keys(), tw.rand(2, 4, 2)
        flat = keys.flatten().tolist()
        expected = [model.get(key, [-1, -2]) for key in flat]
        assert table.lookup(keys).shape == (2, 4, 2)
        assert table.lookup(keys).view(8, 2).tolist() == expected
        assert table.contains(keys).flatten().tolist() == [key in model for key in flat]
        if step % 3:
            table.insert(keys, values)
            model.update(zip(flat, values.view(8, 2).tolist(), strict=True))
        else:
            table.remove(keys)
            model = {key: value for key, value in model.items() if key not in flat}
    for again in (table, *copies(table)):
        assert dict(zip(*(part.tolist() for part in again.export()), strict=True)) == model


def test_a_table_reserves_no_key_and_grows_by_distinct_keys():
    extremes = [0, -1, 2**63 - 1, -(2**63)]
    assert Table(extremes, ["a", "b", "c", "d"], "?")[[*extremes, 5]].tolist() == list("abcd?")
    assert Table(["", "\0"], [1, 2], 0)[["\0", "", "\0\0"]].tolist() == [2, 1, 0]
    assert Table([np.nan, 0.0], [1, 2], 0)[[np.nan, -0.0, 0.0]].tolist() == [1, 0, 2]
    table = Table([0], ["zero"], "")
    table.insert([1] * 20_000, ["one"] * 20_000)
    for key in range(2, 200):
        table.insert([key], [str(key)])
        table.remove([key, -key])
    assert table[[0, 1, 2]].tolist() == ["zero", "one", ""] and table.capacity() < 8


def test_a_table_refuses_what_it_would_get_wrong():
    table = Table(["a"], [1], 0)
    for message, misuse in {
        "keys of string, not int64": lambda: table.lookup([1]),
        "values of shape": lambda: table.insert(["b", "c"], [1]),
        "need int64": lambda: table.insert(["b"], [0.5]),
        "default cannot be": lambda: Table([1], [1], 0.5),
        "repeated with different": lambda: Table([1, 1], [2, 3], 0),
        "no gradient": lambda: Table([1], tw.ones(1, requires_grad=True), 0),
        "at both 0 and 2": lambda: Vocabulary(["a", "b", "a"]),
    }.items():
        with pytest.raises(tw.Error, match=message):
            misuse()
    assert len(table) == len(Table([1, 1], [2, 2], 0)) == 1


def test_a_vocabulary_gives_tensorflows_ids():
    words = Vocabulary(["x", "a rather long word indeed"], buckets=1000)
    for again in (words, *copies(words)):
        found = again.lookup([["a rather long word indeed", "x"], ["a", "Hello"]])
        assert (found.tolist(), len(again)) == ([[1, 0], [2 + 939, 2 + 151]], 1002)
    assert Vocabulary([7, -2], 1000)(tw.tensor([7, 5, -30]).int()).tolist() == [0, 973, 767]
    assert Vocabulary(["x"])[["y", "x"]].tolist() == [-1, 0]


def test_readers_see_whole_batches_while_a_table_changes():
    keys = tw.strings.as_string(tw.arange(5000))
    table = Table(keys, tw.zeros(5000), -1.0)

    def work(step):
        if step % 4 == 0:
            table.insert(keys, tw.full((5000,), float(step)))
        return table.lookup(keys).unique().tolist()

    with ThreadPoolExecutor(4) as pool:
        assert all(len(seen) == 1 and seen[0] % 4 == 0 for seen in pool.map(work, range(24)))


def test_a_table_neither_rounds_nor_wraps():
    assert Table([20240101.0], [1], -1)[[20240100.0, 20240101.0]].tolist() == [-1, 1]
    assert Table(["a"], np.ones((1, 2)), [0.1, 0.2])["b"].tolist() == [0.1, 0.2]
    assert Vocabulary(np.array([2**63 + 1, 5], np.uint64))[[5, 2**63 + 1]].tolist() == [1, 0]
    counts = Table([], [], 0)
    counts.insert(["a"], [2**24 + 1])
    assert counts["a"].item() == 2**24 + 1 and "a" in counts and "b" not in Vocabulary(["a"], 9)
    assert counts[np.array([], object)].shape == (0,)
    with pytest.raises(tw.Error, match="does not fit"):
        Table(["a"], np.ones(1, np.int8), -1).insert(["b"], [200])


class Labels(Vocabulary):
    pass


def test_copies_keep_classes_attributes_and_ties():
    labels, weight = Labels(["a"]), tw.nn.Parameter(tw.ones(1))
    labels.column = "kind"
    original = [labels, weight, TensorMap({"a": weight})]
    for labels, weight, held in (copy.deepcopy(original), pickle.loads(pickle.dumps(original))):
        assert (type(labels), labels.column) == (Labels, "kind") and held["a"] is weight


def test_words_of_any_length_differ_by_any_byte():
    words = [b"\0" * n for n in range(20)]
    words += [b"\0" * at + b"a" + b"\0" * (n - at - 1) for n in range(20) for at in range(n)]
    vocabulary = Vocabulary(words)
    assert vocabulary[words].tolist() == list(range(len(words)))
    assert vocabulary.words().tolist() == [word.decode() for word in words]
