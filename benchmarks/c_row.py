"""One row through C, with the same program on each library: `c_row.py [libtensorwood.so]`."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import xgboost
from timing import report

HERE = Path(__file__).parent
MODELS = [(10, 4, 10), (100, 6, 30), (1000, 6, 30)]  # Rounds, depth and columns.


def main(library: Path = HERE.parent / "target/release/libtensorwood.so") -> None:
    libraries = {"tensorwood": library.resolve(), "xgboost": xgboost.build_info()["libxgboost"]}
    with tempfile.TemporaryDirectory() as folder:
        program, model, rows = (Path(folder, name) for name in ("c_row", "model.ubj", "rows"))
        include = f"-I{HERE.parent}/crates/capi/include"
        build = ["cc", "-O2", include, HERE / "c_row.c", "-ldl", "-lm", "-o", program]
        subprocess.run(build, check=True)
        for rounds, depth, columns in MODELS:
            rng = np.random.default_rng(0)
            x = rng.normal(size=(5000, columns)).astype("float32")
            y = x[:, 0] * x[:, 1] + np.sin(x[:, 2:]).sum(axis=1) + rng.normal(size=len(x)) > 0
            params = {"objective": "binary:logistic", "max_depth": depth, "min_child_weight": 0}
            xgboost.train(params | {"eta": 0.05}, xgboost.DMatrix(x, y), rounds).save_model(model)
            x.tofile(rows)
            for call, title in [("dense", "in place"), ("matrix", "through a DMatrix")]:
                times, sums = {}, []
                for name, path in libraries.items():
                    output = subprocess.check_output(
                        [program, path, model, rows, str(columns), call]
                    )
                    times[name], total = map(float, output.split())
                    sums.append(total)
                np.testing.assert_allclose(*sums, rtol=1e-6)
                report(f"one row through C, {rounds} trees of depth {depth}, {title}", times)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
