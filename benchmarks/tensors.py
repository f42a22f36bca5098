"""Overhead, matrix products and training steps against PyTorch and JAX: `python tensors.py`."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from timing import in_turns, installed, report

Work = Callable[[], object]
LIBRARIES = installed("torch", "tensorwood")
RNG = np.random.default_rng(0)


def normal(*shape: int) -> np.ndarray:
    return RNG.standard_normal(shape, dtype="float32")


def tiny_add(t: ModuleType) -> Work:
    a, b = t.tensor(normal(16)), t.tensor(normal(16))
    return lambda: a + b


def chain_backward(t: ModuleType) -> Work:
    x = t.tensor(normal(16), requires_grad=True)

    def work() -> None:
        y = x
        for _ in range(100):
            y = (y * 1.01).tanh()
        y.sum().backward()

    return work


def matmul(t: ModuleType) -> Work:
    a, b = t.asarray(normal(1024, 1024)), t.asarray(normal(1024, 1024))
    return lambda: a @ b


def mlp_step(t: ModuleType, batch: int, width: int) -> Work:
    """One Adam step of a 32 -> width -> width -> 1 network."""
    nn = t.nn
    net = nn.Sequential(
        nn.Linear(32, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1)
    )
    optimiser = t.optim.Adam(net.parameters(), fused=True)
    x, y = t.tensor(normal(batch, 32)), t.tensor(normal(batch, 1))

    def step() -> None:
        optimiser.zero_grad()
        nn.functional.mse_loss(net(x), y).backward()
        optimiser.step()

    return step


def jax_mlp_step(jax: ModuleType, batch: int, width: int) -> Work:
    """The same step, compiled whole."""
    jnp, each = jax.numpy, jax.tree.map
    sizes = [(32, width), (width, width), (width, 1)]
    weights = [(jnp.array(normal(i, o) / i**0.5), jnp.zeros(o)) for i, o in sizes]
    x, y = jnp.array(normal(batch, 32)), jnp.array(normal(batch, 1))

    def loss(weights: Any, x: Any, y: Any) -> Any:
        for w, b in weights[:-1]:
            x = jax.nn.relu(x @ w + b)
        return ((x @ weights[-1][0] + weights[-1][1] - y) ** 2).mean()

    def step(state: Any, x: Any, y: Any) -> Any:
        weights, m, v, n = state
        g = jax.grad(loss)(weights, x, y)
        m = each(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = each(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        rate = 1e-3 * jnp.sqrt(1 - 0.999**n) / (1 - 0.9**n)
        return each(lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-8), weights, m, v), m, v, n + 1

    run = jax.jit(step, donate_argnums=0)
    held = [(weights, each(jnp.zeros_like, weights), each(jnp.zeros_like, weights), jnp.ones(()))]

    def work() -> None:
        held[0] = jax.block_until_ready(run(held[0], x, y))

    return work


def race(title: str, make: Callable[..., Work], *args: Any, **more: Work) -> float | None:
    works = {name: make(t, *args) for name, t in LIBRARIES.items()} | more
    return report(title, in_turns(works, 1.5))


def race_step(batch: int, width: int) -> float | None:
    peers = {name: jax_mlp_step(jax, batch, width) for name, jax in installed("jax").items()}
    return race(f"Adam step, batch {batch}, width {width}", mlp_step, batch, width, **peers)


if __name__ == "__main__":
    race("add of 16 numbers", tiny_add)
    race("200 small ops and backward", chain_backward)
    race("matmul 1024", matmul, numpy=matmul(np))
    race_step(64, 64)
    race_step(1024, 512)
