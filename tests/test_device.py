"""What holds of `device="cuda"` on a machine with no GPU."""

import os
from importlib.util import find_spec

import pytest

import tensorwood.boost as xgb
from tensorwood import _cuda, _native


@pytest.mark.skipif(not (find_spec("nvidia") or os.environ.get("CI")), reason="needs NVRTC")
@pytest.mark.parametrize("capability", [75, 90])
def test_every_kernel_compiles(capability):
    _cuda.load_compiler()
    assert _native.compile_kernels(capability) > 10_000


def test_without_a_gpu_it_warns_once_and_gives_the_same_model(child):
    child(
        """
        import warnings
        data = xgb.DMatrix(*table(2000))
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            models = [xgb.train({"device": name}, data, 2) for name in ("cuda", "cuda:0", "cpu")]
            same(models[0].predict(data), models[2].predict(data))
        assert ["using the CPU" in str(warning.message) for warning in seen] == [True]
        assert len({bytes(model.save_raw()) for model in models}) == 1
        """,
        CUDA_VISIBLE_DEVICES="",
    )


def test_an_unknown_device_is_refused(xy):
    with pytest.raises(ValueError, match="`cpu`, `cuda`"):
        xgb.train({"device": "tpu"}, xgb.DMatrix(*xy), 1)
