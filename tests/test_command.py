"""The command that the package carries, and the models that it shares with Python."""

import io
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import shops

import tensorwood.boost as xgb


@pytest.fixture
def command(tmp_path):
    program = Path(sysconfig.get_path("scripts"), "tensorwood")
    return lambda line: subprocess.run(
        [program, *line.split()], cwd=tmp_path, capture_output=True, text=True
    )


@pytest.mark.parametrize("trainer", ["command", "python"])
def test_the_command_and_the_classifier_predict_alike(trainer, command, tmp_path):
    x, y = shops("softprob", 300)
    x, names = x[["price", "shop"]], np.array(["low", "mid", "top"])[y]
    x.assign(grade=names).to_csv(tmp_path / "shops.csv", index=False)
    model = xgb.XGBClassifier(n_estimators=5)
    if trainer == "command":
        assert command("train shops.csv --label grade -o model.json").returncode == 0
        model.load_model(tmp_path / "model.json")
    else:
        model.fit(x, names).save_model(tmp_path / "model.json")
    printed = pd.read_csv(io.StringIO(command("predict model.json shops.csv").stdout))
    assert printed.iloc[:, 0].tolist() == model.predict(x).tolist()
    np.testing.assert_allclose(printed.iloc[:, 1:], model.predict_proba(x), atol=1e-4)


def test_a_failure_sets_the_exit_status(command):
    done = command("predict absent.json absent.csv")
    assert done.returncode == 1
    assert "absent.json" in done.stderr


def test_parquet_gives_one_model_whole_and_in_pieces(command, tmp_path):
    shop = pd.Categorical(["z", "m", "m"] * 100, ["z", "unused", "m"])
    rows = pd.DataFrame({"shop": shop, "y": np.arange(300) % 3 * 1.5})
    rows.to_parquet(tmp_path / "rows.parquet", row_group_size=70)
    for name, options in [("whole", ""), ("pieces", "--cache .")]:
        assert command(f"train rows.parquet -l y --rounds 2 -o {name} {options}").returncode == 0
    assert (tmp_path / "whole").read_bytes() == (tmp_path / "pieces").read_bytes()
