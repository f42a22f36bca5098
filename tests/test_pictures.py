"""Plots and tables of a model, against XGBoost's of the same model."""

import io
import shutil

import matplotlib
import numpy as np
import pandas as pd
import pytest
import xgboost
from matplotlib.figure import Figure
from support import TASKS, close, coarse, fit, needs_xgboost_3_4, same, shops

import tensorwood.boost as xgb

matplotlib.use("Agg")


@pytest.fixture(scope="module")
def twins():
    ours = fit(*shops("softprob"), TASKS["softprob"] | {"max_depth": 3}, 3)
    return ours, xgboost.Booster(model_file=ours.save_raw())


@needs_xgboost_3_4
def test_the_frame_of_nodes(twins):
    pd.testing.assert_frame_equal(*(booster.trees_to_dataframe() for booster in twins), rtol=1e-6)


@pytest.mark.parametrize("dump_format", ["text", "json"])
def test_a_dump_goes_to_a_path_or_a_file(twins, tmp_path, dump_format):
    expected, written = io.StringIO(), io.StringIO()
    twins[1].dump_model(expected, dump_format=dump_format)
    twins[0].dump_model(written, dump_format=dump_format)
    twins[0].dump_model(tmp_path / "dump", dump_format=dump_format)
    assert (tmp_path / "dump").read_text("utf-8") == written.getvalue() == expected.getvalue()


@pytest.mark.parametrize("bins", [None, 0, 2, 100])
@pytest.mark.parametrize("feature", ["price", "absent"])
def test_the_histogram_of_thresholds(twins, feature, bins):
    frames = [booster.get_split_value_histogram(feature, bins=bins) for booster in twins]
    pd.testing.assert_frame_equal(*frames)
    same(twins[0].get_split_value_histogram(feature, bins=bins, as_pandas=False), frames[1])


def test_categories_have_no_histogram(twins):
    with pytest.raises(xgb.XGBoostError, match="categorical"):
        twins[0].get_split_value_histogram("shop")


@pytest.mark.parametrize("options", [{}, {"importance_type": "gain", "max_num_features": 2}])
def test_the_bars_of_importance(twins, options):
    def drawn(library, booster):
        ax = library.plot_importance(booster, ax=Figure().subplots(), title="t", **options)
        names = [label.get_text() for label in ax.get_yticklabels()]
        sizes = [*(bar.get_width() for bar in ax.patches), *ax.get_xlim(), *ax.get_ylim()]
        return sizes, (names, ax.get_title(), ax.get_xlabel(), len(ax.texts))

    ours, theirs = drawn(xgb, twins[0]), drawn(xgboost, twins[1])
    close(ours[0], theirs[0])
    assert ours[1] == theirs[1]


def test_a_name_is_drawn_as_text():
    ax = xgb.plot_importance({r"$\nonsense$": 1.0, "b": -2.0})
    ax.figure.savefig(io.BytesIO())
    assert ax.get_xlim() == pytest.approx((-2.2, 1.1))


def test_a_model_without_splits_has_nothing_to_plot(xy):
    with pytest.raises(xgb.XGBoostError, match="no tree has a split"):
        xgb.plot_importance(fit(*xy, {"gamma": 1e9}))


def test_a_graph_takes_a_style(twins):
    style = {"rankdir": "LR", "yes_color": "#00FF00", "leaf_node_params": {"shape": "box"}}
    ours = xgb.to_graphviz(twins[0], tree_idx=4, **style)
    theirs = xgboost.to_graphviz(twins[1], tree_idx=4, **style)
    assert ours.source.split() == theirs.source.split()
    with pytest.raises(IndexError, match="9 trees"):
        xgb.to_graphviz(twins[0], tree_idx=9)


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_a_tree_is_drawn(twins):
    (picture,) = xgb.plot_tree(twins[0], ax=Figure().subplots()).get_images()
    assert np.ptp(picture.get_array()) > 0


def test_shap_values_of_an_estimator_stop_at_its_best_round():
    x, y = coarse(missing=0.1)
    x = np.nan_to_num(x, nan=-9)
    model = xgb.XGBRegressor(n_estimators=6, missing=-9).fit(x, y)
    model.get_booster().best_iteration = 2
    values, bias = xgb.interpret.shap_values(model, x)
    close(values.sum(1) + bias, model.predict(x), 1e-5)
    values, bias = xgb.interpret.shap_values(model.get_booster(), x)
    close(values.sum(1) + bias, model.get_booster().inplace_predict(x), 1e-5)
