"""A script for XGBoost and PyTorch, to be run where neither is installed."""

import numpy as np
import torch
import xgboost

x = np.random.default_rng(0).normal(size=(200, 3)).astype("float32")
y = x[:, :1] > 0
booster = xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(x, y), 10)
assert ((booster.inplace_predict(x) > 0.5) == y[:, 0]).all()

net = torch.nn.Linear(3, 1)
optimiser = torch.optim.Adam(net.parameters(), lr=0.1)
for _ in range(100):
    optimiser.zero_grad()
    margins = net(torch.from_numpy(x))
    loss = torch.nn.functional.binary_cross_entropy_with_logits(margins, torch.tensor(y).float())
    loss.backward()
    optimiser.step()
assert loss.item() < 0.2
torch.jit.save(torch.jit.script(net), "net.tw")
assert torch.allclose(torch.jit.load("net.tw")(torch.tensor(x)), net(torch.tensor(x)))
