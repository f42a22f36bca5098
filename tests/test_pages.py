"""Matrices whose rows are on disk."""

import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from c_library import official_package
from numpy.testing import assert_array_equal as same

import tensorwood.boost as xgb

SAMPLED = {"subsample": 0.7, "colsample_bynode": 0.7, "max_depth": 4, "max_bin": 32}


def batches(library, parts, **options):
    class Batches(library.DataIter):
        def reset(self):
            self.left = iter(parts)

        def next(self, input_data):
            for part in self.left:
                input_data(**part)
                return True
            return False

    return Batches(**options)


def cut(x, y, step):
    return [
        {"data": x[at : at + step], "label": y[at : at + step]} for at in range(0, len(y), step)
    ]


def table(form, rows=900):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 5))
    y = x[:, 0] * x[:, 1] + x[:, 2]
    if form == "sparse":
        return scipy.sparse.csr_matrix(x * (x > 0.8)), y
    if form != "frame":
        return np.asarray(np.where(x > 1.5, np.nan, x), order=form), y
    # No batch has all the towns, and the first has no value for the shop.
    towns = [f"town {(rows - row) // 100 + row % 3}" for row in range(rows)]
    shops = pd.Series(
        np.where(np.arange(rows) < 300, None, np.where(y > 0, "a", "b")), dtype=object
    )
    return pd.DataFrame(
        {"x": x[:, 0], "id": np.arange(rows) << 30, "town": towns, "shop": shops}
    ), y


def open_files(folder):
    """The targets of this process's descriptors that are in the folder, named or not."""
    links = (link for link in Path("/proc/self/fd").iterdir() if link.is_symlink())
    return [link for link in links if os.readlink(link).startswith(str(folder))]


needs_proc = pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc")


@pytest.mark.parametrize("form", ["C", "F", "sparse", "frame"])
@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.ExtMemQuantileDMatrix])
def test_pages_of_any_size_give_the_model_of_memory(kind, form, tmp_path):
    x, y = table(form)
    binning = {} if kind is xgb.DMatrix else {"max_bin": 32}
    whole, expected = xgb.DMatrix(x, y), {}
    model = xgb.train(
        SAMPLED,
        whole,
        3,
        evals=[(whole, "own"), (whole.slice(range(500)), "some")],
        evals_result=expected,
        verbose_eval=False,
    )
    for step, size in [(37, 0), (250, 2000), (900, None)]:
        options = {"cache_prefix": str(tmp_path / "cache"), "min_cache_page_bytes": size}
        data, scores = kind(batches(xgb, cut(x, y, step), **options), **binning), {}
        like = {} if kind is xgb.DMatrix else {"ref": data}
        some = kind(batches(xgb, cut(x[:500], y[:500], step), **options), **like)
        paged = xgb.train(
            SAMPLED,
            data,
            3,
            evals=[(data, "own"), (some, "some")],
            evals_result=scores,
            verbose_eval=False,
        )
        assert paged.save_raw() == model.save_raw() and scores == expected
        same(paged.predict(data, pred_contribs=True), model.predict(whole, pred_contribs=True))
    same(model.predict(pickle.loads(pickle.dumps(data))), model.predict(whole))
    same(model.predict(some.slice([7, 3])), model.predict(whole.slice([7, 3])))


@pytest.mark.parametrize("first", [0, 1])
def test_dense_and_sparse_batches_may_mix(first):
    parts = cut(*table("sparse"), 300)
    for part in parts[first::2]:
        part["data"] = part["data"].toarray()
    kinds = (xgb.DMatrix, xgb.ExtMemQuantileDMatrix)
    assert (
        len({bytes(xgb.train({}, kind(batches(xgb, parts)), 2).save_raw()) for kind in kinds}) == 1
    )


def test_training_resumes_on_pages_to_the_same_model(tmp_path):
    x, y = table("frame")
    data = xgb.ExtMemQuantileDMatrix(
        batches(xgb, cut(x, y, 200), min_cache_page_bytes=0), max_bin=32
    )
    saving = xgb.callback.TrainingCheckPoint(tmp_path, interval=2)
    whole = xgb.train(SAMPLED, data, 5, callbacks=[saving])
    resumed = xgb.train(SAMPLED, data, 2, xgb_model=tmp_path / "model_2.ubj")
    assert resumed.save_raw() == whole.save_raw()


@needs_proc
@pytest.mark.parametrize("fault", [ZeroDivisionError, KeyboardInterrupt])
def test_pages_are_on_disk_until_their_matrix_goes(fault, tmp_path):
    parts = cut(*table("C"), 300)
    data = xgb.ExtMemQuantileDMatrix(batches(xgb, parts, cache_prefix=str(tmp_path)))
    model = xgb.train({}, data, 1)
    assert sum(link.stat().st_size for link in open_files(tmp_path)) >= 2 * 900 * 5
    del data
    assert not open_files(tmp_path) and model.num_boosted_rounds() == 1

    def failing():
        yield parts[0]
        raise fault

    with pytest.raises(fault) as caught:
        xgb.ExtMemQuantileDMatrix(batches(xgb, failing(), cache_prefix=str(tmp_path)))
    # A notebook keeps the last traceback, as this does.
    assert caught.tb and not open_files(tmp_path) and not os.listdir(tmp_path)


def test_a_full_disk_is_a_clear_error(child):
    child("""
        import resource
        class Batches(xgb.DataIter):
            def reset(self):
                self.left = 3
            def next(self, input_data):
                input_data(data=np.ones((1000, 10)))
                self.left -= 1
                return self.left > 0
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        try:
            xgb.ExtMemQuantileDMatrix(Batches(cache_prefix="cache"))
        except OSError as error:
            assert "no room for more pages in " + os.getcwd() in str(error), error
            assert os.listdir() == []
        else:
            sys.exit("it had room")
    """)


def test_batches_that_cannot_be_paged_are_refused(tmp_path):
    dense, text = {"data": np.eye(2)}, {"data": pd.DataFrame({"a": ["x"]})}
    for parts, cause in [
        ([], "at least 1 batch"),
        ([dense, {"data": np.eye(3)}], "batch 1: it has 3 columns"),
        ([text, {"data": pd.DataFrame({"a": [1.5]})}], "column `a` holds numbers"),
    ]:
        with pytest.raises(xgb.XGBoostError, match=cause):
            xgb.ExtMemQuantileDMatrix(batches(xgb, parts))
    with pytest.raises(FileNotFoundError, match="cannot keep pages in"):
        xgb.ExtMemQuantileDMatrix(
            batches(xgb, [dense], cache_prefix=str(tmp_path / "no" / "cache"))
        )


@needs_proc
@pytest.mark.parametrize("kind", ["DMatrix", "ExtMemQuantileDMatrix"])
def test_the_c_library_pages_too(kind, tmp_path):
    library, (x, y) = official_package(), table("C")
    x = np.nan_to_num(x, nan=-9)
    source = batches(
        library, cut(x, y, 200), cache_prefix=str(tmp_path / "c"), min_cache_page_bytes=0
    )
    data = getattr(library, kind)(source, missing=-9)
    assert open_files(tmp_path)
    params = SAMPLED | {"max_bin": 256}
    expected = library.train(params, library.DMatrix(x, y, missing=-9), 3)
    assert library.train(params, data, 3).save_raw() == expected.save_raw()
