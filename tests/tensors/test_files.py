"""`save`, `load` and safetensors."""

import io
import json
import random
import resource
from collections import Counter, OrderedDict

import numpy as np
import pytest
import safetensors.torch
import torch

import tensorwood as tw
from tensorwood import nn


def saved(value):
    tw.save(value, file := io.BytesIO())
    return file.getvalue()


def loaded(data):
    return tw.load(io.BytesIO(data), map_location="cpu")


def with_header(header, data=b""):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def with_structure(structure, version="1"):
    metadata = {"tensorwood.version": version, "tensorwood.structure": structure}
    return tw.safetensors.save({"x": tw.zeros(8, dtype=tw.uint8)}, metadata)


VALUES = [
    [None, True, 2**70, -0.0, float("nan"), float("inf"), "é\ud800", b"\0\xff", b"", 1j, range(3)],
    {
        1: (2, [3]),
        (4, "5"): {6},
        "__metadata__": tw.ones(1),
        "a.b": tw.ones(2),
        "a": {"b": tw.ones(3)},
    },
    OrderedDict(b=Counter("aab"), a=[tw.float16, tw.device("cpu"), tw.Size([2, 3])]),
    [
        np.float64(0.5),
        np.int8(3),
        np.True_,
        np.str_("a"),
        np.str_(""),
        np.arange(6.0).reshape(2, 3).T,
    ],
    [np.array(["a", "bc"]), np.zeros((0, 2)), np.array(1, ">i4"), np.array(["2020"], "M8[D]")],
    [tw.tensor(1.5), tw.zeros(0, 3), tw.arange(12).view(3, 4).t()[1:, ::2], tw.tensor([True])],
    [nn.Parameter(tw.ones(2)), tw.ones(1, dtype=tw.bfloat16, requires_grad=True)],
]


@pytest.mark.parametrize("value", VALUES)
def test_values_come_back(value, tmp_path):
    tw.save(value, tmp_path / "file")
    assert repr(tw.load(tmp_path / "file")) == repr(value)
    assert (tmp_path / "file").read_bytes() == saved(value)


def test_tied_weights_stay_tied():
    weight = tw.randn(20, 30, 4)
    data = saved([weight, weight, weight.detach(), weight.permute(2, 0, 1)])
    first, second, third, turned = loaded(data)
    assert len(data) < 1.2 * weight.nbytes and first is second
    first += 1
    assert tw.equal(third, weight + 1) and tw.equal(turned, third.permute(2, 0, 1))


def test_only_what_a_view_reaches_is_written():
    large = tw.arange(100_000.0)
    for view in (large[5:7], large[::50_000], large[:2].expand(100_000, 2)):
        assert len(saved(view)) < 400 and tw.equal(loaded(saved(view)), view)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    tw.save(1, path := tmp_path / "file")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match="cannot write"):
            tw.save(tw.zeros(10_000), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert tw.load(path) == 1 and list(tmp_path.iterdir()) == [path]


def test_what_needs_code_to_load_is_refused_when_saving():
    with pytest.raises(TypeError, match=r"Linear at `model`.*state_dict"):
        saved({"model": nn.Linear(1, 1)})
    with pytest.raises(TypeError, match="never runs code"):
        saved(np.array([None]))
    (loop := []).append(loop)
    with pytest.raises(ValueError, match="holds itself"):
        saved(loop)


def test_weights_go_to_and_from_pytorch(tmp_path):
    ours, theirs = (t.nn.Sequential(t.nn.Linear(3, 2), t.nn.BatchNorm1d(2)) for t in (tw, torch))
    path = tmp_path / "weights.safetensors"
    for save in (tw.safetensors.save_file, tw.save):
        ours[0].reset_parameters()
        save(ours.state_dict(), path)
        theirs.load_state_dict(safetensors.torch.load_file(path))
        assert theirs[0].weight.tolist() == ours[0].weight.tolist()
    names = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float64"]
    safetensors.torch.save_file({n: torch.arange(3).to(getattr(torch, n)) for n in names}, path)
    for load in (tw.safetensors.load_file, tw.load):
        for name in names:
            tw.testing.assert_close(load(path)[name], tw.arange(3).to(getattr(tw, name)))


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_pytorch_file_is_not_opened(is_zip, tmp_path):
    torch.save(torch.ones(1), tmp_path / "old.pt", _use_new_zipfile_serialization=is_zip)
    with pytest.raises(tw.Error, match=r"old\.pt.*PyTorch.*safetensors"):
        tw.load(tmp_path / "old.pt", weights_only=False)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "0 bytes"),
        (b"species,island\n", "neither"),
        ((10**8).to_bytes(8, "little") + b"{}", "claims 100000000"),
        (
            with_header({"x": {"dtype": "U8", "shape": [2**50], "data_offsets": [0, 2**50]}}),
            "cut short",
        ),
        (
            with_header({"x": {"dtype": "F32", "shape": [2**40] * 2, "data_offsets": [0, 0]}}),
            "overflow",
        ),
        (
            with_header({"x": {"dtype": "U8", "shape": [0, 2**63], "data_offsets": [0, 0]}}),
            "large|many",
        ),
        (
            with_header({"x": {"dtype": "C64", "shape": [], "data_offsets": [0, 8]}}, bytes(8)),
            "C64",
        ),
        (with_structure("1", version="2"), "upgrade"),
        (with_structure('{"eval": "1"}'), "damaged"),
        (with_structure('{"dtype": "load"}'), "damaged"),
        (with_structure('{"ndarray": ["x", "O", [1]]}'), "damaged"),
        (with_structure('[{"bytes": "x"}, {"bytes": "x"}]'), "damaged"),
        (with_structure('{"set": {"range": [0, 1000000000000]}}'), "damaged"),
        (with_structure("[" * 100_000), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_explained(data, message):
    with pytest.raises(tw.Error, match=message):
        loaded(data)


def test_any_damage_gives_an_error_or_a_value():
    data, rng, refused = saved(VALUES), random.Random(0), 0
    for _ in range(300):
        place = rng.randrange(len(data))
        with pytest.raises(tw.Error):
            loaded(data[:place])
        try:
            loaded(data[:place] + bytes([rng.choice(b'019"[]{a\xff')]) + data[place + 1 :])
        except tw.Error:
            refused += 1
    assert refused > 150


def test_missing_files_and_other_devices(tmp_path):
    with pytest.raises(FileNotFoundError):
        tw.load(tmp_path / "absent")
    with pytest.raises(RuntimeError, match="CPU"):
        tw.load(io.BytesIO(saved(1)), map_location="cuda")
