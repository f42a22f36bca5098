"""Tensors of strings. Figures that are said to be TensorFlow's were taken from version 2.22.1."""

import copy
import io
import operator
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tensorwood as tw
from tensorwood import _native

WORDS = ["", "a", "Zürich ☃", "nul\0in", "a", "a rather long string, past any inline limit"]
GRID = np.array(WORDS, object).reshape(2, 3)


@pytest.mark.parametrize(
    "container",
    [
        list,
        tuple,
        np.array,
        lambda words: np.array(words, object),
        lambda words: np.array(words, np.dtypes.StringDType()),
        lambda words: [word.encode() for word in words],
        lambda words: pd.Series(words, dtype=object),
        lambda words: pd.Series(words, dtype="string[pyarrow]"),
        lambda words: pd.Series(words, dtype="string[python]"),
        lambda words: pd.Series(pa.array(words).dictionary_encode().to_pandas()),
        pd.Index,
        pl.Series,
        pa.array,
        lambda words: pa.array(["before", *words], pa.large_string())[1:],
        lambda words: pa.array(words, pa.string_view()),
        lambda words: pa.array(words).dictionary_encode(),
        lambda words: pa.chunked_array([words[:2], [], words[2:]], pa.string()),
    ],
)
def test_containers_come_in_and_go_out(container):
    x = tw.as_tensor(container(WORDS))
    assert (x.dtype, x.shape, x.tolist()) == (tw.string, (6,), WORDS)
    assert x.numpy().tolist() == pd.Series(x.numpy()).tolist() == pa.array(x).to_pylist() == WORDS


def test_any_shape():
    assert tw.tensor("a").shape == () and tw.tensor([["a"]]).item() == "a"
    assert (
        tw.tensor(GRID.tolist()).tolist() == tw.tensor(pd.DataFrame(GRID)).tolist() == GRID.tolist()
    )
    assert tw.tensor([[], []], dtype=tw.string).shape == (2, 0)
    assert tw.tensor([b"\xff"]).to_arrow().to_pylist() == tw.tensor([b"\xff"]).tolist() == [b"\xff"]
    assert repr(tw.tensor(["a", 'b"\n'])) == r'tensor([    "a", "b\"\n"])'


def test_arrows_bytes_are_shared_and_never_written():
    array = pa.array(WORDS)
    x = tw.as_tensor(array)
    assert x[1:].to_arrow().buffers()[2].address == array.buffers()[2].address
    x[1] = "changed"
    assert array.to_pylist() == WORDS and x[1].item() == "changed"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (["a", None], "element 1 is a .*NoneType"),
        ([["a"], ["b", "c"]], "equally long"),
        (pd.Series([np.nan, "a"], dtype=object), "fillna"),
        (pd.Series(["a", None], dtype="category"), "1 of the strings are missing"),
        (pa.array(["a", None]), "1 of the strings are missing"),
    ],
)
def test_missing_and_ragged_strings_are_refused(data, message):
    with pytest.raises(tw.Error, match=message):
        tw.tensor(data)


def test_random_moves_and_writes_equal_numpys():
    rng = np.random.default_rng(0)
    for _ in range(30):
        ours, theirs = tw.tensor(GRID), GRID.copy()
        for step in range(12):
            rows = rng.integers(len(theirs), size=3).tolist()
            new = np.array([f"{step}.{i}" for i in range(theirs.shape[1])], object)
            match rng.integers(8):
                case 0:
                    ours, theirs = ours.T, theirs.T
                case 1:
                    ours, theirs = ours[rows], theirs[rows]
                case 2:
                    ours, theirs = tw.cat([ours, tw.tensor(new)[None]]), np.vstack([theirs, new])
                case 3:
                    ours[rows], theirs[rows] = tw.tensor(new), new
                case 4:
                    ours[0, ::2] = theirs[0, ::2] = "filled"
                case 5:
                    ours[ours == "a"] = theirs[theirs == "a"] = "masked"
                case 6:
                    ours, theirs = ours.flip(1).reshape(len(ours), -1), theirs[:, ::-1]
                case 7:
                    ours, theirs = tw.stack([ours[0], ours[-1]], 1), np.stack(theirs[[0, -1]], 1)
            assert ours.tolist() == theirs.tolist()


@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_comparison_is_by_bytes(name):
    compare, x = getattr(operator, name), tw.tensor(WORDS)
    expected = [[compare(a.encode(), b.encode()) for b in WORDS] for a in WORDS]
    assert compare(x[:, None], x).tolist() == expected
    assert compare("a", x).tolist() == expected[1]
    assert getattr(tw, name)(x, "a").tolist() == [row[1] for row in expected]


def test_no_operation_takes_strings_for_numbers():
    """Whatever an operation makes of strings is made of them, or is a verdict on them."""
    x = tw.tensor([["p", "q"], ["r", "s"]])
    for namespace in ("", "nn.functional", "linalg", "special", "Tensor"):
        for name, function in _native.functions(namespace, __name__).items():
            for others in ((), (x,), (0,), (x, x), (0, tw.tensor([[0, 1]])), (x == "p", x)):
                try:
                    result = function(x.clone(), *others)
                except tw.Error:
                    continue
                for part in result if isinstance(result, tuple) else [result]:
                    if tw.is_tensor(part) and part.dtype != tw.bool:
                        assert set(part.flatten().tolist()) <= set("pqrs"), name
    for misuse in (float, int, bool, np.from_dlpack, lambda x: x + 1, lambda x: x == 1):
        with pytest.raises((TypeError, BufferError), match="string"):
            misuse(x[0, 0])
    assert (tw.ones(1) == "a") is False


def test_strings_pickle_and_save_without_the_rest_of_their_storage():
    whole = tw.tensor([f"word {i}" for i in range(10_000)])
    for x in (whole[5:7], whole[3], whole[:0], whole[:2].expand(3, 2), tw.tensor(GRID).T):
        file = io.BytesIO()
        tw.save({"x": x}, file)
        assert len(file.getvalue()) < 600 and len(pickle.dumps(x)) < 400
        file.seek(0)
        for again in (tw.load(file)["x"], pickle.loads(pickle.dumps(x)), copy.deepcopy(x)):
            assert tw.equal(again, x)


def test_functions():
    x, strings = tw.tensor([" \t\vÉA b\n\xa0 ", ""]), tw.strings
    assert strings.length(x).tolist() == [12, 0]
    assert strings.length(x, unit="UTF8_CHAR").tolist() == [10, 0]
    x = strings.strip(x)
    assert strings.lower(x).tolist() == ["Éa b\n\xa0", ""]
    assert strings.lower(x, encoding="utf-8").tolist() == ["éa b\n\xa0", ""]
    crossed = strings.join([tw.tensor([["a"], ["b"]]), tw.tensor(["1", ""])], "--")
    assert crossed.tolist() == [["a--1", "a--"], ["b--1", "b--"]]


def test_numbers_and_strings():
    parse, spell = tw.strings.to_number, tw.strings.as_string
    assert parse(tw.tensor([" 1.5", "-2e3", "+inf"])).tolist() == [1.5, -2000, np.inf]
    assert parse(tw.tensor(str(2**63 - 1)), tw.int64).item() == 2**63 - 1
    for text, dtype in (("1,5", tw.float64), ("", tw.float32), (str(2**31), tw.int32)):
        with pytest.raises(tw.Error, match=f'string 1, "{text}"'):
            parse(tw.tensor(["1", text]), dtype)
    x = tw.tensor([3.14159, -2.5, 1e-9, np.nan, -np.inf])
    for options, style in [
        ({}, "%f"),
        ({"precision": 1, "scientific": True}, "%.1e"),
        ({"precision": 2, "width": 7}, "%7.2f"),
    ]:
        assert spell(x, **options).tolist() == [style % number for number in x.tolist()]
    assert spell(tw.tensor([-5, 12]), width=4, fill="0").tolist() == ["-005", "0012"]
    assert spell(tw.tensor([True, False])).tolist() == ["true", "false"]


def test_buckets_are_tensorflows():
    bucket = tw.strings.to_hash_bucket_fast
    assert bucket(tw.tensor(["", "a", "Hello"]), 1000).tolist() == [263, 939, 151]
    # The hash takes a different path for each of these lengths.
    expected = {
        3: 2640714258260161385,
        4: 1897425971756105985,
        8: 9145071594317031690,
        16: 4848994001858006574,
        17: 8206428951085446658,
        32: 4095655892801518708,
        33: 4326115133708462981,
        64: 8115176665984236569,
        65: 2867273870531248049,
        128: 1904537877922359816,
        129: 8422075070644610319,
        300: 6123280133479043642,
    }
    words = tw.tensor([("abcdefghij" * 30)[:length] for length in expected])
    assert bucket(words, 2**63 - 1).tolist() == list(expected.values())
    assert bucket(words.repeat(9), 2**63 - 1).tolist() == list(expected.values()) * 9


def test_frames_columns_and_plain_strings_as_operands():
    frame = pd.DataFrame({"array": ["x"], "categories": ["y"], "dtype": ["हिन्दी"]})
    assert repr(tw.tensor(frame)).count('"') == 6 and "हिन्दी" in repr(tw.tensor(frame))
    x = tw.tensor(["a", "b"])
    for column in (pl.Series, pd.Series, pa.array):
        assert (x == column(["a", "c"])).tolist() == [True, False]
    assert tw.strings.join([x, "!"]).tolist() == ["a!", "b!"]
