"""An epoch of three published tabular networks: `python networks.py [--rows N] [NETWORK...]`.

The packages run unchanged, in their default configurations, in one process for each library.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
from timing import report

NUMBERS = 16
CARDINALITIES = [3, 7, 12, 30]
WARM_UP_ROWS = 1024

Table = tuple[np.ndarray, np.ndarray, np.ndarray]
Epoch = Callable[[Table], None]


def table(rows: int) -> Table:
    """Numbers, categories and a regression target that depends on both."""
    rng = np.random.default_rng(0)
    numbers = rng.standard_normal((rows, NUMBERS), dtype="float32")
    categories = rng.integers(0, CARDINALITIES, (rows, len(CARDINALITIES)))
    target = np.sin(numbers[:, 0] * numbers[:, 1]) + numbers[:, 2] * (categories[:, 0] - 1)
    return numbers, categories, target.astype("float32")[:, None]


def minibatches(model: Any, optimiser: Any, loss: Callable[[Any, Any], Any]) -> Epoch:
    """The training loop of the packages' own examples."""
    import torch

    def epoch(data: Table) -> None:
        numbers, categories, target = map(torch.as_tensor, data)
        for batch in torch.randperm(len(target)).split(256):
            optimiser.zero_grad()
            loss(model(numbers[batch], categories[batch]), target[batch]).backward()
            optimiser.step()

    return epoch


def tabm() -> Epoch:
    import torch
    from tabm import TabM

    def loss(members: Any, target: Any) -> Any:
        repeated = target.repeat_interleave(members.shape[1], dim=0)
        return torch.nn.functional.mse_loss(members.flatten(0, 1), repeated)

    model = TabM.make(n_num_features=NUMBERS, cat_cardinalities=CARDINALITIES, d_out=1)
    optimiser = torch.optim.AdamW(model.parameters(), lr=2e-3, weight_decay=3e-4)
    return minibatches(model, optimiser, loss)


def ft_transformer() -> Epoch:
    import torch
    from rtdl_revisiting_models import FTTransformer

    model = FTTransformer(
        n_cont_features=NUMBERS,
        cat_cardinalities=CARDINALITIES,
        d_out=1,
        **FTTransformer.get_default_kwargs(),
    )
    return minibatches(model, model.make_default_optimizer(), torch.nn.functional.mse_loss)


def tabnet() -> Epoch:
    from pytorch_tabnet.tab_model import TabNetRegressor

    columns = list(range(NUMBERS, NUMBERS + len(CARDINALITIES)))
    model = TabNetRegressor(cat_idxs=columns, cat_dims=CARDINALITIES, verbose=0)

    def epoch(data: Table) -> None:
        numbers, categories, target = data
        features = np.hstack([numbers, categories], dtype="float32")
        model.fit(features, target, max_epochs=1, warm_start=True, compute_importance=False)

    return epoch


NETWORKS = {"TabM": tabm, "FT-Transformer": ft_transformer, "TabNet": tabnet}


def epoch_seconds(network: str, rows: int) -> float:
    """The fastest of the epochs that start within a second."""
    import torch

    torch.manual_seed(0)
    epoch, data = NETWORKS[network](), table(rows)
    epoch(table(WARM_UP_ROWS))
    times: list[float] = []
    while sum(times) < 1:
        start = time.perf_counter()
        epoch(data)
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=list(NETWORKS), metavar="NETWORK")
    parser.add_argument("--rows", type=int, default=8192)
    parser.add_argument("--library", help="print this library's seconds, from this process")
    args = parser.parse_args()

    if args.library:
        if args.library == "tensorwood":
            import tensorwood

            tensorwood.install_as("torch")
        print(*(epoch_seconds(network, args.rows) for network in args.networks))
        return

    times = {}
    for library in filter(find_spec, ["torch", "tensorwood"]):
        command = [sys.executable, "-W", "ignore", *sys.argv, "--library", library]
        times[library] = list(map(float, subprocess.check_output(command).split()))
    for i, network in enumerate(args.networks):
        title = f"{network}, an epoch of {args.rows} rows"
        report(title, {library: each[i] for library, each in times.items()})


if __name__ == "__main__":
    main()
