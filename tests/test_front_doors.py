"""What Python refuses or gets right, so do the C library and the command."""

import io
import json
import os
import resource
from contextlib import contextmanager

import c_library
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from support import NAMES_BEYOND_ASCII, close, fit, r2, same, shops, trees

import tensorwood as tw
import tensorwood.boost as xgb
from tensorwood._native import run_command

c = c_library.official_package()
STEP = np.arange(60) >= 30


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs a line with these tables in `NAME.csv`, and gives what it printed and remarked."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0, **tables):
        for name, table in tables.items():
            pd.DataFrame(table).to_csv(f"{name}.csv", index=False)
        ended, (printed, remarks) = run_command(["tensorwood", *line.split()]), capfd.readouterr()
        assert ended == status, remarks
        return printed, remarks

    return run


def predictions(command, table, model="m.json"):
    return pd.read_csv(io.StringIO(command(f"predict {model} new.csv", new=table)[0])).prediction


TRAIN = "train d.csv -l y -o m.json --holdout 0 --rounds 1 objective=reg:squarederror"


def test_infinities_are_the_most_extreme_values(command):
    x, y = np.array([[-np.inf], [-1e300], [-1], [1], [1e300], [np.inf]]), [0, 0, 1, 2, 3, 3]
    exact = {"eta": 1, "lambda": 0}
    same(xgb.XGBRegressor(n_estimators=1, **exact).fit(x, y).predict(x), y)
    booster = fit(x, y, exact, 1, c)
    same(booster.inplace_predict(x), y)
    same(booster.predict(c.DMatrix(x)), y)
    command(f"{TRAIN} eta=1 lambda=0", d={"x": x[:, 0], "y": y})
    same(predictions(command, {"x": x[:, 0]}), y)


@pytest.mark.parametrize(
    ("field", "values", "cause"),
    [
        ("label", np.where(np.arange(60) == 17, np.nan, 1.0 * STEP), r"row 17|line 19"),
        ("weight", np.r_[-1, np.ones(59)], "weigh"),
        ("weight", np.zeros(60), "weigh"),
    ],
)
def test_impossible_labels_and_weights(field, values, cause, command):
    x, info = np.arange(60.0)[:, None], {"label": STEP, "weight": np.ones(60), field: values}
    with pytest.raises(ValueError, match=cause):
        c.train({}, c.DMatrix(x, **info))
    with pytest.raises(ValueError, match=cause):
        xgb.XGBRegressor().fit(x, info["label"], sample_weight=info["weight"])
    table = {"x": x[:, 0], "y": 1.0 * info["label"], "w": info["weight"]}
    assert pd.Series(command(f"{TRAIN} --weights w", 1, d=table)[1]).str.contains(cause)[0]


@pytest.mark.parametrize("column", [1_700_000_000 + np.arange(60), np.arange(60) * 1e-50])
def test_a_column_whose_values_merge_in_float32_is_named(column, command):
    for library in (xgb, c):
        for matrix in (library.DMatrix, library.QuantileDMatrix):
            with pytest.warns(UserWarning, match="column 1"):
                matrix(np.c_[np.arange(60), column], STEP)
    assert "stamp" in command(TRAIN, d={"stamp": column, "y": 1 * STEP})[1]


def test_labels_of_any_scale_are_learnt_or_get_a_warning(xy):
    x, y = xy
    for scale in (1e-5, 1e20):
        assert r2(fit(x, y * scale, None, 20, c).inplace_predict(x), y * scale) > 0.99
    with pytest.warns(UserWarning, match="label"):
        fit(x, y + 1.7e9, library=c)


def test_rows_of_no_weight_might_as_well_be_dropped(xy, command):
    (x, y), weight = xy, np.arange(200) % 2
    want = trees(fit(x[1::2], y[1::2], rounds=1))
    assert trees(fit(x, y, None, 1, c, weight=weight)) == want
    command(f"{TRAIN} --weights w", d=pd.DataFrame(x, columns=list("abc")).assign(y=y, w=weight))
    assert trees(xgb.Booster(model_file="m.json")) == want


@pytest.mark.parametrize("library", [xgb, c], ids=["python", "c"])
@pytest.mark.parametrize("label", [0, 1])
def test_one_label_for_every_row(library, label, xy):
    booster = fit(xy[0], np.full(200, label), {"objective": "binary:logistic"}, 2, library)
    assert abs(booster.inplace_predict(xy[0]) - label).max() < 0.01


def test_no_rows(xy, command):
    x, y = xy
    with pytest.raises(ValueError, match="0 rows"):
        fit(x[:0], y[:0], library=c)
    classifier = fit(x, y > 0, {"objective": "multi:softprob", "num_class": 3}, 1, c)
    for booster, shape in [(fit(x, y, library=c), (0,)), (classifier, (0, 3))]:
        assert booster.inplace_predict(x[:0]).shape == shape
        assert booster.predict(c.DMatrix(x[:0])).shape == shape


def test_a_nan_gradient_is_named_by_round_and_row(xy):
    def objective(margin, _):
        return np.where(np.arange(200) == 17, np.nan, margin), np.ones(200)

    with pytest.raises(ValueError, match="round 0, row 17"):
        c.train({}, c.DMatrix(*xy), obj=objective)


def test_a_misspelt_parameter_gets_a_suggestion(xy, command):
    with pytest.warns(UserWarning, match="max_dpeth.*max_depth"):
        fit(*xy, {"max_dpeth": 3}, library=c)
    with pytest.warns(UserWarning, match="max_dpeth.*max_depth"):
        xgb.XGBRegressor(n_estimators=1, max_dpeth=3).fit(*xy)
    assert "`max_depth`" in command(f"{TRAIN} max_dpeth=3", d={"x": xy[1], "y": xy[1]})[1]


def test_any_layout_of_features_and_labels(xy):
    x, y = xy
    want = fit(x, y, library=c)
    for hold in (lambda a: a.astype(">f8"), np.asfortranarray, lambda a: a[::-1].copy()[::-1]):
        assert trees(fit(hold(x), hold(y), library=c)) == trees(want)
        same(want.inplace_predict(hold(x)), want.inplace_predict(x))


def test_columns_in_another_order_are_matched_by_name(xy, command):
    frame, y = pd.DataFrame(xy[0], columns=list("abc")), xy[1]
    model, turned = xgb.XGBRegressor(n_estimators=3).fit(frame, y), frame[list("cab")]
    model.save_model("m.json")
    same(model.predict(turned), want := model.predict(frame))
    same(model.predict(pl.from_pandas(turned)), want)
    same(c.Booster(model_file="m.json").predict(c.DMatrix(turned), validate_features=False), want)
    close(predictions(command, turned), want)


def test_a_table_that_lacks_a_column(xy, command):
    frame = pd.DataFrame(xy[0], columns=list("abc"))
    booster = fit(*xy, library=c)
    with pytest.raises(ValueError, match=r"3 columns.* 2"):
        booster.predict(c.DMatrix(xy[0][:, :2]))
    with pytest.raises(ValueError, match=r"3 columns.* 2"):
        fit(*xy)(tw.ones(5, 2))
    fit(frame, xy[1]).save_model("m.json")
    assert "`c`" in command("predict m.json new.csv", 1, new=frame[["a", "b"]])[1]


def test_categories_are_matched_by_value_and_codes_must_be_in_range(command):
    x, y = shops(rows=300, names=NAMES_BEYOND_ASCII)
    fit(x, y).save_model("m.json")
    booster, want = (
        c.Booster(model_file="m.json"),
        xgb.Booster(None, None, "m.json").inplace_predict(x),
    )
    kept = (x.shop != "bar").to_numpy()
    others = x[kept].assign(shop=x.shop.cat.set_categories(NAMES_BEYOND_ASCII[:0:-1]))
    same(booster.inplace_predict(others), want[kept])
    close(predictions(command, others.astype({"größe": "Int64"})), want[kept])
    with pytest.raises(ValueError, match="codes"):
        booster.inplace_predict(np.array([[1.0, 0, 30]]), validate_features=False)


def test_unsorted_sparse_indices_are_read_and_left_alone(xy):
    x, y = xy
    matrix = scipy.sparse.csr_matrix(x)[:, [2, 0, 1]]
    before, want = matrix.indices.copy(), fit(x[:, [2, 0, 1]], y).inplace_predict(x[:, [2, 0, 1]])
    assert not matrix.has_sorted_indices
    for library in (xgb, c):
        same(library.XGBRegressor(n_estimators=5).fit(matrix, y).predict(matrix), want)
    same(matrix.indices, before)


def test_a_model_of_xgboosts_keeps_zero_apart_from_absent(xy):
    import xgboost

    dense = np.where(xy[0] > 0, xy[0], 0)
    theirs = fit(sparse := scipy.sparse.csr_matrix(dense), xy[1], library=xgboost)
    ours = xgb.Booster(model_file=theirs.save_raw())
    for x in (dense, sparse):
        close(ours.inplace_predict(x), theirs.inplace_predict(x))


def test_the_missing_marker_comes_with_the_model(command):
    x = np.where(np.arange(60) % 3, np.arange(60.0), -999)[:, None]
    booster = fit(x, STEP | (x[:, 0] < 0), missing=-999, feature_names=["x"])
    booster.save_model("m.json")
    want = booster.inplace_predict(np.where(x < 0, np.nan, x))
    same(c.Booster(model_file="m.json").inplace_predict(x), want)
    same(xgb.Booster(model_file="m.json")(tw.tensor(x)).numpy(), want)
    close(predictions(command, {"x": x[:, 0]}), want)


@pytest.mark.parametrize("cause", ["cut short", "reached already", "reads column", "old binary"])
def test_a_damaged_model_is_named(cause, xy, command):
    document = json.loads(whole := fit(*xy).save_raw("json"))
    learner = document["learner"]
    if cause == "reached already":
        learner["gradient_booster"]["model"]["trees"][0]["left_children"][1] = 0
    else:
        learner["learner_model_param"]["num_feature"] = "1"
    damaged = {"cut short": whole[:-9], "old binary": b"binf" + bytes(200)}
    with open("damaged.json", "wb") as file:
        file.write(damaged.get(cause, json.dumps(document).encode()))
    with pytest.raises(ValueError, match=f"damaged.json.*{cause}"):
        c.Booster(model_file="damaged.json")
    remarks = command("dump damaged.json", 1)[1]
    assert "damaged.json" in remarks and cause in remarks


@contextmanager
def full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_every_writer_keeps_the_old_file_when_the_disk_fills(xy, command, tmp_path):
    (old := tmp_path / "m.json").write_text("old")
    pd.DataFrame({"x": xy[1], "y": xy[1]}).to_csv("d.csv", index=False)
    layer = tw.jit.script(tw.nn.Linear(30, 30))
    writers = [
        fit(*xy, library=c).save_model,
        fit(*xy).dump_model,
        xgb.XGBRegressor(n_estimators=2).fit(*xy).save_model,
        xgb.DMatrix(*xy).save_binary,
        c.DMatrix(*xy).save_binary,
        lambda path: tw.jit.save(layer, path),
        lambda path: tw.safetensors.save_file(layer.state_dict(), path),
    ]
    with full_disk():
        for write in writers:
            with pytest.raises(ValueError, match="cannot write"):
                write(old)
        assert "cannot write" in command(TRAIN, 1)[1]
    assert old.read_text() == "old" and sorted(os.listdir()) == ["d.csv", "m.json"]


def test_training_resumes_with_the_models_parameters(xy, command):
    table = pd.DataFrame(xy[0], columns=list("abc")).assign(y=xy[1])
    want = trees(fit(*xy, {"eta": 0.01}, 2))
    command(f"{TRAIN} eta=0.01", d=table)
    command("train d.csv --resume m.json -o more.json --holdout 0 --rounds 1")
    assert trees(xgb.Booster(model_file="more.json")) == want
    rows = c.DMatrix(table[list("abc")], table.y)
    assert trees(c.train({}, rows, 1, xgb_model="m.json")) == want


def test_the_c_library_trains_in_the_child_of_a_fork(child):
    child(
        f"""
        sys.path.append({str(c_library.ROOT / "tests")!r})
        import c_library
        c, (x, y) = c_library.official_package(), table(50_000)
        work = lambda: c.train({{"nthread": 2}}, c.DMatrix(x, y, nthread=2), 1).save_raw()
        want = work()
        if (pid := os.fork()) == 0:
            signal.alarm(60)
            os._exit(0 if work() == want else 1)
        assert os.waitpid(pid, 0)[1] == 0
        """
    )
