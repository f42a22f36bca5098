"""Published packages run unchanged after `install_as("torch")`, and compute what PyTorch does."""

import pickle
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

PACKAGES = ["torch", "tabm", "rtdl_revisiting_models", "rtdl_num_embeddings", "pytorch_tabnet"]
MODELS = [
    *["tabm", "tabm-mini", "tabm-packed"],
    *["mlp", "resnet", "ft-transformer"],
    *["periodic", "piecewise"],
    *["tabnet-sparsemax", "tabnet-entmax"],
    *["gpt", "conv-net"],
]

pytestmark = pytest.mark.skipif(not all(map(find_spec, PACKAGES)), reason=f"needs {PACKAGES}")


@pytest.fixture(scope="module")
def observed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for library in ["torch", "tensorwood"]:
        script = Path(__file__).with_name("models.py")
        subprocess.run([sys.executable, script, library, folder], check=True)
    return lambda library, name: pickle.loads((folder / library / name).read_bytes())


@pytest.mark.parametrize("model", MODELS)
def test_outputs_and_gradients_match_from_the_same_weights(observed, model):
    ours, theirs = (observed(library, model)["results"] for library in ["tensorwood", "torch"])
    assert ours.keys() == theirs.keys()
    # Rounding errors are in proportion to the largest terms, which may cancel.
    tolerance = 2e-5 * max(np.abs(values).max() for values in theirs.values())
    for name, values in theirs.items():
        np.testing.assert_allclose(ours[name], values, rtol=1e-4, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("model", MODELS)
def test_the_loss_falls_as_it_does_under_pytorch(observed, model):
    ours, theirs = (observed(library, model)["losses"] for library in ["tensorwood", "torch"])
    assert ours[-1] < 0.6 * ours[0]
    assert ours[0] - ours[-1] > 0.75 * (theirs[0] - theirs[-1])


@pytest.mark.parametrize("estimator", ["regressor", "classifier"])
def test_tabnet_fits_saves_and_loads(observed, estimator):
    fitted = observed("tensorwood", estimator)
    assert fitted["losses"][-1] < 0.7 * fitted["losses"][0]
    assert fitted["importances"].sum() == pytest.approx(1)
    np.testing.assert_array_equal(*fitted["predictions"])
