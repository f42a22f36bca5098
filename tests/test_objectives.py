"""Robust, quantile, survival and ranking objectives against XGBoost."""

import json

import numpy as np
import pytest
import xgboost
from support import close, coarse, needs_xgboost_3_4, same, trees

import tensorwood as tw
import tensorwood.boost as xgb

pytestmark = needs_xgboost_3_4

LEVELS = [0.1, 0.5, 0.8]
AFT = {"objective": "survival:aft", "aft_loss_distribution_scale": 1.2}
CASES = {
    "squaredlog": {"objective": "reg:squaredlogerror"},
    "huber": {"objective": "reg:pseudohubererror", "huber_slope": 1.5},
    "absolute": {"objective": "reg:absoluteerror"},
    "quantile": {"objective": "reg:quantileerror", "quantile_alpha": 0.7},
    "quantiles": {"objective": "reg:quantileerror", "quantile_alpha": LEVELS},
    "expectile": {"objective": "reg:expectileerror", "expectile_alpha": 0.2},
    "expectiles": {"objective": "reg:expectileerror", "expectile_alpha": LEVELS},
    "hinge": {"objective": "binary:hinge"},
    "cox": {"objective": "survival:cox"},
    "aft-normal": AFT,
    "aft-logistic": AFT | {"aft_loss_distribution": "logistic"},
    "aft-extreme": AFT | {"aft_loss_distribution": "extreme"},
    "ndcg": {"objective": "rank:ndcg"},
    "ndcg-linear": {"objective": "rank:ndcg", "ndcg_exp_gain": False},
    "ndcg-top": {"objective": "rank:ndcg", "lambdarank_num_pair_per_sample": 3},
    "ndcg-raw": {"objective": "rank:ndcg", "lambdarank_normalization": False},
    "ndcg-unbiased": {"objective": "rank:ndcg", "lambdarank_unbiased": True},
    "map": {"objective": "rank:map"},
    "map-flat": {"objective": "rank:map", "lambdarank_score_normalization": False},
    "pairwise": {"objective": "rank:pairwise"},
}
SAMPLED = {
    f"{name}-mean": CASES[name] | {"lambdarank_pair_method": "mean"}
    for name in ("ndcg", "map", "pairwise", "ndcg-unbiased")
}
EVERY = CASES | SAMPLED


def sample(params, weighted=False, seed=0, rows=1500):
    """Features, and the fields that suit the objective."""
    x, signal = coarse(rows=rows, seed=seed)
    rng = np.random.default_rng(seed + 100)
    objective, time = params["objective"], np.exp(signal / 2)
    fields = {"label": signal}
    if objective == "reg:squaredlogerror":
        fields["label"] = time
    elif objective in ("binary:hinge", "rank:map"):
        fields["label"] = signal > 0.5
    elif objective.startswith("rank"):
        fields["label"] = np.digitize(signal, [-1, 0.5, 2, 3])
    elif objective == "survival:cox":
        fields["label"] = np.where(rng.random(rows) < 0.3, -time, time)
    elif objective == "survival:aft":
        lower = time * rng.choice([1, 1, 0.99, 0.5, 0], rows)
        upper = time * rng.choice([1, 1, 3, np.inf], rows)
        fields = {"label_lower_bound": lower, "label_upper_bound": upper}
    count = rows
    if objective.startswith("rank"):
        # One long query, a few of one document, and many in between.
        ends = np.unique([300, 301, 302, *rng.integers(303, rows, rows // 40), rows])
        fields["group"] = np.diff(ends, prepend=0)
        count = len(ends)
    if weighted:
        fields["weight"] = rng.integers(1, 9, count) / 4
    return x, fields


def train(library, params, x, fields, rounds=1, **options):
    return library.train(params, library.DMatrix(x, **fields), rounds, **options)


def last_score(library, params, seen, unseen, rounds):
    history, watched = {}, [(library.DMatrix(unseen[0], **unseen[1]), "set")]
    train(library, params, *seen, rounds, evals=watched, evals_result=history, verbose_eval=False)
    ((name, values),) = history["set"].items()
    return name, values[-1]


def learner(booster):
    return json.loads(booster.save_raw("json"))["learner"]


def base_score(booster):
    return np.array(json.loads(learner(booster)["learner_model_param"]["base_score"]))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_gradients_give_the_same_tree(name, weighted):
    params = CASES[name] | {"max_depth": 3, "min_child_weight": 0.1}
    # XGBoost leaves weights out of a Cox model's risk sets.
    x, fields = sample(params, weighted and name != "cox")
    outputs = len(LEVELS) if name in ("quantiles", "expectiles") else 1
    start = np.random.default_rng(1).uniform(-0.9, 1.5, (len(x), outputs))
    ours, theirs = (
        train(lib, params, x, fields | {"base_margin": start}) for lib in (xgb, xgboost)
    )
    for our, their in zip(trees(ours), trees(theirs), strict=True):
        assert our["split_indices"] == their["split_indices"] and len(our["parents"]) > 7
        close(our["sum_hessian"], their["sum_hessian"], 1e-5)
        leaves = np.array(our["left_children"]) < 0
        close(*(np.array(tree["split_conditions"])[leaves] for tree in (our, their)), 1e-5)


@pytest.mark.parametrize("name", EVERY)
def test_held_out_scores_are_as_good(name):
    params = EVERY[name] | {"max_depth": 4, "eta": 0.2}
    seen, unseen = sample(params, rows=4000), sample(params, seed=1, rows=4000)
    if "aft_loss_distribution_scale" in params:
        # Unless it is named, XGBoost's metric ignores the scale.
        params["eval_metric"] = "aft-nloglik"
    (metric, ours), (their_metric, theirs) = (
        last_score(library, params, seen, unseen, 40) for library in (xgb, xgboost)
    )
    assert metric == their_metric
    if metric.startswith(("ndcg", "map")):
        assert ours > theirs - 0.015
    else:
        assert ours < theirs * 1.03 + (0.01 if metric == "error" else 0)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", ["absolute", "quantiles", "expectiles", "hinge", "aft-normal"])
def test_intercepts_are_the_same(name, weighted):
    x, fields = sample(CASES[name], weighted)
    close(*(base_score(train(lib, CASES[name], x, fields)) for lib in (xgb, xgboost)))


def test_intercepts_follow_large_labels():
    x, signal = coarse()
    label = 5000 + signal
    huber = base_score(train(xgb, CASES["huber"], x, {"label": label}))
    assert abs(np.mean((huber - label) / np.hypot(1.5, huber - label))) < 1e-3
    with pytest.warns(UserWarning, match=r"no split is possible.*ln\(1 \+ label\)"):
        close(base_score(train(xgb, CASES["squaredlog"], x, {"label": label})), [5000], 1e-4)


@pytest.mark.parametrize("form", ["json", "ubj"])
@pytest.mark.parametrize("name", EVERY)
def test_files_go_both_ways(name, form):
    x, fields = sample(EVERY[name])
    for writer, reader in [(xgb, xgboost), (xgboost, xgb)]:
        written = train(writer, EVERY[name], x, fields, 3)
        read = reader.Booster(model_file=written.save_raw(form))
        close(read.inplace_predict(x), written.inplace_predict(x))
        again = writer.Booster(model_file=read.save_raw(form))
        assert learner(again)["objective"] == learner(written)["objective"]


def test_position_bias_is_estimated_alike():
    params = CASES["ndcg-unbiased"] | {"max_depth": 2, "lambdarank_bias_norm": 0.5}
    x, fields = sample(params)
    ours, theirs = (
        learner(train(lib, params, x, fields, 3))["objective"] for lib in (xgb, xgboost)
    )
    for side in ("ti+", "tj-"):
        assert np.ptp(ours[side]) > 0.1
        close(ours[side], theirs[side], 1e-4)


def test_sampled_pairs_average_to_the_same_gradients():
    params = SAMPLED["ndcg-mean"] | {"lambdarank_num_pair_per_sample": 2000, "max_depth": 1}
    x, fields = sample(params, rows=600)
    fields["base_margin"] = np.random.default_rng(1).normal(size=600)
    ours, theirs = (trees(train(lib, params, x, fields))[0] for lib in (xgb, xgboost))
    close(ours["sum_hessian"], theirs["sum_hessian"], 0.02)
    close(ours["split_conditions"][1:], theirs["split_conditions"][1:], 0.02)


@pytest.mark.parametrize("name", EVERY)
def test_bytes_do_not_depend_on_threads_simd_or_pauses(name):
    params = EVERY[name] | {"max_depth": 3}
    x, fields = sample(params, weighted=True, rows=20_000)
    whole = train(xgb, params, x, fields, 4).save_raw()
    for threads, simd in [(1, "scalar"), (5, "avx2")]:
        with tw.knobs.patch("threads", threads), tw.knobs.patch("simd", simd):
            half = xgb.Booster(model_file=train(xgb, params, x, fields, 2).save_raw())
            assert train(xgb, params, x, fields, 2, xgb_model=half).save_raw() == whole


@pytest.mark.parametrize("name", EVERY)
def test_weightless_rows_change_nothing(name):
    params = EVERY[name] | {"max_depth": 3}
    x, fields = sample(params)
    sizes = fields.pop("group", None)
    counts = np.random.default_rng(2).random(len(x) if sizes is None else len(sizes)) < 0.7
    kept = counts if sizes is None else np.repeat(counts, sizes)
    padded = {key: np.where(kept, values, -7.5) for key, values in fields.items()}
    trimmed = {key: values[kept] for key, values in fields.items()}
    if sizes is not None:
        padded["group"], trimmed["group"] = sizes, sizes[counts]
    padded["weight"] = counts
    with_them, without = train(xgb, params, x, padded, 3), train(xgb, params, x[kept], trimmed, 3)
    same(with_them.inplace_predict(x), without.inplace_predict(x))
    assert with_them.eval(xgb.DMatrix(x, **padded)) == without.eval(xgb.DMatrix(x[kept], **trimmed))


@pytest.mark.parametrize("name", ["absolute", "quantile", "expectile"])
def test_the_labels_unit_does_not_matter(name):
    x, fields = sample(CASES[name])
    usual = train(xgb, CASES[name], x, fields, 5).inplace_predict(x)
    for unit in (2.0**-20, 2.0**40):
        scaled = train(xgb, CASES[name], x, {"label": fields["label"] * unit}, 5)
        assert np.corrcoef(scaled.inplace_predict(x) / unit, usual)[0, 1] > 0.9999


@pytest.mark.parametrize(
    ("params", "fields", "words"),
    [
        ({"objective": "reg:quantileerror"}, {}, "needs `quantile_alpha`"),
        (CASES["quantile"], {"label": np.ones((4, 2))}, "one label a row"),
        (CASES["squaredlog"], {"label": [0, 1, -1, 2]}, "above -1, but row 2"),
        (CASES["hinge"], {"label": [1, -1, 1, 1]}, "from 0 to 1, but row 1"),
        (AFT, {}, "needs `label_lower_bound`"),
        (AFT, {"label_lower_bound": [1, 3, 1, 1], "label_upper_bound": [2] * 4}, "row 1 runs"),
        (CASES["ndcg"], {"label": [0, 1, 32, 2]}, "row 2 has 32.*Set `ndcg_exp_gain`"),
        (CASES["map"], {"label": [0, 1, 2, 0]}, "0 or 1, but row 2"),
        (CASES["ndcg"], {"weight": [1, 2, 3, 4]}, "number of query groups"),
        (CASES["ndcg"], {"weight": [1, 2, 3, 4], "group": [2, 2]}, "number of query groups"),
        (CASES["ndcg"], {"group": [2, 3]}, "5 rows in all"),
        (CASES["ndcg"], {"qid": [0, 1, 0, 1]}, "sorted.*row 2"),
    ],
)
def test_unsuitable_data_is_refused(params, fields, words):
    with pytest.raises(ValueError, match=words):
        train(xgb, params, np.eye(4), {"label": [0, 1, 0, 1]} | fields)
