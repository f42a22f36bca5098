"""`XGBRanker`, and `cv` over query groups."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
import xgboost
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import close, coarse, needs_xgboost_3_4, same

import tensorwood.boost as xgb

SMALL = {"n_estimators": 3, "max_depth": 2}
SIZES = np.tile([10, 1, 29], 15)
QID = np.repeat(np.arange(len(SIZES)), SIZES)
X, Y = coarse("softprob", rows=len(QID))
FRAME = pd.DataFrame(X).add_prefix("x").assign(qid=QID)


@needs_xgboost_3_4
@pytest.mark.parametrize("metric", ["ndcg@5", mean_absolute_error])
def test_it_ranks_and_scores_as_xgboosts_does(metric):
    ours, theirs = (
        library.XGBRanker(eval_metric=metric, **SMALL).fit(
            FRAME, Y, eval_set=[(FRAME[:200], Y[:200])], verbose=False
        )
        for library in (xgb, xgboost)
    )
    close(ours.predict(FRAME), theirs.predict(FRAME), 1e-4)
    same(ours.apply(FRAME), theirs.apply(FRAME))
    close(ours.score(FRAME, Y), theirs.score(FRAME, Y), 1e-4)
    for name, scores in theirs.evals_result()["validation_0"].items():
        close(ours.evals_result()["validation_0"][name], scores, 1e-4)


def test_queries_may_be_given_in_any_way():
    expected = xgb.XGBRanker(**SMALL).fit(X, Y, group=SIZES).predict(X)
    same(xgb.XGBRanker(**SMALL).fit(X, Y, qid=QID).predict(X), expected)
    for frame in (FRAME, pl.DataFrame(FRAME.to_dict("list")), pa.table(FRAME)):
        same(xgb.XGBRanker(**SMALL).fit(frame, Y).predict(frame), expected)


def test_what_cannot_rank_is_refused():
    for ranker, data, queries, cause in [
        (xgb.XGBRanker(), X, {}, "Either"),
        (xgb.XGBRanker(), FRAME, {"qid": QID}, "exactly one"),
        (xgb.XGBRanker(), FRAME, {"eval_set": [(X, Y)]}, "Either"),
        (xgb.XGBRanker(objective="reg:squarederror"), FRAME, {}, "rank:ndcg"),
    ]:
        with pytest.raises(xgb.XGBoostError, match=cause):
            ranker.fit(data, Y, **queries)


def test_the_score_is_that_of_the_best_round():
    ranker = xgb.XGBRanker(early_stopping_rounds=2, learning_rate=1)
    ranker.fit(FRAME[:400], Y[:400], eval_set=[(FRAME[400:], Y[400:])], verbose=False)
    assert ranker.score(FRAME[400:], Y[400:]) == ranker.best_score


def test_a_search_and_a_pipeline_route_the_queries():
    search = GridSearchCV(xgb.XGBRanker(n_estimators=3), {"max_depth": [1, 3]}, cv=GroupKFold(3))
    assert search.fit(FRAME, Y, groups=QID).best_score_ > 0.8
    with sklearn.config_context(enable_metadata_routing=True):
        ranker = xgb.XGBRanker(**SMALL).set_fit_request(qid=True)
        pipeline = make_pipeline(StandardScaler(), ranker).fit(X, Y, qid=QID)
    same(pipeline.predict(X), xgb.XGBRanker(**SMALL).fit(X, Y, qid=QID).predict(X))


@needs_xgboost_3_4
def test_the_folds_of_groups_are_xgboosts():
    ours, theirs = (
        library.cv({"objective": "rank:ndcg", "max_depth": 2}, library.DMatrix(X, Y, qid=QID), 3)
        for library in (xgb, xgboost)
    )
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("folds", [None, GroupKFold(3)])
def test_a_fold_has_whole_groups_with_their_weights(folds):
    def check(train, test, params):
        seen.extend(test.get_weight())
        same(test.get_group(), SIZES[test.get_weight().astype(int) - 1])
        return train, test, params

    seen, weights = [], 1 + np.arange(len(SIZES))
    data = xgb.DMatrix(X, Y, group=SIZES, weight=weights)
    xgb.cv({"objective": "rank:ndcg"}, data, 1, folds=folds, fpreproc=check)
    same(sorted(seen), weights)
