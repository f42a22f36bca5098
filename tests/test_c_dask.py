"""XGBoost's own Dask package, on the C library."""

import c_library
import pytest

pytest.importorskip("distributed")
c_library.official_package()

# Every process that starts with this on its path loads our library into `xgboost`.
SITE = """
import sys, types
sys.modules["xgboost.libpath"] = types.SimpleNamespace(find_lib_path=lambda: [{library!r}])
"""

SCRIPT = """
import dask.array as da, distributed, numpy as np, xgboost as xgb
from xgboost import dask as dxgb

def spread(client, values, workers):
    parts = np.array_split(values, len(workers))
    held = [client.scatter([part], [w], hash=False)[0] for part, w in zip(parts, workers)]
    return da.concatenate([da.from_delayed(f, p.shape, p.dtype) for f, p in zip(held, parts)])

def main(client):
    assert all(client.run(lambda: "TENSORWOOD_VERSION" in xgb.build_info()).values())
    # XGBoost ranks the workers by their names.
    names = client.run(lambda dask_worker: dask_worker.name)
    workers = sorted(names, key=names.get)
    x = np.random.default_rng(0).normal(size=(600, 4))
    y = (x[:, 0] * x[:, 1] > 0).astype(int)
    params = {"objective": "binary:logistic", "subsample": 0.7, "eval_metric": "auc"}
    scores, few = {}, xgb.DMatrix(x[:50], y[:50])
    expected = xgb.train(params, xgb.DMatrix(x, y), 3, evals=[(few, "few")], evals_result=scores)
    both = [spread(client, values, workers) for values in (x, y)]
    few = [spread(client, values[:50], workers[1:]) for values in (x, y)]
    for kind in (dxgb.DaskDMatrix, dxgb.DaskQuantileDMatrix):
        data = kind(client, *both)
        like = {} if kind is dxgb.DaskDMatrix else {"ref": data}
        result = dxgb.train(client, params, data, 3, evals=[(kind(client, *few, **like), "few")])
        assert result["booster"].save_raw() == expected.save_raw() and result["history"] == scores
        # Now the first worker has no rows to train on.
        data = kind(client, *few)
        like = {} if kind is dxgb.DaskDMatrix else {"ref": data}
        result = dxgb.train(client, params, data, 3, evals=[(kind(client, *both, **like), "all")])
        of_few = xgb.train(params, xgb.DMatrix(x[:50], y[:50]), 3)
        assert result["booster"].save_raw() == of_few.save_raw()
    model = dxgb.DaskXGBClassifier(n_estimators=3).fit(*both)
    expected = xgb.XGBClassifier(n_estimators=3).fit(x, y)
    assert (model.predict_proba(both[0]).compute() == expected.predict_proba(x)).all()

if __name__ == "__main__":
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", scheduler_kwargs=quiet
    ) as cluster, distributed.Client(cluster) as client:
        main(client)
"""


def test_the_official_dask_package_trains_the_model_of_one_process(child, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SITE.format(library=str(c_library.path())))
    (tmp_path / "script.py").write_text(SCRIPT)
    child("""
        import subprocess
        os.environ["PYTHONPATH"] = os.getcwd()
        subprocess.run([sys.executable, "script.py"], check=True)
    """)
