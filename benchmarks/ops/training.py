"""Random numbers, dropout, optimisers' steps and data loading."""

from functools import partial

import numpy as np

N = 1 << 22


def dropout(t, prepare=lambda x: x):
    x = t.randn(256, 32, 512, requires_grad=True)
    return lambda: t.nn.functional.dropout(prepare(x), 0.1)


def dropout_and_backward(t):
    x, grad = t.randn(256, 32, 512, requires_grad=True), t.randn(256, 32, 512)
    return lambda: t.autograd.grad(t.nn.functional.dropout(x, 0.1), x, grad)


def parameters(t, dtype=None):
    shapes = [(512, 512), (512,), (32, 512)] * 4
    params = [t.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]
    for param in params:
        param.grad = t.randn_like(param)
    return params


def step(name, dtype="float32", **options):
    return lambda t: getattr(t.optim, name)(parameters(t, getattr(t, dtype)), **options).step


def loader(t, dataset):
    batches = t.utils.data.DataLoader(dataset, 1024, shuffle=True)
    return lambda: list(batches)


class Rows:
    x, y = np.zeros((8192, 20), "float32"), np.zeros(8192, "int64")

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        return self.x[index], self.y[index]


CASES = {
    "rand": lambda t: lambda: t.rand(N),
    "randn": lambda t: lambda: t.randn(N),
    "randn, float64": lambda t: lambda: t.randn(N // 4, dtype=t.float64),
    "uniform_, transposed": lambda t: t.empty(2048, 2048).t().uniform_,
    "trunc_normal_": lambda t: partial(t.nn.init.trunc_normal_, t.empty(N // 4)),
    "randint": lambda t: lambda: t.randint(1000, (N,)),
    "randperm": lambda t: lambda: t.randperm(N // 4),
    "bernoulli": lambda t: t.rand(N).bernoulli,
    "multinomial, with replacement": lambda t: partial(t.rand(100_000).multinomial, 100_000, True),
    "multinomial, one of each row": lambda t: partial(t.rand(256, 4096).multinomial, 1),
    "dropout": dropout,
    "dropout, transposed": lambda t: dropout(t, lambda x: x.transpose(0, 1)),
    "dropout and backward": dropout_and_backward,
    "SGD step": step("SGD", momentum=0.9, fused=True),
    "AdamW step": step("AdamW", fused=True),
    "AdamW step, float64": step("AdamW", "float64", fused=True),
    "Adagrad step": step("Adagrad", fused=True),
    "Adadelta step": step("Adadelta"),
    "RMSprop step": step("RMSprop", momentum=0.9),
    "clip_grad_norm_": lambda t: partial(t.nn.utils.clip_grad_norm_, parameters(t), 1.0),
    "loader of tensors": lambda t: loader(
        t, t.utils.data.TensorDataset(t.randn(8192, 20), t.randn(8192))
    ),
    "loader of NumPy rows": lambda t: loader(t, Rows()),
}
