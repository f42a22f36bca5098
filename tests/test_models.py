"""Model files, both ways with XGBoost, and what a Booster tells of its model."""

import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost
from support import (
    NAMES_BEYOND_ASCII,
    TASKS,
    close,
    coarse,
    fit,
    margins,
    needs_xgboost_3_4,
    same,
    shops,
    trees,
)

import tensorwood.boost as xgb


def sparse(task):
    x, y = coarse(task, missing=0.6)
    return scipy.sparse.csr_matrix(np.nan_to_num(x)), y


TABLES = {"missing": lambda task: coarse(task, missing=0.2), "sparse": sparse, "categories": shops}


@pytest.mark.parametrize("extension", ["json", "ubj"])
@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("writer", "reader"), [(xgb, xgboost), (xgboost, xgb)], ids=["out", "in"])
def test_models_cross_between_the_libraries(writer, reader, task, table, extension, tmp_path):
    x, y = TABLES[table](task)
    written = fit(x, y, TASKS[task], 3, writer)
    written.set_attr(note='naïve "quotes"\n')
    written.save_model(path := tmp_path / f"model.{extension}")
    read = reader.Booster(model_file=path)
    close(margins(read, x), margins(written, x))
    close(
        read.predict(reader.DMatrix(x, enable_categorical=True)),
        written.predict(writer.DMatrix(x, enable_categorical=True)),
    )
    assert read.feature_names == written.feature_names
    assert read.attr("note") == 'naïve "quotes"\n'


@needs_xgboost_3_4
@pytest.mark.parametrize("raw_format", ["json", "ubj"])
@pytest.mark.parametrize(("writer", "reader"), [(xgb, xgboost), (xgboost, xgb)], ids=["out", "in"])
def test_categories_beyond_ascii_cross_between_the_libraries(writer, reader, raw_format):
    x, y = shops(names=NAMES_BEYOND_ASCII)
    written = fit(x, y, library=writer)
    read = reader.Booster(model_file=written.save_raw(raw_format))
    reordered = x.assign(shop=x.shop.cat.reorder_categories(sorted(NAMES_BEYOND_ASCII)))
    close(margins(read, reordered), margins(written, x))


@pytest.mark.parametrize("task", ["squared", "softprob", "softmax"])
@pytest.mark.parametrize("rows", [1, 70])
@pytest.mark.parametrize("strict_shape", [False, True])
@pytest.mark.parametrize("iteration_range", [(0, 0), (0, 2), (1, 4), (2, 0)])
def test_prediction_options(task, rows, strict_shape, iteration_range):
    x, y = coarse(task, 200)
    theirs = fit(x, y, TASKS[task], library=xgboost)
    ours, x = xgb.Booster(model_file=theirs.save_raw()), x[:rows]
    options = {"strict_shape": strict_shape, "iteration_range": iteration_range}
    close(ours.inplace_predict(x, **options), theirs.inplace_predict(x, **options))
    margin = margins(theirs, x) / 2
    close(
        ours.predict(xgb.DMatrix(x, base_margin=margin), output_margin=True, **options),
        theirs.predict(xgboost.DMatrix(x, base_margin=margin), output_margin=True, **options),
    )
    options |= {"predict_type": "margin", "base_margin": margin, "missing": x[0, 0]}
    close(ours.inplace_predict(x, **options), theirs.inplace_predict(x, **options))


@pytest.mark.parametrize("iteration_range", [(0, 6), (3, 2), (-1, 2), (6, 0)])
def test_rounds_that_the_model_lacks_are_refused(xy, iteration_range):
    with pytest.raises(xgb.XGBoostError, match="round"):
        fit(*xy).inplace_predict(xy[0], iteration_range=iteration_range)


@pytest.mark.parametrize("kind", ["weight", "gain", "cover", "total_gain", "total_cover"])
def test_importance(kind):
    x, y = coarse("softprob")
    theirs = fit(np.c_[x, np.zeros(len(x))], y, TASKS["softprob"], library=xgboost)
    scores = xgb.Booster(model_file=theirs.save_raw()).get_score(importance_type=kind)
    assert scores == pytest.approx(theirs.get_score(importance_type=kind), rel=1e-5)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda b: pickle.loads(pickle.dumps(b))]
)
def test_copies_are_exact_and_independent(xy, clone):
    data, booster = xgb.DMatrix(*xy), xgb.Booster({"eta": 0.1, "eval_metric": "mae"})
    booster.set_attr(owner="me")
    for i in range(2):  # Before the first round there is no model, only parameters.
        twin = clone(booster)
        booster.update(data, i)
        assert twin.num_boosted_rounds() == i
        twin.update(data, i)
        assert twin.save_raw() == booster.save_raw()


def test_attributes(xy):
    booster = fit(*xy)
    booster.set_attr(a=1, b="x")
    booster.set_attr(b=None)
    assert xgb.Booster(model_file=booster.save_raw()).attributes() == {"a": "1"}


@pytest.mark.parametrize("raw_format", ["json", "ubj"])
def test_any_string_names_a_column(xy, raw_format):
    names = ["a[0]<1", 'say "é"\\', "two\nlines\t\x01"]
    frame = pd.DataFrame(xy[0], columns=names)
    booster = fit(frame, xy[1])
    loaded = xgb.Booster(model_file=booster.save_raw(raw_format))
    assert loaded.feature_names == names
    assert json.loads(booster.save_raw("json"))["learner"]["feature_names"] == names
    same(loaded.inplace_predict(frame), booster.inplace_predict(frame))
    assert pickle.loads(pickle.dumps(booster)).feature_names == names


def test_the_missing_marker_is_saved(xy, tmp_path):
    x, y = xy
    # Missing rows go with the large values, as -999 would not.
    x[::3, 0], y[::3], x[1::3, 0], y[1::3] = -999, 50, 7, 50
    model = xgb.XGBRegressor(n_estimators=9, missing=-999).fit(x, y)
    model.save_model(tmp_path / "model.json")
    loaded = xgb.XGBRegressor()
    loaded.load_model(tmp_path / "model.json")
    want = model.predict(np.where(x == -999, np.nan, x))
    same(loaded.predict(x), want)
    same(loaded.get_booster().inplace_predict(x), want)
    same(loaded.get_booster().predict(xgb.DMatrix(x)), want)


@pytest.mark.parametrize("extension", ["json", "ubj"])
def test_a_file_cut_short_is_named_and_the_old_model_stays(xy, extension, tmp_path):
    booster, path = fit(*xy), tmp_path / f"cut.{extension}"
    want, whole = booster.inplace_predict(xy[0]), booster.save_raw(extension)
    for length in range(0, len(whole), len(whole) // 20):
        path.write_bytes(whole[:length].rstrip(b"}\n"))
        with pytest.raises(xgb.XGBoostError, match=path.name):
            booster.load_model(path)
    same(booster.inplace_predict(xy[0]), want)


@pytest.mark.parametrize("damage", ["cycle", "child", "features", "output"])
def test_a_model_of_impossible_structure_is_refused(xy, damage):
    document = json.loads(fit(*xy).save_raw("json"))
    model = document["learner"]["gradient_booster"]["model"]
    if damage == "features":
        document["learner"]["learner_model_param"]["num_feature"] = "1"
    elif damage == "output":
        model["tree_info"][0] = 3
    else:
        model["trees"][0]["left_children"][1] = 0 if damage == "cycle" else 10_000
    with pytest.raises(xgb.XGBoostError):
        xgb.Booster(model_file=json.dumps(document).encode())


def test_an_absent_file_is_both_kinds_of_error(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent") as raised:
        xgb.Booster(model_file=tmp_path / "absent.json")
    assert isinstance(pickle.loads(pickle.dumps(raised.value)), xgb.XGBoostError)


def test_the_old_binary_format_is_named_with_the_way_to_convert():
    with pytest.raises(xgb.XGBoostError, match=r"(?s)binary.*(JSON|json)"):
        xgb.Booster(model_file=b"binf" + bytes(200))


def test_a_save_that_runs_out_of_space_keeps_the_old_file(child):
    child("""
        import resource
        old, new = (xgb.train({}, xgb.DMatrix(*table(200)), rounds) for rounds in (2, 10))
        old.save_model("model.json")
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        try:
            new.save_model("model.json")
        except OSError:
            assert os.listdir() == ["model.json"]
            assert open("model.json", "rb").read() == old.save_raw("json")
        else:
            sys.exit("the failed write was not reported")
    """)


@needs_xgboost_3_4
@pytest.mark.parametrize("raw_format", ["json", "ubj"])
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_integer_categories_keep_their_type_for_xgboost(dtype, raw_format):
    top = min(np.iinfo(dtype).max, 2**62)
    shop = np.array([0, 1, 5, top - 1, top], dtype)[np.arange(200) % 5]
    x, y = pd.DataFrame({"shop": pd.Categorical(shop)}), np.arange(200) % 5 * 1.0
    ours = fit(x, y)
    again = xgb.Booster(model_file=ours.save_raw(raw_format))
    theirs = xgboost.Booster(model_file=again.save_raw(raw_format))
    close(margins(theirs, x[::-1]), margins(ours, x[::-1]))


@pytest.mark.parametrize(
    "rounds", [2, slice(3), slice(1, None), slice(1, 5, 2), slice(0, 0)], ids=str
)
def test_slices_are_xgboosts(rounds):
    x, y = shops("softprob")
    theirs = fit(x, y, TASKS["softprob"], library=xgboost)
    theirs.set_attr(best_iteration="4", note="kept")
    ours = xgb.Booster(model_file=theirs.save_raw())
    close(margins(ours[rounds], x), margins(theirs[rounds], x))
    assert ours[rounds].attributes() == {"note": "kept"}
    assert trees(ours[-1]) == trees(list(ours)[4])


@pytest.mark.parametrize("rounds", [5, -6, slice(2, 6)], ids=str)
def test_a_slice_stays_within_the_model(xy, rounds):
    with pytest.raises(IndexError, match="the model has"):
        fit(*xy)[rounds]
