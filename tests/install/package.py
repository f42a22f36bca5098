"""Checks a fresh installation, in an environment that has nothing else."""

import sys
from importlib import metadata, resources

installed = {each.name for each in metadata.distributions()} - {"pip", "setuptools"}
assert installed == {"numpy", "tensorwood"}, installed

import numpy as np  # noqa: E402

import tensorwood as tw  # noqa: E402

# What is slow to import waits until it is used.
assert not {"tensorwood.jit", "tensorwood.nn", "tensorwood.boost.sklearn"} & sys.modules.keys()
assert resources.files(tw).joinpath("py.typed").is_file()

x = np.random.default_rng(0).normal(size=(500, 4))
y = x[:, 0] - 2 * x[:, 1]
loss = tw.boost.Loss(lambda margin, label: (margin - label) ** 2)
tw.boost.train({"objective": loss}, tw.boost.DMatrix(x, y), 50).save_model("model.json")
predictions = tw.boost.Booster(model_file="model.json").inplace_predict(x)
assert np.mean((predictions - y) ** 2) < 0.01 * y.var()
