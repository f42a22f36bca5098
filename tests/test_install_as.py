"""Standing in for XGBoost, under libraries that know nothing of tensorwood."""

import subprocess
import sys

import pytest

import tensorwood as tw


def test_every_module_is_ours(child):
    child("""
        tw.install_as("xgboost")
        tw.install_as("xgboost")
        import xgboost.callback, xgboost.compat, xgboost.plotting
        from xgboost.core import Booster, XGBoostError
        from xgboost.sklearn import XGBRanker
        from xgboost.training import cv
        assert xgboost is xgb and xgboost.callback is xgb.callback
        assert (Booster, XGBRanker, cv) == (xgb.Booster, xgb.XGBRanker, xgb.cv)
        assert xgboost.__version__ == "3.4.1" and XGBoostError is tw.Error
    """)


def test_it_is_too_late_once_the_real_one_is_imported():
    import xgboost

    with pytest.raises(tw.Error, match="already imported"):
        tw.install_as("xgboost")
    with pytest.raises(tw.Error, match="can stand in for"):
        tw.install_as("lightgbm")
    assert xgboost.Booster is not tw.boost.Booster


def test_shap_explains_our_models(child):
    child("""
        tw.install_as("xgboost")
        import shap
        x, y = table(200)
        models = [
            xgb.XGBRegressor(n_estimators=5).fit(x, y),
            xgb.XGBClassifier(n_estimators=5).fit(x, y > 0),
            xgb.XGBClassifier(n_estimators=5).fit(x, np.digitize(y, [-1, 1])),
            xgb.XGBRanker(n_estimators=5).fit(x, y > 0, group=[20] * 10),
            xgb.train({"objective": "count:poisson"}, xgb.DMatrix(x, y**2), 5),
        ]
        for model in models:
            booster = model if isinstance(model, xgb.Booster) else model.get_booster()
            margins = booster.inplace_predict(x[:20], predict_type="margin")
            # With background rows, shap walks the trees in our model file itself.
            for background in (None, x[:50]):
                found = shap.TreeExplainer(model, background)(x[:20])
                sums = found.values.sum(1) + found.base_values
                np.testing.assert_allclose(sums, margins, atol=1e-4)
        explainer = shap.TreeExplainer(models[0])
        pairs = explainer.shap_interaction_values(x[:20])
        np.testing.assert_allclose(pairs.sum(2), explainer.shap_values(x[:20]), atol=1e-4)
    """)


def test_optuna_prunes_train_cv_and_fit(child):
    child("""
        tw.install_as("xgboost")
        import optuna
        from optuna_integration.xgboost import XGBoostPruningCallback as Pruning
        x, y = table(200)
        data = xgb.DMatrix(x, y)
        runs = {
            "test-rmse": lambda eta, watch: xgb.cv({"eta": eta}, data, 10, callbacks=watch),
            "all-rmse": lambda eta, watch: xgb.train(
                {"eta": eta}, data, 10, evals=[(data, "all")], callbacks=watch
            ),
            "validation_0-rmse": lambda eta, watch: xgb.XGBRegressor(
                n_estimators=10, learning_rate=eta, callbacks=watch
            ).fit(x, y, eval_set=[(x, y)]),
        }
        for key, run in runs.items():
            def objective(trial):
                run([0.5, 0.01][trial.number], [Pruning(trial, key)])
                return 0.0
            study = optuna.create_study(pruner=optuna.pruners.MedianPruner(1, n_warmup_steps=3))
            study.optimize(objective, n_trials=2)
            seen = [(t.state.name, len(t.intermediate_values)) for t in study.trials]
            assert seen == [("COMPLETE", 10), ("PRUNED", 4)], seen
    """)


def test_workers_of_a_search_unpickle_our_estimators(child):
    child("""
        tw.install_as("xgboost")
        from sklearn.model_selection import GridSearchCV
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler
        from xgboost import XGBClassifier
        x, y = table(200)
        pipeline = make_pipeline(StandardScaler(), XGBClassifier(n_estimators=5))
        grid = {"xgbclassifier__max_depth": [1, 3]}
        scores = [
            GridSearchCV(pipeline, grid, cv=2, n_jobs=jobs, error_score="raise")
            .fit(x, y > 0)
            .cv_results_["mean_test_score"]
            for jobs in (1, 2)
        ]
        same(*scores)
        assert 0.7 < scores[0][0] < scores[0][1]
    """)


def test_xgboosts_pickles_open_as_our_models(child, tmp_path, xy):
    import pickle

    import xgboost

    x, y = xy
    classifier = xgboost.XGBClassifier(n_estimators=3, learning_rate=0.125)
    classifier.fit(x, (y > -1).astype(int) + (y > 1))
    (tmp_path / "old.pkl").write_bytes(pickle.dumps((classifier, x, classifier.predict_proba(x))))
    child("""
        tw.install_as("xgboost")
        import json, pickle
        classifier, x, expected = pickle.load(open("old.pkl", "rb"))
        assert type(classifier) is xgb.XGBClassifier
        np.testing.assert_allclose(classifier.predict_proba(x), expected, atol=1e-6)
        same(classifier.predict(x), expected.argmax(1))
        config = json.loads(classifier.get_booster().save_config())["learner"]
        assert float(config["gradient_booster"]["tree_train_param"]["eta"]) == 0.125
    """)


def test_a_script_runs_with_both_libraries_replaced(tmp_path):
    (tmp_path / "beside.py").write_text("import torch.nn\nLAYER = torch.nn.Linear\n")
    (tmp_path / "job.py").write_text(
        "import sys, beside, xgboost\n"
        "print(__name__, sys.argv[1:], beside.LAYER.__module__, xgboost.__name__)\n"
        "sys.exit(3)\n"
    )

    def run(*arguments):
        command = [sys.executable, "-m", "tensorwood", *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    done = run(tmp_path / "job.py", "--rows", "5")
    assert done.returncode == 3, done.stderr
    assert done.stdout.startswith("__main__ ['--rows', '5'] tensorwood.nn")
    assert done.stdout.endswith("tensorwood.boost\n")
    assert "no script at absent.py" in run("absent.py").stderr
