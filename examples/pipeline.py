"""String lookups, arithmetic, trees and a network in one file: `python pipeline.py [FOLDER]`.

It learns a penguin's species, and writes `penguins.tw`, which `pipeline.c` and the command serve.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import tensorwood as tw
import tensorwood.boost as xgb
from tensorwood import nn

SPECIES = ["Adelie", "Chinstrap", "Gentoo"]
ROUNDS, DEPTH = 10, 3


class Penguins(nn.Module):
    def __init__(self):
        super().__init__()
        self.islands = tw.lookup.Vocabulary(["biscoe", "dream", "torgersen"], buckets=1)
        self.sexes = tw.lookup.Table(["female", "male"], [0.0, 1.0], float("nan"))
        self.trees = xgb.Booster()
        self.island = nn.Embedding(len(self.islands), 4)
        self.head = nn.Sequential(nn.Linear(4 + len(SPECIES), 16), nn.ReLU(), nn.Linear(16, 3))

    def features(self, sex, bill_length_mm, bill_depth_mm, body_mass_g):
        shape = bill_length_mm / bill_depth_mm
        return tw.stack([self.sexes[sex], bill_length_mm, shape, body_mass_g.log()], 1)

    def forward(self, island, sex, bill_length_mm, bill_depth_mm, body_mass_g):
        features = self.features(sex, bill_length_mm, bill_depth_mm, body_mass_g)
        place = self.island(self.islands[tw.strings.lower(island)])
        votes = self.trees(features, output_margin=True)
        return (votes + self.head(tw.cat([place, votes], 1))).softmax(1)


def columns(frame):
    """The arguments of `forward`."""
    texts = {name: tw.tensor(frame[name].fillna("").tolist()) for name in ("island", "sex")}
    numbers = ("bill_length_mm", "bill_depth_mm", "body_mass_g")
    return texts | {name: tw.tensor(frame[name].to_numpy("float32")) for name in numbers}


def train(frame):
    tw.manual_seed(0)
    model, given = Penguins(), columns(frame)
    species = tw.tensor([SPECIES.index(name) for name in frame["species"]])
    features = model.features(**{name: given[name] for name in given if name != "island"})
    params = {"objective": "multi:softprob", "num_class": len(SPECIES), "max_depth": DEPTH}
    model.trees = xgb.train(params, xgb.DMatrix(features.numpy(), species.numpy()), ROUNDS)
    optimizer = tw.optim.Adam(model.parameters(), 0.01)
    for _ in range(30):
        optimizer.zero_grad()
        nn.functional.nll_loss(model(**given).log(), species).backward()
        optimizer.step()
    return model.eval()


def main(folder="."):
    penguins = pd.read_csv(Path(__file__).with_name("penguins.csv"))
    held_out = penguins[::4]
    tw.jit.save(tw.jit.script(train(penguins.drop(held_out.index))), Path(folder, "penguins.tw"))

    chances = tw.jit.load(Path(folder, "penguins.tw"))(**columns(held_out)).detach().numpy()
    is_right = held_out["species"] == [SPECIES[best] for best in chances.argmax(1)]
    print(f"{is_right.sum()} of {len(held_out)} held-out penguins are named right")

    _, axes = plt.subplots(figsize=(6, 4), layout="constrained")
    for at, name in enumerate(SPECIES):
        named = held_out[chances.argmax(1) == at]
        axes.scatter(named["bill_length_mm"], named["bill_depth_mm"], label=f"named {name}")
    wrong = held_out[~is_right]
    axes.scatter(wrong["bill_length_mm"], wrong["bill_depth_mm"], c="k", marker="x", label="wrong")
    axes.set(xlabel="bill length (mm)", ylabel="bill depth (mm)")
    axes.legend()
    plt.savefig(Path(folder, "pipeline.png"))
    return is_right.mean()


if __name__ == "__main__":
    main(*sys.argv[1:])
