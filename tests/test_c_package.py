"""XGBoost's own Python package on the C library, beside the same package on its own library."""

import json
import pickle
import warnings

import c_library
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost as oracle
from numpy.testing import assert_allclose as close
from numpy.testing import assert_array_equal as same

import tensorwood.boost

xgb = c_library.official_package()


def frame(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({"size": rng.integers(0, 20, rows), "tilt": rng.integers(0, 9, rows) / 2})
    x["town"] = pd.Categorical(rng.choice(["Åre", "Bath", "Cork", None], rows))
    x["floor"] = pd.Categorical(rng.choice(np.array([-3, 7, 300], "int16"), rows))
    return x, x["size"] * (x["town"] == "Åre") + x["tilt"] * (x["floor"] == 7)


def attributes(raw):
    return json.loads(raw)["learner"]["attributes"]


def revived(package, booster):
    """What unpickling does, from one package into another."""
    copy = package.Booster.__new__(package.Booster)
    copy.__setstate__(booster.__getstate__())
    return copy


@pytest.mark.parametrize("matrix", ["DMatrix", "QuantileDMatrix"])
def test_a_model_trained_here_predicts_the_same_in_xgboost(matrix):
    x, y = frame()
    ours = xgb.train({"max_depth": 3}, getattr(xgb, matrix)(x, y, missing=0), 5)
    assert attributes(ours.save_raw("json")) == {}
    theirs = oracle.Booster(model_file=ours.save_raw())
    for missing in (0, np.nan):
        close(ours.inplace_predict(x, missing=missing), theirs.inplace_predict(x, missing=missing))
    for option in ["output_margin", "pred_leaf", "pred_contribs", "pred_interactions"]:
        options = {option: True, "strict_shape": True}
        got = ours.predict(xgb.DMatrix(x), **options)
        close(got, theirs.predict(oracle.DMatrix(x), **options), atol=1e-5, strict=True)
    exported = (
        booster.get_categories(export_to_arrow=True).to_arrow() for booster in (ours, theirs)
    )
    assert next(exported) == next(exported)


def test_zeros_and_absent_entries_mean_what_they_do_in_xgboost(xy):
    x = np.where(xy[0] > 0, xy[0], 0)
    forms = [x, scipy.sparse.csr_matrix(x)]
    for training in forms:
        ours = xgb.train({}, xgb.DMatrix(training, xy[1]), 3)
        theirs = oracle.Booster(model_file=ours.save_raw())
        for rows in forms:
            close(ours.inplace_predict(rows), theirs.inplace_predict(rows))


def test_the_extra_attribute_is_kept_and_obeyed(xy):
    x = np.where(xy[0] > 1, -999, xy[0])
    data = tensorwood.boost.DMatrix(x, xy[1], missing=-999)
    native = tensorwood.boost.train({"eta": 0.1}, data, 3)
    booster = xgb.Booster(model_file=bytearray(native.save_raw()))
    same(booster.inplace_predict(x), native.inplace_predict(x))
    stored = attributes(native.save_raw("json"))
    assert booster.attributes() == stored
    for copy in (booster, pickle.loads(pickle.dumps(booster)), booster.copy().copy()):
        assert attributes(copy.save_raw("json")) == stored
    more = xgb.train({}, xgb.DMatrix(x, xy[1], missing=-999), 2, xgb_model=booster)
    same(more.inplace_predict(x), tensorwood.boost.train({"eta": 0.1}, data, 5).inplace_predict(x))
    with pytest.raises(ValueError, match="reserved"):
        booster.set_attr(tensorwood="{}")


def test_the_extra_attribute_is_never_made(xy):
    start = oracle.train({}, oracle.DMatrix(*xy), 1).save_raw()
    data = xgb.DMatrix(*xy, missing=1)
    booster = xgb.train({"eta": 0.1, "unseen_category": "missing"}, data, 2, xgb_model=start)
    for copy in (booster, booster[:1], booster.copy()):
        assert attributes(copy.save_raw("json")) == {}


def test_a_matrix_that_tensorwood_saved_leaves_nothing_for_that_attribute(xy, tmp_path):
    x = xy[0].clip(0, 1)
    tensorwood.boost.DMatrix(x, xy[1], missing=1).save_binary(tmp_path / "saved")
    booster = xgb.train({}, xgb.DMatrix(tmp_path / "saved"), 3)
    reloaded = xgb.Booster(model_file=booster.save_raw())
    for rows in (x, scipy.sparse.csr_matrix(x)):
        same(booster.inplace_predict(rows), reloaded.inplace_predict(rows))


def test_an_unseen_category_is_refused_unless_asked():
    x, y = frame()
    new = x.assign(town=x["town"].cat.rename_categories({"Bath": "Bonn"}))
    native = tensorwood.boost.train({}, tensorwood.boost.DMatrix(x, y), 3)
    for booster in [
        xgb.train({}, xgb.DMatrix(x, y), 3),
        xgb.Booster(model_file=bytearray(native.save_raw())),
        revived(xgb, oracle.train({}, oracle.DMatrix(x, y), 3)),
    ]:
        with pytest.raises(ValueError, match="Bonn"):
            booster.copy().inplace_predict(new)
        booster.set_param("unseen_category", "missing")
        blank = x.assign(town=x["town"].cat.remove_categories("Bath"))
        same(booster.copy().inplace_predict(new), booster.inplace_predict(blank))


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize(
    "params",
    [
        {"eta": 0.05, "max_depth": 2, "eval_metric": "mae", "monotone_constraints": "(1,0,0)"},
        {"booster": "gblinear", "lambda": 0.5, "updater": "coord_descent"},
        {
            "tree_method": "exact",
            "objective": "reg:pseudohubererror",
            "huber_slope": 3,
            "base_score": 9,
        },
    ],
    ids=str,
)
def test_pickles_carry_parameters_to_and_from_xgboost(params):
    x = np.random.default_rng(0).integers(0, 9, size=(200, 3))
    y = 2.0 * x[:, 0] + x[:, 1] ** 2

    def resume(first, second):
        booster = revived(second, first.train(params, first.DMatrix(x, y), 2))
        data = second.DMatrix(x, y)
        booster.update(data, 2)
        assert params.get("eval_metric", "") in booster.eval(data)
        return booster.predict(data)

    for packages in [(xgb, oracle), (oracle, xgb)]:
        close(resume(*packages), resume(oracle, oracle), rtol=1e-4, atol=1e-4)


def test_a_configuration_is_read_back_and_can_be_edited(xy):
    booster = xgb.train({"subsample": 0.5, "seed": 2**32 - 1}, xgb.DMatrix(*xy), 1)
    other = xgb.Booster(model_file=booster.save_raw())
    other.load_config(booster.save_config())
    assert other.save_config() == booster.save_config()
    other.load_config(booster.save_config().replace('"eta":"0.3"', '"eta":"0.25"'))
    assert '"learning_rate":"0.25"' in other.save_config()


class Batches(xgb.DataIter):
    def __init__(self, batches):
        super().__init__()
        self.batches = batches

    def reset(self):
        self.left = list(self.batches)

    def next(self, input_data):
        if self.left:
            input_data(**self.left[0])
        return bool(self.left and self.left.pop(0))


@pytest.mark.parametrize("matrix", ["DMatrix", "QuantileDMatrix", "ExtMemQuantileDMatrix"])
def test_batches_give_the_model_of_all_their_rows(matrix):
    x, y = frame()
    y, weight = np.column_stack([y, -y]), np.arange(300) % 3
    parts = [slice(0, 7), slice(7, 7), slice(7, 300)]
    batches = [{"data": x[part], "label": y[part], "weight": weight[part]} for part in parts]
    joined = getattr(xgb, matrix)(Batches(batches))
    whole = xgb.DMatrix(x, y, weight=weight)
    assert xgb.train({}, joined, 3).save_raw() == xgb.train({}, whole, 3).save_raw()
    del batches[2]["weight"], batches[2]["label"]
    with pytest.raises(ValueError, match="293 rows, but 14 values of `label`"):
        xgb.DMatrix(Batches([batches[0], batches[2]]))


@pytest.mark.parametrize("matrix", ["DMatrix", "QuantileDMatrix"])
@pytest.mark.parametrize("form", ["frame", "dense", "sparse"])
def test_a_saved_matrix_trains_the_same_model(matrix, form, tmp_path):
    x, y = frame()
    dense = np.random.default_rng(0).normal(size=(300, 4)).clip(0)
    x = {"frame": x, "dense": dense, "sparse": scipy.sparse.csr_matrix(dense)}[form]
    data = getattr(xgb, matrix)(x, y // 4, group=[100, 200], weight=[1, 2], missing=1)
    data.save_binary(tmp_path / "saved")
    loaded, params = xgb.DMatrix(tmp_path / "saved"), {"objective": "rank:ndcg"}
    assert xgb.train(params, loaded, 2).save_raw() == xgb.train(params, data, 2).save_raw()
    (tmp_path / "cut").write_bytes((tmp_path / "saved").read_bytes()[:-9])
    with pytest.raises(ValueError, match="cut: the saved matrix is damaged"):
        xgb.DMatrix(tmp_path / "cut")


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1 qid:4 1:2.5 3:1\n0 qid:4 2:7\n2 qid:9 1:1\n", "format=libsvm&indexing_mode=1"),
        ("1:2 0:2.5 3:1\n0:3 2:7\n", "format=libsvm"),
        ("1,2,0,4\n5,6,1,8\n", "format=csv&label_column=2&weight_column=0"),
    ],
)
def test_files_read_as_in_xgboost(text, options, tmp_path):
    (tmp_path / "rows").write_text(text)
    ours, theirs = (package.DMatrix(f"{tmp_path}/rows?{options}") for package in (xgb, oracle))
    same(ours.get_data().toarray(), theirs.get_data().toarray())
    for fact in ("get_label", "get_weight", "get_group", "num_nonmissing"):
        same(getattr(ours, fact)(), getattr(theirs, fact)())


def test_long_doubles_round_once():
    step = np.longdouble(2) ** -24 + np.finfo(np.longdouble).eps
    x = np.array([[1 + step, -1e-3, 0, -np.inf, 1e300, 1e-300]], np.longdouble)
    with np.errstate(over="ignore"):
        same(xgb.DMatrix(x).get_data().data, x[0].astype("float32"))


def test_warnings_reach_the_log_unless_silenced(xy):
    with pytest.warns(UserWarning, match="did you mean `max_depth`"):
        xgb.train({"max_dept": 2}, xgb.DMatrix(*xy), 1)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        xgb.train({"max_dept": 2, "verbosity": 0}, xgb.DMatrix(*xy), 1)
        with xgb.config_context(verbosity=0):
            xgb.train({"max_dept": 2}, xgb.DMatrix(*xy), 1)
    assert not seen


def test_an_iterator_that_cannot_rewind_loses_no_rows():
    x, y = frame()

    def spent_once():
        parts = [slice(start, start + 60) for start in range(0, 300, 60)]
        source = Batches([{"data": x[part], "label": y[part]} for part in parts])
        source.reset()
        source.reset = lambda: None
        return source

    assert xgb.DMatrix(spent_once()).num_row() == 300
    with pytest.raises(ValueError, match="gave 5 batches, and then 0"):
        xgb.QuantileDMatrix(spent_once())


@pytest.mark.parametrize("library", [xgb, tensorwood.boost], ids=["C", "Python"])
def test_a_loaded_model_keeps_its_objectives_parameters(xy, library):
    def quantile(level):
        params = {"objective": "reg:quantileerror", "quantile_alpha": level}
        return library.train(params, library.DMatrix(*xy), 1)

    model, raw = quantile(0.1), quantile(0.9).save_raw()
    model.load_model(raw)
    assert model.save_raw() == raw


def test_a_transposed_base_margin_is_refused(xy):
    x, y = xy
    model = xgb.train({}, xgb.DMatrix(x, np.column_stack([y, -y])), 1)
    with pytest.raises(ValueError, match="`base_margin` has the shape"):
        model.inplace_predict(x, base_margin=np.zeros((2, len(x))))


def test_a_configuration_may_hold_a_number(xy):
    model = xgb.train({}, xgb.DMatrix(*xy), 1)
    model.load_config(model.save_config().replace('"max_depth":"6"', '"max_depth":1'))
    model.update(xgb.DMatrix(*xy), 1)
    assert model.get_dump()[1].count("leaf") == 2
