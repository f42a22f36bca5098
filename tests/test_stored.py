"""What released versions stored opens, whole, in this one.

Files in stored/ are never written again. After a change of format, add a kind with the next number
and run this file, which writes those that are absent, each beside what it held.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tensorwood as tw
import tensorwood.boost as xgb
from tensorwood import nn

STORED = Path(__file__).with_name("stored")
ROWS = pd.DataFrame(
    {
        "city": pd.Categorical(["oslo", "lima", "århus", None] * 10),
        "area": np.where(np.arange(40) % 7, np.arange(40.0), np.nan),
    }
)
LATE = np.arange(40) % 3 == 0


def focal(margin, label):
    p = margin.sigmoid()
    hit = label * p + (1 - label) * (1 - p)
    return -((1 - hit) ** 2) * hit.log()


def with_a_penalty(margin, label):
    return ((margin - label) ** 2).sum() + margin.mean() ** 2


def trees(objective):
    params = {"objective": objective, "max_depth": 2, "min_child_weight": 0, "eta": 0.25}
    return xgb.train(params, xgb.DMatrix(ROWS, LATE), 3)


def resumed(path):
    booster, rows = xgb.Booster(model_file=path), xgb.DMatrix(ROWS, LATE)
    return [booster.predict(rows), xgb.train({}, rows, 1, xgb_model=booster).predict(rows)]


class Pipeline(nn.Module):
    def __init__(self):
        super().__init__()
        self.cities = tw.lookup.Vocabulary(["oslo", "lima"], buckets=2)
        self.rates = tw.lookup.Table(["oslo"], [2.0], 1.0)
        self.embed, self.head = nn.Embedding(4, 3), nn.Linear(3, 1)
        self.trees = trees(xgb.Loss(focal, tw.sigmoid))

    def forward(self, city, area, steps: int = 2):
        value = self.trees([city, area]) * self.rates.lookup(city)
        for _ in range(steps):
            value = value + self.head(self.embed(self.cities.lookup(city)).tanh()).squeeze(1)
        return value if value.sum() > 0 else -value


def served(path):
    return [tw.jit.load(path)(tw.tensor(["oslo", "rome"]), tw.tensor([3.0, 30.0])).detach()]


def checkpoint():
    net = nn.Linear(2, 2)
    optimiser = tw.optim.Adam(net.parameters())
    net(tw.ones(2)).sum().backward()
    optimiser.step()
    words, costs = tw.lookup.Vocabulary(["a", "é"]), tw.TensorMap({"a": [1.5]})
    return net.state_dict(), optimiser.state_dict(), words, costs, {"half": tw.ones(2).half()}


def contents(stored):
    weights, state, words, costs, rest = stored
    moments = state["state"][0]["exp_avg"]
    return [*weights.values(), moments, words.lookup(tw.tensor(["é"])), costs["a"], rest["half"]]


def matrix(path):
    rows = xgb.DMatrix(path)
    return [rows.get_label(), rows.get_weight(), trees("binary:logistic").predict(rows)]


def pickles():
    return xgb.XGBClassifier(n_estimators=2).fit(ROWS, LATE), nn.Linear(2, 1), checkpoint()


def unpickled(path):
    classifier, layer, stored = pickle.loads(path.read_bytes())
    return [classifier.predict_proba(ROWS), layer(tw.ones(2)).detach(), *contents(stored)]


# How each is written, and the numbers that show what it holds.
KINDS = {
    "model-1.ubj": (lambda path: trees("binary:logistic").save_model(path), resumed),
    "formula-loss-1.json": (lambda path: trees(xgb.Loss(focal)).save_model(path), resumed),
    "program-loss-1.json": (lambda path: trees(xgb.Loss(with_a_penalty)).save_model(path), resumed),
    "matrix-1.bin": (
        lambda path: xgb.DMatrix(ROWS, LATE, weight=LATE + 1).save_binary(path),
        matrix,
    ),
    "weights-1.tw": (
        lambda path: tw.save(checkpoint(), path),
        lambda path: contents(tw.load(path)),
    ),
    "program-1.tw": (lambda path: tw.jit.save(tw.jit.script(Pipeline()), path), served),
    "pickles-1.pkl": (lambda path: path.write_bytes(pickle.dumps(pickles())), unpickled),
}


def held(name):
    return np.concatenate([np.ravel(part) for part in KINDS[name][1](STORED / name)], dtype=float)


@pytest.mark.parametrize("name", KINDS)
def test_a_stored_file_holds_what_it_did(name):
    expected = json.loads((STORED / f"{name}.held").read_text())
    np.testing.assert_allclose(held(name), expected, rtol=1e-5, atol=1e-7)


if __name__ == "__main__":
    for name, (write, _) in KINDS.items():
        if not (STORED / name).exists():
            write(STORED / name)
            (STORED / f"{name}.held").write_text(json.dumps(held(name).round(9).tolist()) + "\n")
