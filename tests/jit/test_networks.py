"""Published networks script and trace as they are, and run from Rust at another batch size."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import tensorwood as tw
from tensorwood import safetensors

PACKAGES = ["tabm", "rtdl_revisiting_models", "rtdl_num_embeddings", "pytorch_tabnet"]
NETWORKS = ["mlp", "resnet", "ft-transformer", "tabm", "tabm-mini", "tabnet"]


pytestmark = pytest.mark.skipif(not all(map(find_spec, PACKAGES)), reason=f"needs {PACKAGES}")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks")
    subprocess.run([sys.executable, Path(__file__).with_name("networks.py"), folder], check=True)
    return folder


@pytest.fixture(scope="module")
def run_program():
    """$TENSORWOOD_RUN_PROGRAM, or else the example that cargo built last."""
    built = Path(__file__).parents[2].glob("target/*/examples/run_program")
    found = os.environ.get("TENSORWOOD_RUN_PROGRAM") or max(built, key=os.path.getmtime, default="")
    return found or pytest.skip("needs `cargo build --example run_program`")


@pytest.mark.parametrize("way", ["script", "trace"])
@pytest.mark.parametrize("name", NETWORKS)
def test_rust_gives_the_eager_output(folder, run_program, name, way):
    files = [folder / file for file in (f"{name}.{way}.tw", f"{name}.inputs", "found")]
    run = subprocess.run([run_program, *files], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    expected = safetensors.load_file(folder / f"{name}.outputs")
    tw.testing.assert_close(safetensors.load_file(folder / "found"), expected)
