"""What holds of `device="cuda"` on a machine with no GPU."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import c_library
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


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("c++"), reason="needs Linux, C++")
@pytest.mark.parametrize("file", ["test_gpu.py", "test_c_gpu.py"])
def test_the_gpu_tests_pass_with_kernels_compiled_for_the_host(tmp_path, file):
    if file == "test_c_gpu.py":
        c_library.official_package()  # Skips without the library.
    tests = Path(__file__).parent
    emulator = tests / "emulator"
    build = ["c++", "-std=c++17", "-shared", "-fPIC", emulator / "driver.cpp", "-ldl", "-o"]
    subprocess.run([*build, tmp_path / "libcuda.so"], check=True)
    (tmp_path / "libnvrtc.so").symlink_to("libcuda.so")
    variables = {
        "EMULATOR_BUILD": str(tmp_path),
        "EMULATOR_SOURCE": str(emulator),
        "LD_LIBRARY_PATH": str(tmp_path),
        "PYTHONPATH": os.pathsep.join([str(emulator), *sys.path]),
        "XDG_CACHE_HOME": str(tmp_path),
    }
    emulated = "not stream and not pytorch"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", tests / file, "-k", emulated],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
    assert "skipped" not in done.stdout
