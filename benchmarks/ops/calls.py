"""The cost of a call from Python, on tensors too small for their arithmetic to count."""

import numpy as np

EXPRESSIONS = [
    "a + b",
    "1.01 * a",
    "a.tanh()",
    "(tracked * 1.01).tanh()",
    "a.add_(b, alpha=0.0)",
    "m.view(2, 8)",
    "m.T",
    "m[0]",
    "m[:, 1:3]",
    "m.sum(dim=0)",
    "m.max(0)",
    "t.cat([a, b])",
    "m.shape[0]",
    "m.shape[:-1]",
    "m.to(t.float32)",
    "one.item()",
    "t.zeros(3, dtype=t.float32, device=a.device)",
    "t.tensor(1.5)",
    "t.tensor(rows)",
    "t.tensor(array)",
    "t.from_numpy(array)",
    "a.numpy()",
    "a.tolist()",
]


def work(t, expression):
    names = {
        "t": t,
        "a": t.ones(16),
        "b": t.ones(16),
        "m": t.ones(4, 4),
        "one": t.ones(()),
        "tracked": t.ones(16, requires_grad=True),
        "array": np.ones(16, "float32"),
        "rows": [[0.5] * 100] * 10,
    }
    return eval(f"lambda: {expression}", names)


CASES = {text: lambda t, text=text: work(t, text) for text in EXPRESSIONS}
