"""One row through the example's pipeline from C, against the same glued together in Python from a
dict, XGBoost and PyTorch: `python pipeline.py [libtensorwood.so]`.
"""

import math
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import xgboost
from timing import report, seconds

import tensorwood as tw

HERE = Path(__file__).parent
ROW = ("Dream", "female", 43.2, 18.5, 3700.0)


def glued(model: tw.nn.Module):
    islands = {word: at for at, word in enumerate(model.islands.words().tolist())}
    sexes = {"female": 0.0, "male": 1.0}
    trees = xgboost.Booster({"nthread": 1}, model_file=model.trees.save_raw())
    places = torch.tensor(model.island.weight.tolist())
    head = torch.nn.Sequential(torch.nn.Linear(7, 16), torch.nn.ReLU(), torch.nn.Linear(16, 3))
    head.load_state_dict({k: torch.tensor(v.tolist()) for k, v in model.head.state_dict().items()})
    head.requires_grad_(False)

    def serve(island: str, sex: str, length: float, depth: float, mass: float) -> torch.Tensor:
        row = np.array([[sexes.get(sex, math.nan), length, length / depth, math.log(mass)]], "f")
        votes = torch.from_numpy(trees.inplace_predict(row, predict_type="margin"))
        place = places[islands.get(island.lower(), len(islands)), None]
        return (votes + head(torch.cat([place, votes], 1))).softmax(1)

    return serve


def main(library: Path = HERE.parent / "target/release/libtensorwood.so") -> None:
    torch.set_num_threads(1)
    examples = HERE.parent / "examples"
    model = runpy.run_path(examples / "pipeline.py")["train"](
        pd.read_csv(examples / "penguins.csv")
    )
    with tempfile.TemporaryDirectory() as folder:
        program, file = Path(folder, "pipeline"), Path(folder, "penguins.tw")
        tw.jit.save(tw.jit.script(model), file)
        include, link = f"-I{HERE.parent}/crates/capi/include", library.resolve()
        build = ["cc", "-O2", include, HERE / "pipeline.c", link, f"-Wl,-rpath,{link.parent}"]
        subprocess.run([*build, "-o", program], check=True)
        ours, *chances = map(float, subprocess.check_output([program, file]).split())
    serve = glued(model)
    np.testing.assert_allclose(chances, serve(*ROW)[0], rtol=1e-4)
    report("one row", {"tensorwood, from C": ours, "glued": seconds(lambda: serve(*ROW), 2)})


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
