"""Prediction intervals from a Gaussian likelihood: `python intervals.py [PLOT.png]`.

The data are 442 diabetes patients, and the label is how far the disease had gone a year later. Each
row has two margins: a mean, and the logarithm of a standard deviation.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.model_selection import KFold

import tensorwood.boost as xgb

Z_90 = 1.645


def gaussian(margin, label):
    mean, log_scale = margin.unbind(1)
    return log_scale + ((label - mean) / log_scale.exp()) ** 2 / 2


def interval(margin):
    mean, reach = margin[:, 0], Z_90 * margin[:, 1].exp()
    return mean - reach, mean, mean + reach


def main(plot="intervals.png"):
    x, y = load_diabetes(return_X_y=True)
    loss = xgb.Loss(gaussian, output=interval, margins=2)
    # A model that fits its training rows closely sees too little noise, so this one is small.
    model = xgb.XGBRegressor(
        objective=loss, n_estimators=50, max_depth=1, learning_rate=0.1, min_child_weight=20
    )
    held_out = np.empty((len(y), 3))
    for train, test in KFold(5, shuffle=True, random_state=0).split(x):
        held_out[test] = model.fit(x[train], y[train]).predict(x[test])
    low, mean, high = held_out.T
    covered = np.mean((low <= y) & (y <= high))
    print(f"90% intervals hold {covered:.0%} of held-out labels")
    print(f"they are from {np.min(high - low):.0f} to {np.max(high - low):.0f} wide")

    order, (_, axes) = np.argsort(mean), plt.subplots(figsize=(7, 4), layout="constrained")
    axes.fill_between(range(len(y)), low[order], high[order], alpha=0.3, label="90% interval")
    axes.plot(mean[order], label="mean")
    axes.plot(y[order], "k.", markersize=3, label="observed")
    axes.set(xlabel="held-out patients, by predicted mean", ylabel="progression after a year")
    axes.legend()
    plt.savefig(plot)
    return covered, high - low


if __name__ == "__main__":
    main(*sys.argv[1:])
