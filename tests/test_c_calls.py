"""The C library's own contract: errors, ownership, and the calls that Python never makes."""

import ctypes as c
import json
import re
import threading

import c_library
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal as same

xgb = c_library.official_package()
lib = xgb.core._LIB
HEADER = (c_library.ROOT / "crates/capi/include/tensorwood.h").read_text()
FUNCTIONS = dict(re.findall(r"^int (XG\w+)\(([^;]*)\);", HEADER, re.MULTILINE))
FLOATS = c.POINTER(c.c_float)


def check(status):
    assert status == 0, lib.XGBGetLastError()


def refused(status):
    assert status == -1
    return lib.XGBGetLastError().decode()


def interface(array, **changes):
    return json.dumps(array.__array_interface__ | changes).encode()


def predict(booster, array, config=b'{"type": 0}'):
    shape, dimensions, values = c.POINTER(c.c_uint64)(), c.c_uint64(), FLOATS()
    places = map(c.byref, (shape, dimensions, values))
    status = lib.XGBoosterPredictFromDense(booster.handle, array, config, None, *places)
    if status != 0:
        return refused(status)
    return np.ctypeslib.as_array(values, shape[: dimensions.value])


@pytest.fixture
def booster(xy):
    return xgb.train({}, xgb.DMatrix(*xy), 4)


def test_null_pointers_are_errors_in_every_function():
    needs_nothing = "Finalize|Rank|WorldSize|Distributed|Broadcast|Allreduce|Signal|LogCallback"
    assert len(FUNCTIONS) == 99  # Two more return no status.
    for name, parameters in FUNCTIONS.items():
        if not re.search(needs_nothing, name):
            message = refused(getattr(lib, name)(*[None] * (parameters.count(",") + 1)))
            assert re.search("null|not supported yet", message), (name, message)


def test_a_null_handle_or_result_is_an_error(booster, xy):
    rows = c.c_uint64()
    assert "handle is null" in refused(lib.XGDMatrixNumRow(None, c.byref(rows)))
    assert "handle is null" in refused(lib.XGBoosterGetNumFeature(None, c.byref(rows)))
    assert "`out` is a null" in refused(lib.XGBoosterGetNumFeature(booster.handle, None))
    proxy = xgb.core._ProxyDMatrix()
    assert "proxy" in refused(lib.XGBoosterUpdateOneIter(booster.handle, 0, proxy.handle))
    matrix = xgb.DMatrix(xy[0])
    assert "not a proxy" in refused(lib.XGProxyDMatrixSetDataDense(matrix.handle, interface(xy[0])))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": [0, True]}, "null pointer"),
        ({"typestr": "<c8"}, "real numbers"),
        ({"typestr": ""}, "real numbers"),
        ({"shape": [2, 2, 2]}, "1 or 2 dimensions"),
        ({"shape": [-1, 3]}, "JSON in `data`"),
        ({"shape": [2**62, 3]}, "overflows memory"),
        ({"shape": [5, 2]}, "expects 3 columns"),
        ({"strides": [8]}, "do not suit"),
        ({"stream": 1}, "on a GPU"),
    ],
)
def test_a_bad_array_is_an_error(booster, xy, changes, message):
    assert message in predict(booster, interface(xy[0], **changes))


@pytest.mark.parametrize(
    "config",
    [b"", b"{", b"[", b"{}", b"\xff", b'{"type": 7}', b'{"type": "0"}', b"[" * 10**5, None],
    ids=lambda config: repr(config)[:16],
)
def test_bad_json_is_an_error_that_leaves_the_booster_usable(booster, xy, config):
    good = predict(booster, interface(xy[0])).copy()
    assert isinstance(predict(booster, interface(xy[0]), config), str)
    assert isinstance(predict(booster, config), str)
    assert refused(lib.XGBoosterLoadJsonConfig(booster.handle, config))
    same(predict(booster, interface(xy[0])), good)


def test_a_result_outlasts_other_threads_objects_and_kinds_of_result(booster, xy):
    x, other = xy[0], booster.copy()
    kept = predict(booster, interface(x[:10]))
    expected = kept.copy()
    thread = threading.Thread(target=lambda: predict(booster, interface(x[10:20])))
    thread.start()
    thread.join()
    predict(other, interface(x[20:30]))
    booster.save_raw(), booster.save_config(), booster.get_dump(), booster.attributes()
    same(kept, expected)
    # The next prediction is written straight into the same memory.
    assert predict(booster, interface(x[30:40])).ctypes.data == kept.ctypes.data


def test_a_field_is_returned_from_the_matrix_itself(xy):
    matrix, addresses = xgb.DMatrix(*xy), []

    def ask():
        count, values = c.c_uint64(), FLOATS()
        check(lib.XGDMatrixGetFloatInfo(matrix.handle, b"label", c.byref(count), c.byref(values)))
        addresses.append(np.ctypeslib.as_array(values, [count.value]))

    thread = threading.Thread(target=ask)
    thread.start()
    thread.join()
    ask()
    assert addresses[0].ctypes.data == addresses[1].ctypes.data
    same(addresses[0], xy[1].astype("float32"))


def test_parameters_that_disagree_fail_until_they_are_set_right(xy):
    data = xgb.DMatrix(xy[0], np.arange(200) % 3)
    booster = xgb.Booster({"objective": "binary:logistic", "num_class": 3}, [data])
    for _ in range(2):
        with pytest.raises(ValueError, match="num_class"):
            booster.update(data, 0)
    booster.set_param("objective", "multi:softprob")
    booster.update(data, 0)
    assert booster.predict(data).shape == (200, 3)


def test_the_old_prediction_call_takes_a_mask_and_a_tree_limit(booster, xy):
    data = xgb.DMatrix(xy[0])
    count, values = c.c_uint64(), FLOATS()
    places = c.byref(count), c.byref(values)
    kinds = {1: "output_margin", 2: "pred_leaf", 4: "pred_contribs", 16: "pred_interactions"}
    for mask, option in kinds.items():
        expected = booster.predict(data, iteration_range=(0, 3), **{option: True})
        check(lib.XGBoosterPredict(booster.handle, data.handle, mask, 3, 0, *places))
        same(values[: count.value], expected.ravel())
    assert "more than one" in refused(
        lib.XGBoosterPredict(booster.handle, data.handle, 6, 0, 0, *places)
    )


def test_the_old_calls_for_gradients_and_fields(xy):
    x, y = xy
    data, sizes = xgb.DMatrix(x), np.array([150, 50], "uint32")
    check(lib.XGDMatrixSetDenseInfo(data.handle, b"label", y.ctypes, 200, 2))
    check(lib.XGDMatrixSetUIntInfo(data.handle, b"group", sizes.ctypes, 2))
    same(data.get_label(), y.astype("float32"))
    same(data.get_group(), sizes)

    gradients, hessians = (0.5 - y).astype("float32"), np.ones(200, "float32")
    old, new = xgb.Booster({}, [data]), xgb.Booster({}, [data])
    check(
        lib.XGBoosterBoostOneIter(old.handle, data.handle, gradients.ctypes, hessians.ctypes, 200)
    )
    new.boost(data, 0, grad=gradients, hess=hessians)
    assert old.save_raw() == new.save_raw()


class Batch(c.Structure):
    _fields_ = [("size", c.c_size_t), ("columns", c.c_size_t)] + [
        (name, c.c_void_p) for name in ("offset", "label", "weight", "index", "value")
    ]


def test_the_jvm_iterator_gives_the_rows_of_all_its_batches():
    rows = scipy.sparse.random(30, 5, density=0.5, format="csr", dtype="float32", random_state=0)
    offsets, labels = rows.indptr.astype("int64"), np.arange(30, dtype="float32")
    starts = [0, 10, 20]

    @c.CFUNCTYPE(c.c_int, c.c_void_p, c.CFUNCTYPE(c.c_int, c.c_void_p, Batch), c.c_void_p)
    def give(_, take, holder):
        if not starts:
            return 0
        start = starts.pop(0)
        arrays = offsets[start:], labels[start:], None, rows.indices, rows.data
        take(holder, Batch(10, 5, *(None if a is None else a.ctypes.data for a in arrays)))
        return 1

    handle = c.c_void_p()
    check(lib.XGDMatrixCreateFromDataIter(None, give, None, c.c_float(np.nan), c.byref(handle)))
    data = xgb.DMatrix(handle)
    same(data.get_data().toarray(), rows.toarray())
    same(data.get_label(), labels)


def test_the_communicator_answers_for_one_process():
    xgb.collective.init()
    assert (xgb.collective.get_rank(), xgb.collective.get_world_size()) == (0, 1)
    same(xgb.collective.allreduce(np.arange(3.0), xgb.collective.Op.SUM), [0, 1, 2])
    assert xgb.collective.broadcast("text", 0) == "text"
    assert xgb.collective.get_processor_name()
    xgb.collective.finalize()
    with pytest.raises(ValueError, match="not supported"):
        xgb.collective.init(dmlc_communicator="federated")
