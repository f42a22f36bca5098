"""The same values give the same model and predictions, whatever holds them."""

import datetime
import gzip
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.sparse
from support import NAMES_BEYOND_ASCII, coarse, fit, r2, same, shops, trees

import tensorwood.boost as xgb


def assert_reads_as(data, plain, y):
    want = fit(plain, y, rounds=3)
    for matrix in (xgb.DMatrix, xgb.QuantileDMatrix):
        booster = xgb.train({}, matrix(data, y), 3)
        assert trees(booster) == trees(want)
    same(booster.inplace_predict(data), want.inplace_predict(plain))
    same(want.inplace_predict(data), want.inplace_predict(plain))
    same(want.predict(xgb.DMatrix(data)), want.inplace_predict(plain))


def whole(missing=0.0):
    """Small whole numbers, which every type holds exactly."""
    x, y = coarse(rows=300, missing=missing)
    return x * 8 + 21, y


def unaligned(x):
    packed = np.zeros(len(x), dtype=[("flag", "u1"), ("x", "f8", x.shape[1])])
    packed["x"] = x
    return packed["x"]


def read_only(x):
    return np.frombuffer(x.tobytes()).reshape(x.shape)


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, 1)[:, ::2],
    "backwards": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "matrix": lambda x: x.view(np.matrix),
    "records": lambda x: np.rec.fromarrays(x.T),
    "lists": lambda x: x.tolist(),
    "list of arrays": list,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_array_layouts(layout):
    x, y = whole(0.1)
    assert_reads_as(LAYOUTS[layout](x), x, y)


@pytest.mark.parametrize(
    "dtype",
    ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "g", ">f4", ">f8", ">i2", "O"],
)
def test_array_types(dtype):
    x, y = whole()
    assert_reads_as(x.astype(dtype), x, y)


def test_booleans():
    x, y = whole()
    assert_reads_as(x > 20, (x > 20) * 1.0, y)


@pytest.mark.parametrize(
    "hold",
    [
        list,
        pd.Series,
        pl.Series,
        pa.array,
        lambda y: pa.chunked_array([y[:7], y[7:]]),
        lambda y: pd.Series(y, dtype="Float64"),
        lambda y: pd.Series(y, dtype="category"),
        lambda y: pd.DataFrame({"y": y}),
        lambda y: y.astype(">f8"),
        lambda y: np.c_[y, -y][:, 0],
        lambda y: y[:, None],
    ],
)
def test_labels_and_weights_in_any_container(hold, xy):
    x, y = xy
    assert trees(fit(x, hold(y), weight=hold(abs(y)))) == trees(fit(x, y, weight=abs(y)))


def objects(x, spelling):
    held = x.astype(object)
    held[np.isnan(x)] = spelling
    return held


def arrow(x, kind=None):
    return pa.table({f"c{i}": pa.array(c, kind, from_pandas=True) for i, c in enumerate(x.T)})


MISSING = {
    "masked": lambda x: np.ma.masked_equal(np.nan_to_num(x).astype(int), 0),
    "None": lambda x: objects(x, None),
    "None in lists": lambda x: objects(x, None).tolist(),
    "NA": lambda x: pd.DataFrame(objects(x, pd.NA)),
    "NaT": lambda x: objects(x, pd.NaT),
    "pandas": pd.DataFrame,
    "nullable integers": lambda x: pd.DataFrame(x).astype("Int16"),
    "nullable floats": lambda x: pd.DataFrame(x).astype("Float32"),
    "pandas sparse": lambda x: pd.DataFrame(x).astype(pd.SparseDtype()),
    "arrow-backed": lambda x: arrow(x, pa.int32()).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda x: pl.from_arrow(arrow(x, pa.uint8())),
    "polars decimals": lambda x: pl.from_arrow(arrow(x, pa.uint8())).cast(pl.Decimal(9, 2)),
    "polars Int128": lambda x: pl.from_arrow(arrow(x, pa.uint8())).cast(pl.Int128),
    "polars NaN": pl.DataFrame,
    "arrow": arrow,
    "arrow batch": lambda x: arrow(x).to_batches()[0],
    "arrow chunks": lambda x: pa.concat_tables([arrow(x)[:11], arrow(x)[11:11], arrow(x)[11:]]),
    "dict": lambda x: {f"c{i}": column for i, column in enumerate(x.T)},
}


@pytest.mark.parametrize("spelling", MISSING)
def test_every_spelling_of_missing(spelling):
    x, y = whole(0.2)
    assert_reads_as(MISSING[spelling](x), x, y)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_row_whose_cells_are_all_none(frame):
    booster = fit(*shops())
    blank = frame({name: [None] for name in booster.feature_names})
    same(booster.inplace_predict(blank), booster.inplace_predict([[np.nan] * 3]))


def test_a_missing_marker_counts_beside_nan():
    x, y = whole(0.2)
    assert trees(fit(x, y, missing=7)) == trees(fit(np.where(x == 7, np.nan, x), y))


def test_times_are_read_alike_in_any_unit_and_container():
    days = np.arange(100).astype("M8[D]")
    days[::7] = np.datetime64("NaT", "D")
    y = np.where(np.isnat(days), 70, np.arange(100))
    booster = fit(pd.DataFrame({"day": days.astype("M8[ns]")}), y, rounds=20)
    want = booster.inplace_predict(days)
    assert r2(want, y) > 0.99
    frame = pd.DataFrame({"day": days.astype("M8[ms]")})
    aware = frame.assign(day=frame.day.dt.tz_localize("UTC").dt.tz_convert(datetime.timezone.max))
    for data in (
        frame,
        aware,
        pl.DataFrame({"day": days}),
        pa.table(frame),
        {"day": days.tolist()},
    ):
        same(booster.inplace_predict(data), want)


TEXT = {
    "objects": lambda f: f.astype({"shop": object}),
    "str": lambda f: f.astype({"shop": "string[python]"}),
    "arrow str": lambda f: f.astype({"shop": "string[pyarrow]"}),
    "arrow-backed": lambda f: pa.table(f).to_pandas(types_mapper=pd.ArrowDtype),
    "reversed": lambda f: f.assign(shop=f.shop.cat.reorder_categories(f.shop.cat.categories[::-1])),
    "extra": lambda f: f.assign(shop=f.shop.cat.set_categories(["new", *f.shop.cat.categories])),
    "arrow": pa.table,
    "polars categorical": pl.from_pandas,
    "polars strings": lambda f: pl.from_pandas(f).cast({"shop": pl.String}),
    "polars enum": lambda f: pl.from_pandas(f).cast(
        {"shop": pl.Enum(sorted(f.shop.cat.categories))}
    ),
    "object array": lambda f: f.to_numpy(),
}


@pytest.mark.parametrize("kind", TEXT)
def test_categories_are_matched_by_value(kind):
    x, y = shops(rows=400, names=NAMES_BEYOND_ASCII)
    x = x[["price", "shop"]]
    data, booster = TEXT[kind](x), fit(x, y)
    want = booster.inplace_predict(x)
    same(booster.inplace_predict(data), want)
    same(booster.predict(xgb.DMatrix(data)), want)
    same(booster.inplace_predict(data[3:4]), want[3:4])
    assert r2(fit(data, y).inplace_predict(x), y) == pytest.approx(r2(want, y), abs=0.01)


@pytest.mark.parametrize(
    "values", [[True, False], [0.5, 2.0, -1.25], [7, -3, 2**40], pd.interval_range(0, 3)], ids=str
)
def test_categories_of_any_type(values):
    codes = np.arange(90) % len(values)
    x = pd.DataFrame({"c": pd.Categorical.from_codes(codes, values)})
    booster = xgb.Booster(model_file=fit(x, codes == 1, {"eta": 1}).save_raw())
    subset = x[codes > 0].apply(lambda column: column.cat.remove_unused_categories())
    same(booster.inplace_predict(subset).round(), codes[codes > 0] == 1)


def test_an_unseen_category_is_missing_or_refused():
    booster = fit(*shops())
    unseen, blank = ({"price": [2.0], "shop": [shop], "größe": [10]} for shop in ("new", None))
    same(
        booster.inplace_predict(pd.DataFrame(unseen)), booster.inplace_predict(pd.DataFrame(blank))
    )
    booster.set_param("unseen_category", "error")
    with pytest.raises(xgb.XGBoostError, match="new"):
        booster.inplace_predict(pd.DataFrame(unseen))


def test_plain_arrays_hold_codes_which_must_be_in_range():
    x, y = shops()
    booster, x = fit(x, y), x.dropna()
    codes = np.c_[x.price, x.shop.cat.codes, x["größe"].cat.codes]
    same(booster.inplace_predict(codes), booster.inplace_predict(x))
    with pytest.raises(xgb.XGBoostError, match=r"column 2.*codes"):
        booster.inplace_predict(np.c_[codes[:, :2], x["größe"]])


def test_feature_types_mark_columns_of_codes():
    codes = np.arange(60).reshape(-1, 1) % 6
    y = codes[:, 0] % 2
    booster = fit(codes, y, {"max_depth": 1, "eta": 1}, 1, feature_types=["c"])
    same(booster.inplace_predict(codes).round(), y)
    assert booster.feature_types == ["c"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_are_matched_by_name(frame, xy):
    x, y = xy
    a, b, c = x.T.copy()
    booster = fit(frame({"a": a, "b": b, "c": c}), y)
    shuffled = frame({"c": c, "id": [[1]] * len(a), "a": a, "b": b})
    same(booster.inplace_predict(shuffled), booster.inplace_predict(x))
    same(booster.predict(xgb.DMatrix(frame({"c": c, "b": b, "a": a}))), booster.inplace_predict(x))
    renamed = frame({"a": a, "b": b, "z": c})
    same(booster.inplace_predict(renamed, validate_features=False), booster.inplace_predict(x))
    with pytest.raises(xgb.XGBoostError, match="`c`"):
        booster.inplace_predict(renamed)


def test_a_frame_that_is_edited_between_calls_is_read_anew():
    x, y = shops()
    booster = fit(x, y)
    before = booster.inplace_predict(x)
    x["shop"] = x.shop.cat.rename_categories(x.shop.cat.categories[::-1])
    after = booster.inplace_predict(x)
    assert not np.array_equal(before, after)
    same(after, booster.inplace_predict(x.astype({"shop": object})))


def scrambled(matrix):
    """Each entry as two halves, in descending order of column."""
    rows = [slice(a, b) for a, b in zip(matrix.indptr, matrix.indptr[1:], strict=False)]
    data = np.concatenate([np.tile(matrix.data[row][::-1] / 2, 2) for row in rows])
    indices = np.concatenate([np.tile(matrix.indices[row][::-1], 2) for row in rows])
    return scipy.sparse.csr_matrix((data, indices, matrix.indptr * 2), matrix.shape)


def wide_indices(matrix):
    matrix = matrix.copy()
    matrix.indices, matrix.indptr = matrix.indices.astype("i8"), matrix.indptr.astype("i8")
    return matrix


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("missing", [0, 0.6])
@pytest.mark.parametrize(
    "convert",
    [
        *(getattr(scipy.sparse, f"{f}_array") for f in ["csr", "csc", "coo", "lil", "dok", "dia"]),
        lambda matrix: matrix.tobsr((2, 5)),
        lambda matrix: matrix.astype("i1"),
        lambda matrix: matrix.astype("g"),
        lambda matrix: scrambled(matrix).tocoo(),
        scrambled,
        wide_indices,
    ],
)
def test_sparse_formats(convert, missing):
    x, y = whole(missing)
    plain = scipy.sparse.csr_matrix(np.nan_to_num(x))
    data = convert(plain)
    before = pickle.dumps(data)
    assert_reads_as(data, plain, y)
    assert pickle.dumps(data) == before


@pytest.mark.parametrize("train_sparse", [False, True])
def test_a_matrix_predicts_as_its_dense_copy(train_sparse):
    x, y = coarse(missing=0.5)
    dense = np.nan_to_num(x)
    sparse = scipy.sparse.csr_matrix(dense)
    booster = xgb.Booster(model_file=fit(sparse if train_sparse else dense, y).save_raw())
    same(booster.inplace_predict(dense), booster.inplace_predict(sparse))
    same(booster.predict(xgb.DMatrix(dense)), booster.predict(xgb.DMatrix(sparse)))


def test_files(tmp_path):
    x, y = shops(rows=300)
    x = x[["price", "shop"]].astype({"shop": object}).assign(y=y.round(2))
    want = trees(fit(x.drop(columns="y"), x.y))
    x.to_csv(tmp_path / "a.csv", index=False)
    x.to_csv(tmp_path / "a.tsv.gz", index=False, sep="\t")
    pyarrow.parquet.write_table(pa.table(x), tmp_path / "a.parquet")
    for name in ("a.csv", "a.tsv.gz", "a.parquet"):
        assert trees(xgb.train({}, xgb.DMatrix(tmp_path / name, label="y"), 5)) == want
    assert (
        trees(xgb.train({}, xgb.DMatrix(f"{tmp_path}/a.csv?format=csv&label_column=2"), 5)) == want
    )


def test_libsvm_files(tmp_path):
    text = b"1 0:1.5 2:3\n0 1:2\n1 2:-1\n"
    (tmp_path / "a.txt").write_bytes(text)
    (tmp_path / "a.libsvm.gz").write_bytes(gzip.compress(text))
    for path in (f"{tmp_path}/a.txt?format=libsvm", tmp_path / "a.libsvm.gz"):
        data = xgb.DMatrix(path)
        assert (data.num_row(), data.num_col()) == (3, 3)
        same(data.get_label(), [1, 0, 1])


@pytest.mark.parametrize("matrix", [xgb.DMatrix, xgb.QuantileDMatrix])
@pytest.mark.parametrize("kind", ["frame", "sparse", "marked"])
def test_a_matrix_can_be_pickled(matrix, kind):
    x, y = shops() if kind == "frame" else coarse(missing=0.5)
    x = scipy.sparse.csr_matrix(np.nan_to_num(x)) if kind == "sparse" else x
    data = matrix(x, y, weight=abs(y), base_margin=y / 2, missing=1 if kind == "marked" else None)
    twin = pickle.loads(pickle.dumps(data))
    assert type(twin) is matrix
    assert xgb.train({}, twin).save_raw() == xgb.train({}, data).save_raw()


def test_a_binned_evaluation_set_can_be_pickled(xy):
    x, y = xy
    data = xgb.QuantileDMatrix(x[:150], y[:150])
    booster, test = xgb.train({}, data), xgb.QuantileDMatrix(x[150:], ref=data)
    same(booster.predict(pickle.loads(pickle.dumps(test))), booster.inplace_predict(x[150:]))


def test_a_pickled_binned_matrix_still_refuses_a_model_that_it_cannot_serve(xy):
    coarse_bins = pickle.loads(pickle.dumps(xgb.QuantileDMatrix(*xy, max_bin=4)))
    with pytest.raises(xgb.XGBoostError, match="inside one of this matrix's bins"):
        xgb.train({}, xgb.DMatrix(*xy)).predict(coarse_bins)


def test_an_unseen_category_in_a_binned_evaluation_set_follows_the_parameter():
    x, y = shops()
    data = xgb.QuantileDMatrix(x, y)
    other = x.assign(shop=x.shop.cat.rename_categories({x.shop.dropna().iloc[0]: "brand new"}))
    test = xgb.QuantileDMatrix(other, y, ref=data)
    booster = xgb.train({}, data, 3)
    same(booster.predict(test), booster.inplace_predict(other))
    with pytest.raises(xgb.XGBoostError, match="brand new"):
        xgb.train({"unseen_category": "error"}, data, 3, evals=[(test, "test")])


def test_a_slice_of_a_matrix():
    x, y = shops()
    rows = np.arange(900, 0, -3)
    part = xgb.DMatrix(x, y).slice(rows)
    assert xgb.train({}, part, 5).save_raw() == fit(x.iloc[rows], y[rows]).save_raw()
