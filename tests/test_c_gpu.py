"""The C library's CUDA arrays. Without CuPy, test_device.py runs these on an emulator."""

import ctypes as c
import json

import c_library
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal as same

cp = pytest.importorskip("cupy")
xgb = c_library.official_package()
lib = xgb.core._LIB
CUDA = {"device": "cuda", "max_depth": 4}


@pytest.fixture(scope="module", autouse=True)
def compiler():
    """The library finds NVRTC on the loader's path, or already in the process."""
    from tensorwood import _cuda

    _cuda.load_compiler()


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 5)).astype("float32")
    y = x[:, 0] * x[:, 1] + x[:, 2]
    x[rng.random(x.shape) < 0.1] = -9
    return x, y


class OnGpu:
    """An array with only the CUDA interface. The emulator's would pass for NumPy's too."""

    def __init__(self, array, place=cp.asarray, names_stream=True):
        self.array, self.dtype, self.shape = place(cp.asarray(array)), array.dtype, array.shape
        self.__cuda_array_interface__ = dict(self.array.__cuda_array_interface__)
        if not names_stream:  # As PyTorch's. The driver is then asked where the memory is.
            del self.__cuda_array_interface__["stream"]


def train(params, data):
    return xgb.train(params, data, 3)


@pytest.mark.parametrize("matrix", ["DMatrix", "QuantileDMatrix"])
def test_arrays_and_labels_on_a_gpu_give_the_same_model(rows, matrix):
    x, y = rows
    weights, make = np.arange(len(x)) % 3, getattr(xgb, matrix)
    expected = train({"max_depth": 4}, make(x, y, weight=weights, missing=-9))
    data = make(
        OnGpu(x, cp.asfortranarray), OnGpu(y, names_stream=False), weight=OnGpu(weights), missing=-9
    )
    same(data.get_label(), y)
    assert train(CUDA, data).save_raw() == expected.save_raw()
    assert data.num_nonmissing() == (x != -9).sum()


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_a_prediction_stays_on_the_gpu(rows, device):
    x, y = rows
    booster = train(
        {"num_class": 3, "objective": "multi:softprob"}, xgb.DMatrix(x, y.clip(0, 2) // 1)
    )
    margins = np.linspace(-1, 1, 3 * len(x)).reshape(-1, 3)
    cases = [{}, {"missing": -9}, {"predict_type": "margin", "iteration_range": (1, 2)}]
    expected = [booster.inplace_predict(x, **options) for options in cases]
    offset = booster.inplace_predict(x, base_margin=margins)
    booster.set_param("device", device)
    for options, values in zip(cases, expected, strict=True):
        got = booster.inplace_predict(OnGpu(x), **options)
        assert isinstance(got, cp.ndarray)
        same(got.get(), values)
    same(booster.inplace_predict(OnGpu(x), base_margin=OnGpu(margins)).get(), offset)


def test_gradients_on_a_gpu_give_the_same_model(rows):
    def loss(place):
        return lambda margins, data: (place(margins - rows[1]), place(np.ones_like(margins)))

    data = xgb.DMatrix(*rows)
    models = [xgb.train(CUDA, data, 2, obj=loss(place)) for place in (np.asarray, OnGpu)]
    assert models[0].save_raw() == models[1].save_raw()


def test_a_frame_on_a_gpu_reads_as_on_the_host(rows):
    x, y = rows
    codes, is_valid = (np.arange(len(x)) % 3).astype("int8"), np.arange(len(x)) % 5 > 0
    town = pd.Categorical.from_codes(codes, ["Åre", "Bath", "Cork"])
    floor = pd.Categorical.from_codes(codes[::-1], [30, 10, 20])
    host = pd.DataFrame({"size": np.where(is_valid, x[:, 0], np.nan), "town": town, "floor": floor})
    booster = train({}, xgb.DMatrix(host, y + codes))

    # As cuDF's columns are described: masks count bits, and strings do not count their bytes.
    kept = []

    def lend(array, **changes):
        kept.append(cp.asarray(np.ascontiguousarray(array)))
        return kept[-1].__cuda_array_interface__ | changes

    mask = lend(np.packbits(is_valid, bitorder="little"), typestr="|t1", shape=[len(x)])
    text = lend(np.frombuffer("ÅreBathCork".encode(), "int8"), shape=[0])
    names = {"offsets": lend(np.array([0, 4, 8, 12], "int32")), "values": text}
    floors = [lend(np.array([30, 10, 20])), lend(codes[::-1])]
    frame = json.dumps([lend(x[:, 0], mask=mask), [names, lend(codes)], floors]).encode()

    handle = c.c_void_p()
    xgb.core._check_call(lib.XGDMatrixCreateFromCudaColumnar(frame, b"{}", c.byref(handle)))
    same(
        booster.predict(xgb.DMatrix(handle), validate_features=False), booster.inplace_predict(host)
    )

    shape, dimensions, values = c.POINTER(c.c_uint64)(), c.c_uint64(), c.POINTER(c.c_float)()
    places = map(c.byref, (shape, dimensions, values))
    call = lib.XGBoosterPredictFromCudaColumnar
    xgb.core._check_call(call(booster.handle, frame, b'{"type": 0}', None, *places))
    got = xgb.core._prediction_output(shape, dimensions, values, True)
    same(got.get(), booster.inplace_predict(host))
