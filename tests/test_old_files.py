"""Files in the layouts that older XGBoosts wrote, made by taking away what came later."""

import json

import numpy as np
import pytest
import xgboost
from support import TASKS, close, coarse, fit, margins, needs_xgboost_3_4, same

import tensorwood.boost as xgb

pytestmark = [needs_xgboost_3_4, pytest.mark.filterwarnings("ignore:.*deprecated")]

VERSIONS = [(3, 0), (2, 1), (1, 7), (1, 6), (1, 5), (1, 3), (1, 2), (1, 0)]
MODELS = {
    "regression": ("squared", {}),
    "binary": ("logistic", {}),
    "counts": ("poisson", {}),
    "pruned": ("squared", {"tree_method": "exact", "gamma": 3}),
    "forests": ("softprob", {"num_parallel_tree": 2, "subsample": 0.7}),
    "dropout": ("squared", {"rate_drop": 0.5}),
    "linear": ("softprob", {"booster": "gblinear"}),
}


def age_tree(tree, version):
    if "leaf_weights" in tree:
        width = int(tree["tree_param"]["size_leaf_vector"])
        weights = np.reshape(tree["base_weights"], (-1, width))
        leaves = np.reshape(tree.pop("leaf_weights"), (-1, width))
        is_leaf, rights = np.equal(tree["left_children"], -1), np.array(tree["right_children"])
        weights[is_leaf], rights[is_leaf] = leaves[rights[is_leaf]], -1
        tree |= {"base_weights": weights.ravel().tolist(), "right_children": rights.tolist()}
        del tree["loss_changes"], tree["sum_hessian"]
    for node in tree["categories_nodes"]:
        tree["split_conditions"][node] = np.nan
    if version < (2, 0):
        tree["tree_param"]["size_leaf_vector"] = "0"
    if version < (1, 6):
        tree["default_left"] = [bool(flag) for flag in tree["default_left"]]
    if version < (1, 3):
        for key in [key for key in tree if key.startswith(("categories", "split_type"))]:
            del tree[key]
        tree["leaf_child_counts"] = [0] * len(tree["parents"])
    if version < (1, 1):
        del tree["tree_param"]["num_deleted"]


def aged(booster, version):
    """The JSON that a `version` before 3.1 would have written."""
    learner = json.loads(booster.save_raw("json"))["learner"]
    sizes, model = learner["learner_model_param"], learner["gradient_booster"]["model"]
    sizes["base_score"] = f"{json.loads(sizes['base_score'])[0]:E}"
    for tree in model.get("trees", []):
        age_tree(tree, version)
    for since, holder, key in [
        ((3, 1), model, "cats"),
        ((2, 0), model, "iteration_indptr"),
        ((1, 7), sizes, "boost_from_average"),
        ((1, 6), sizes, "num_target"),
        ((1, 6), model.get("gbtree_model_param", {}), "num_parallel_tree"),
        ((1, 6), model, "boosted_rounds"),
        ((1, 4), learner, "feature_names"),
        ((1, 4), learner, "feature_types"),
    ]:
        if version < since:
            holder.pop(key, None)
    if weights := model.pop("weight_drop", None):
        trees = learner["gradient_booster"]
        learner["gradient_booster"] = {"name": "dart", "gbtree": trees, "weight_drop": weights}
    return json.dumps({"learner": learner, "version": [*version, 0]}).encode()


@pytest.mark.parametrize("name", MODELS)
def test_every_version_predicts_and_saves_again(name):
    task, params = MODELS[name]
    x, y = coarse(task, rows=400, missing=0.1)
    theirs = fit(x, y, TASKS[task] | params | {"base_score": 0.25}, 4, xgboost)
    want = theirs.predict(xgboost.DMatrix(x))
    for version in VERSIONS:
        ours = xgb.Booster(model_file=aged(theirs, version))
        close(ours.predict(xgb.DMatrix(x)), want)
        close(xgboost.Booster(model_file=ours.save_raw()).predict(xgboost.DMatrix(x)), want)
        assert name == "linear" or ours.num_boosted_rounds() == 4


def test_categories_without_names_are_codes():
    x, y = coarse()
    x[:, 1] = x[:, 1] * 8 + 20
    theirs = fit(x, y, {"base_score": 0.5}, library=xgboost, feature_types=list("qcqqq"))
    same(margins(xgb.Booster(model_file=aged(theirs, (1, 7))), x), margins(theirs, x))


def test_vector_leaves_without_statistics():
    x, y = coarse()
    params = {"multi_strategy": "multi_output_tree", "base_score": 0.5}
    theirs = fit(x, np.c_[y, y * x[:, 0]], params, library=xgboost)
    same(margins(xgb.Booster(model_file=aged(theirs, (2, 1))), x), margins(theirs, x))


@pytest.mark.parametrize(("version", "start"), [((1, 3), -np.log(3)), ((1, 4), 0.25)])
def test_the_base_score_of_logitraw_was_a_probability(version, start):
    x, y = coarse("logitraw")
    theirs = fit(x, y, TASKS["logitraw"] | {"base_score": 0.25}, library=xgboost)
    ours = xgb.Booster(model_file=aged(theirs, version))
    close(margins(ours, x), margins(theirs, x) - 0.25 + start)
