"""Dumps, tables of nodes and importance, against XGBoost's for the same model."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import xgboost
from support import TASKS, coarse, fit, needs_xgboost_3_4, shops

import tensorwood.boost as xgb

pytestmark = [needs_xgboost_3_4, pytest.mark.filterwarnings("ignore:.*deprecated")]

STYLE = {
    "graph_attrs": {"rankdir": "LR", "size": "4,4"},
    "edge": {"yes_color": "green"},
    "condition_node_params": {"style": "filled", "shape": "box"},
    "leaf_node_params": {"fillcolor": "#e48038"},
}
FORMATS = ["text", "json", "dot", f"dot:{json.dumps(STYLE)}"]


def trained(name):
    x, y = coarse(missing=0.1, rows=400)
    vectors = {"multi_strategy": "multi_output_tree", "max_depth": 3}
    x, y, params, info = {
        "plain": (x, y, {}, {}),
        "tiny and huge": (x * [1e-7, 1e-4, 1, 1e6, 1e12], y * 1e6, {}, {}),
        "lone leaves": (x, y, {"gamma": 1e9}, {}),
        "pruned": (x, y, {"tree_method": "exact", "gamma": 3}, {}),
        "classes": (*coarse("softprob", rows=400), TASKS["softprob"], {}),
        "categories": (*shops(rows=400), {}, {}),
        "types": (x, y, {}, {"feature_types": ["int", "i", "q", "float", "int"]}),
        "names": (x, y, {}, {"feature_names": ['a "b"', "c\\d", "e\tf", "größe", "R&D"]}),
        "short vectors": (x, np.c_[y, -y, y * y], vectors, {}),
        "long vectors": (x, np.outer(y, np.arange(5)), vectors, {}),
        "linear": (x, y, {"booster": "gblinear"}, {}),
        "linear classes": (*coarse("softprob"), TASKS["softprob"] | {"booster": "gblinear"}, {}),
    }[name]
    return fit(x, y, params, 3, xgboost, **info).save_raw()


TREES = ["plain", "tiny and huge", "lone leaves", "pruned", "classes", "categories", "types"]
TREES += ["names", "short vectors", "long vectors"]
LINEAR = ["linear", "linear classes"]


def twins(name):
    model = trained(name)
    return xgb.Booster(model_file=model), xgboost.Booster(model_file=model)


@pytest.mark.parametrize("name", TREES + LINEAR)
def test_dumps_are_xgboosts_to_the_byte(name):
    ours, theirs = twins(name)
    for dump_format in FORMATS[:2] if name in LINEAR else FORMATS:
        for with_stats in (False, True):
            options = {"dump_format": dump_format, "with_stats": with_stats}
            expected = theirs.get_dump(**options)
            if dump_format.startswith("dot"):
                # Graphviz draws XGBoost's escape of a tab as the letter t.
                expected = [graph.replace("e\\tf", "e\\\\tf") for graph in expected]
            assert ours.get_dump(**options) == expected


@pytest.mark.parametrize("name", TREES)
def test_the_table_of_nodes_is_xgboosts(name):
    ours, theirs = twins(name)
    pd.testing.assert_frame_equal(ours.trees_to_dataframe(), theirs.trees_to_dataframe(), rtol=1e-6)


@pytest.mark.parametrize("name", TREES + LINEAR)
def test_scores_are_xgboosts(name):
    ours, theirs = twins(name)
    for kind in ["weight"] + ["gain", "cover", "total_gain", "total_cover"] * (name in TREES):
        got, want = (booster.get_score(importance_type=kind) for booster in (ours, theirs))
        assert list(got) == list(want)
        np.testing.assert_allclose(list(got.values()), list(want.values()), rtol=1e-5)


def test_a_feature_map_replaces_names_and_types(tmp_path):
    ours, theirs = twins("names")
    path = tmp_path / "map.txt"
    path.write_text("0\tage\tint\n1\tsex=f\ti\n2 mass q\n\n3\td\tfloat\n4\te\tq\n")
    for dump_format in FORMATS:
        assert ours.get_dump(path, True, dump_format) == theirs.get_dump(path, True, dump_format)
    assert ours.get_score(path) == theirs.get_score(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("0 a q\n", "names 1"), ("0 a q\n2 b q\n", "line 2"), ("0 a\n", "line 1"), ("0 a z", '"z"')],
)
def test_a_faulty_feature_map_is_refused(xy, tmp_path, text, cause):
    (tmp_path / "map.txt").write_text(text)
    with pytest.raises(xgb.XGBoostError, match=cause):
        fit(*xy).get_dump(tmp_path / "map.txt")


def test_what_a_booster_lacks_is_refused():
    linear, trees = twins("linear")[0], twins("plain")[0]
    for call, cause in [
        (lambda: linear.get_dump(dump_format="dot"), "has no trees"),
        (lambda: linear.get_score(importance_type="gain"), "only has `weight`"),
        (linear.trees_to_dataframe, "gblinear"),
        (lambda: trees.get_dump(dump_format="xml"), "text, json or dot"),
        (lambda: trees.get_dump(dump_format='dot:{"edge": 1}'), "style is JSON"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


def test_any_name_stays_a_name_in_text():
    name = 'a<1] yes=9\n"];\\u0041\x1b\u2028&lt;\\'
    booster = fit(np.arange(8.0)[:, None], np.arange(8), {"max_depth": 1}, 1, feature_names=[name])
    text, as_json = (booster.get_dump(dump_format=form)[0] for form in FORMATS[:2])
    assert json.loads(as_json)["split"] == name
    shown = re.fullmatch(r"0:\[([^<\]]*)<4\] yes=1,no=2,missing=\d", text.splitlines()[0])
    assert json.loads(f'"{shown[1]}"') == name


def test_an_infinite_threshold_is_valid_json():
    x = np.array([[1.0], [np.inf]] * 4)
    dump = fit(x, [0, 1] * 4, rounds=1).get_dump(dump_format="json")[0]
    assert json.loads(dump, parse_constant=pytest.fail)["split_condition"] > 1e38


def test_dropouts_weights_are_in_the_leaves():
    x, y = coarse()
    params = {"rate_drop": 0.5, "gamma": 1e9, "base_score": 0}
    booster = xgb.Booster(model_file=fit(x, y + 5, params, library=xgboost).save_raw())
    total = sum(json.loads(tree)["leaf"] for tree in booster.get_dump(dump_format="json"))
    assert total == pytest.approx(booster.inplace_predict(x[:1])[0])
