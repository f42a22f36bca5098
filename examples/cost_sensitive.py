"""A classifier whose mistakes cost different amounts: `python cost_sensitive.py [PLOT.png]`.

The data are the Wisconsin breast cancer biopsies. The costs are made up: a false alarm costs 1, and
a missed tumour from 5 to 20, the more the larger its cells are.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import StratifiedKFold

import tensorwood as tw
import tensorwood.boost as xgb


def costly_mistakes(margin, label, cost):
    p = margin.sigmoid()
    return -(cost * label * p.log() + (1 - label) * (1 - p).log())


def main(plot="cost_sensitive.png"):
    x, is_benign = load_breast_cancer(return_X_y=True, as_frame=True)
    malignant = 1 - is_benign.to_numpy()
    cost = np.interp(x["mean radius"], [10, 25], [5, 20])

    settings = {"n_estimators": 60, "max_depth": 2, "learning_rate": 0.1}
    loss = xgb.Loss(costly_mistakes, output=tw.sigmoid)
    models = {
        "logistic": (xgb.XGBClassifier(**settings), malignant),
        # A loss's further arguments are further columns of y.
        "cost-sensitive": (xgb.XGBClassifier(objective=loss, **settings), np.c_[malignant, cost]),
    }
    totals, (_, axes) = {}, plt.subplots(figsize=(6, 3), layout="constrained")
    for name, (model, y) in models.items():
        flagged = np.zeros(len(x), bool)
        for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(x, malignant):
            flagged[test] = model.fit(x.iloc[train], y[train]).predict(x.iloc[test])
        missed, alarms = ~flagged & (malignant == 1), flagged & (malignant == 0)
        totals[name] = cost[missed].sum() + alarms.sum()
        print(
            f"{name}: {missed.sum()} missed, {alarms.sum()} false alarms, cost {totals[name]:.0f}"
        )
        axes.barh(name, cost[missed].sum(), color="C3")
        axes.barh(name, alarms.sum(), left=cost[missed].sum(), color="C0")
    axes.legend(["missed tumours", "false alarms"])
    axes.set(xlabel="cost of the mistakes on held-out rows")
    plt.savefig(plot)
    return totals


if __name__ == "__main__":
    main(*sys.argv[1:])
