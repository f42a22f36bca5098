"""What a `DMatrix` holds beside its values, and the ways into and out of one."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import xgboost
from support import coarse, fit, needs_xgboost_3_4, same, shops

import tensorwood.boost as xgb

FIELDS = (
    "label",
    "weight",
    "base_margin",
    "label_lower_bound",
    "label_upper_bound",
    "feature_weights",
)


class Batches(xgb.DataIter):
    def __init__(self, batches):
        super().__init__(cache_prefix="unused")
        self.batches = batches

    def reset(self):
        self.left = iter(self.batches)

    def next(self, input_data):
        for batch in self.left:
            input_data(**batch)
            return True
        return False


def with_everything(library, kind="DMatrix"):
    frame, y = shops(rows=60)
    return getattr(library, kind)(
        frame.assign(count=np.arange(60), flag=y > 1),
        y,
        qid=np.repeat([3, 7, 8], [10, 30, 20]),
        weight=[1, 2, 3],
        base_margin=y / 2,
        label_lower_bound=y - 1,
        label_upper_bound=np.where(y > 2, np.inf, y),
        feature_weights=[1, 2, 3, 4, 0],
        enable_categorical=True,
    )


def assert_alike(ours, theirs):
    for field in FIELDS:
        same(ours.get_float_info(field), theirs.get_float_info(field))
    same(ours.get_group(), theirs.get_group())
    assert (ours.feature_names, ours.feature_types) == (theirs.feature_names, theirs.feature_types)
    assert ours.num_nonmissing() == theirs.num_nonmissing()
    for part in ("indptr", "indices", "data"):
        same(getattr(ours.get_data(), part), getattr(theirs.get_data(), part))
    assert ours.get_categories(True).to_arrow() == theirs.get_categories(True).to_arrow()


@needs_xgboost_3_4
def test_it_tells_what_xgboosts_does():
    assert_alike(with_everything(xgb), with_everything(xgboost))


@pytest.mark.parametrize("kind", ["DMatrix", "QuantileDMatrix"])
def test_pickles_and_slices_keep_everything(kind):
    data = with_everything(xgb, kind)
    assert_alike(pickle.loads(pickle.dumps(data)), data)
    assert_alike(data.slice(range(60), allow_groups=True), data)


def test_a_binary_file_keeps_everything(tmp_path):
    data = with_everything(xgb)
    data.save_binary(tmp_path / "data")
    assert_alike(xgb.DMatrix(tmp_path / "data"), data)
    same(xgb.DMatrix(tmp_path / "data", label=np.ones(60)).get_label(), np.ones(60))


def test_a_slice_of_groups_needs_leave_and_keeps_their_weights():
    data = with_everything(xgb)
    with pytest.raises(xgb.XGBoostError, match="allow_groups"):
        data.slice([0])
    part = data.slice([50, 51, 0, 12, 13, 14], allow_groups=True)
    same(part.get_group(), [2, 1, 3])
    same(part.get_weight(), [3, 1, 2])


@pytest.mark.parametrize(
    ("info", "cause"),
    [
        ({"qid": [1, 0, 2]}, "sorted"),
        ({"qid": [-1, 0, 2]}, "whole numbers"),
        ({"qid": [0.5, 1, 2]}, "whole numbers"),
        ({"qid": ["a", "b", "c"]}, "whole numbers"),
        ({"group": [2**32]}, "fewer than"),
        ({"group": [3], "qid": [0, 0, 0]}, "only one"),
    ],
    ids=str,
)
def test_bad_queries_are_refused(info, cause):
    with pytest.raises(xgb.XGBoostError, match=cause):
        xgb.DMatrix(np.eye(3), **info)


def test_ids_that_floats_would_merge_stay_apart():
    same(xgb.DMatrix(np.eye(3), qid=pd.Series([2**62, 2**62 + 1, 2**62 + 1])).get_group(), [1, 2])


@pytest.mark.parametrize(
    "options", ["format=libsvm", "format=libsvm&indexing_mode=1", "format=csv&label_column=1"]
)
@pytest.mark.filterwarnings("ignore")
def test_a_uri(tmp_path, options):
    text = "1,0,2.5\n3,1,4\n" if "csv" in options else "1 qid:1 1:2 3:4\n0 qid:2 2:5\n"
    (tmp_path / "data").write_text(text)
    ours, theirs = (library.DMatrix(f"{tmp_path}/data?{options}") for library in (xgb, xgboost))
    same(ours.get_data().toarray(), theirs.get_data().toarray())
    same(ours.get_label(), theirs.get_label())
    same(ours.get_group(), theirs.get_group())


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8"])
@pytest.mark.parametrize("shape", [(3000, 100), (7, 40_000), (0, 3)], ids=str)
def test_compressed_columns_become_the_same_rows(shape, dtype):
    rng = np.random.default_rng(0)
    matrix = scipy.sparse.csc_matrix(rng.integers(3, size=shape).astype(dtype))
    found, expected = xgb.DMatrix(matrix).get_data(), matrix.tocsr()
    for part in ("indptr", "indices", "data"):
        same(getattr(found, part), getattr(expected, part))


def test_the_cuts_hold_the_thresholds():
    data = xgb.QuantileDMatrix(*coarse(), max_bin=8)
    starts, cuts = data.get_quantile_cut()
    nodes = xgb.train({"max_bin": 8}, data, 3).trees_to_dataframe()
    assert (np.diff(starts) <= 9).all()
    for column in range(5):
        used = set(nodes.Split[nodes.Feature == f"f{column}"])
        assert used <= set(cuts[starts[column] : starts[column + 1]].tolist())


def test_the_types_of_a_frames_columns():
    columns = {"a": [1, 2], "b": [0.5, None], "c": [True, False], "d": ["x", "y"]}
    for frame in (pd.DataFrame(columns).convert_dtypes(), pl.DataFrame(columns)):
        assert fit(frame, [0, 1]).feature_types == ["int", "float", "i", "c"]
    assert fit(np.eye(2), [0, 1]).feature_types is None


@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix])
def test_categories_as_feature_types_give_their_codes(kind):
    frame, y = shops()
    categories = fit(frame, y).get_categories(export_to_arrow=True)
    other = frame.assign(shop=frame.shop.cat.reorder_categories(frame.shop.cat.categories[::-1]))
    recoded = kind(other, feature_types=categories)
    same(recoded.get_data().data, kind(frame).get_data().data)
    assert recoded.get_categories(True).to_arrow() == categories.to_arrow()
    assert not categories.empty() and xgb.DMatrix(np.eye(2)).get_categories().empty()


def test_a_named_array_holds_the_codes_of_text():
    frame, y = shops()
    booster, frame = fit(frame[["shop"]], y), frame[["shop"]].dropna()
    codes = xgb.DMatrix(frame.shop.cat.codes.to_numpy(), feature_names=["shop"])
    same(booster.predict(codes), booster.inplace_predict(frame))


@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix, xgb.ExtMemQuantileDMatrix])
@pytest.mark.parametrize("form", ["array", "sparse", "frame"])
def test_batches_give_the_model_of_all_their_rows(kind, form):
    x, y = shops() if form == "frame" else coarse(missing=0.1)
    x = scipy.sparse.csr_matrix(np.nan_to_num(x)) if form == "sparse" else x
    labels, weights = np.c_[y, -y], np.arange(len(y)) % 3
    parts = [slice(0, 1), slice(1, 700), slice(700, None)]
    source = Batches([{"data": x[p], "label": labels[p], "weight": weights[p]} for p in parts])
    expected = fit(x, labels, weight=weights).save_raw()
    for _ in range(2):
        assert xgb.train({}, kind(source), 5).save_raw() == expected


def test_a_batch_may_be_overwritten_once_it_is_given():
    def batches(buffer=np.empty((2, 1), "float32")):  # noqa: B008
        for value in (1, 2):
            buffer[:] = value
            yield {"data": buffer}

    same(xgb.DMatrix(Batches(batches())).get_data().data, [1, 1, 2, 2])


def test_faults_of_an_iterator_reach_its_user():
    class Endless(Batches):
        def next(self, input_data):
            return True

    one = {"data": np.eye(2)}
    with pytest.raises(ZeroDivisionError):
        xgb.DMatrix(Batches(1 / 0 for _ in range(1)))
    for source, extra, cause in [
        (Endless([]), {}, "without calling"),
        (Batches([]), {}, "batch"),
        (Batches([one, one | {"label": [0, 1]}]), {}, "all or none"),
        (Batches([one]), {"label": [0, 1]}, "batch argument"),
    ]:
        with pytest.raises(xgb.XGBoostError, match=cause):
            xgb.QuantileDMatrix(source, **extra)


def test_an_evaluation_set_needs_the_training_bins(xy):
    data = xgb.QuantileDMatrix(*xy)
    with pytest.raises(xgb.XGBoostError, match="ref="):
        xgb.train({}, data, evals=[(xgb.QuantileDMatrix(*xy), "test")])
