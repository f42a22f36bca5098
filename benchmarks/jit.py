"""Scripted code against torch.compile, onnxruntime and eager PyTorch: `python jit.py [WORD...]`."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from timing import in_turns, installed, readable, report, seconds

import tensorwood as tw
from tensorwood import jit

Work = Callable[[], object]
LIBRARIES = installed("torch", "tensorwood")
RNG = np.random.default_rng(0)


def normal(*shape: int) -> np.ndarray:
    return RNG.standard_normal(shape, dtype="float32")


def lstm_gates(i, f, g, o, c):
    return o.sigmoid() * (f.sigmoid() * c + i.sigmoid() * g.tanh()).tanh()


def bias_gelu(x, bias):
    y = x + bias
    return 0.5 * y * (1 + (0.79788456 * (y + 0.044715 * y * y * y)).tanh())


def scale_shift(x, skip, scale, shift):
    return (x * scale + shift + skip).relu()


def focal_loss(margin, label):
    p = margin.sigmoid()
    hit = label.sigmoid() * p + (1 - label.sigmoid()) * (1 - p)
    return (-((1 - hit) ** 2) * hit.log()).mean()


def adam_step(weight, grad, mean, square):
    mean, square = 0.9 * mean + 0.1 * grad, 0.999 * square.abs() + 0.001 * grad * grad
    return weight - 0.01 * mean / (square.sqrt() + 1e-8)


def gaussian_loss(mean, log_scale, label):
    return (0.5 * ((label - mean) * (-log_scale).exp()) ** 2 + log_scale).sum(1)


def periodic_gate(x, gate, frequency):
    return (x * frequency).sin() * gate * gate.sigmoid()


# Each chain, with how many of its arguments are matrices and how many are rows.
CHAINS = [(lstm_gates, 5, 0), (bias_gelu, 1, 1), (scale_shift, 2, 2), (focal_loss, 2, 0)]
CHAINS += [(adam_step, 4, 0), (gaussian_loss, 3, 0), (periodic_gate, 2, 1)]


def fused(t: ModuleType, chain: Callable[..., Any], inputs: list[Any], has_backward: bool) -> Work:
    run = t.compile(chain, dynamic=False) if t.__name__ == "torch" else jit.script(chain)
    tensors = [t.tensor(values, requires_grad=has_backward) for values in inputs]
    if not has_backward:
        return lambda: run(*tensors)
    seed = t.rand_like(run(*tensors))
    return lambda: t.autograd.grad(run(*tensors), tensors, seed)


def oscillator(position, velocity, steps: int):
    energy = 0.0
    for step in range(steps):
        rate = 0.01 / (1 + step % 7)
        velocity = velocity * 0.99 - position.sin() * rate
        position = position + velocity * rate
        if step % 10 == 0:
            energy += float((velocity * velocity).sum())
    return position, energy


def loop(t: ModuleType) -> Work:
    run = oscillator if t.__name__ == "torch" else jit.script(oscillator)
    position, velocity = t.tensor(normal(16)), t.tensor(normal(16))
    return lambda: run(position, velocity, 1000)


def mlp(widths: list[int]) -> tw.nn.Module:
    layers = [tw.nn.Linear(*widths[at : at + 2]) for at in range(len(widths) - 1)]
    return tw.nn.Sequential(*[part for layer in layers for part in (layer, tw.nn.ReLU())][:-1])


def onnx_session(network: Any, row: np.ndarray) -> Any:
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    nodes, weights = [], []
    for at, layer in enumerate(network):
        own = dict(layer.named_parameters(prefix=str(at)))
        weights += [numpy_helper.from_array(w.detach().numpy(), name) for name, w in own.items()]
        kind, options = ("Gemm", {"transB": 1}) if own else ("Relu", {})
        nodes.append(helper.make_node(kind, [f"x{at}", *own], [f"x{at + 1}"], **options))
    first = helper.make_tensor_value_info("x0", TensorProto.FLOAT, row.shape)
    last = helper.make_tensor_value_info(f"x{len(nodes)}", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "mlp", [first], [last], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    options = onnxruntime.SessionOptions()
    # One thread is its fastest setting for one row.
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def bare_reading(chain: Callable[..., Any], inputs: list[Any], has_backward: bool) -> Work:
    """A sum of as many numbers as a chain moves, as a yardstick for the cost of memory."""
    read, written = sum(each.size for each in inputs), chain(*map(tw.tensor, inputs)).numel()
    # Backward reads the inputs again and the result's gradient, and writes the inputs'.
    return tw.ones(3 * read + 2 * written if has_backward else read + written).sum


def race_chains() -> None:
    for chain, matrices, vectors in CHAINS:
        for rows, has_backward in [(16, False), (16, True), (16384, False), (16384, True)]:
            inputs = [normal(rows, 256) for _ in range(matrices)]
            inputs += [normal(256) for _ in range(vectors)]
            works = {name: fused(t, chain, inputs, has_backward) for name, t in LIBRARIES.items()}
            title = f"{chain.__name__}, {rows} x 256" + ", with backward" * has_backward
            if rows > 16:
                works["bound"] = bare_reading(chain, inputs, has_backward)
            times = in_turns(works)
            bound = times.pop("bound", None)
            report(title + (f" (reading alone {readable(bound)})" if bound else ""), times)


def race_rows() -> None:
    for widths in ([20, 64, 64, 1], [50, 128, 128, 1], [100, 256, 256, 10]):
        network, row = mlp(widths).eval().requires_grad_(False), normal(1, widths[0])
        works: dict[str, Work] = {"tensorwood": partial(jit.script(network), tw.tensor(row))}
        if installed("onnxruntime", "onnx").keys() == {"onnxruntime", "onnx"}:
            works["onnxruntime"] = theirs = partial(
                onnx_session(network, row).run, None, {"x0": row}
            )
            np.testing.assert_allclose(theirs()[0], network(tw.tensor(row)).numpy(), atol=1e-5)
        report(f"one row through an MLP of {widths}", in_turns(works))


def race_loop() -> None:
    report("a loop of 1000 small steps", {name: seconds(loop(t)) for name, t in LIBRARIES.items()})


FIRST_CALL = """
import sys, time, tensorwood as tw
from networks import networks

name, way = sys.argv[1:]
model, inputs = next((model, batch(20)) for each, model, batch in networks() if each == name)
start = time.perf_counter()
(tw.jit.script(model) if way == "script" else tw.jit.trace(model, inputs))(*inputs)
print(time.perf_counter() - start)
"""


IMPORT = """
import time, tensorwood.nn

start = time.perf_counter()
import tensorwood.jit
print(time.perf_counter() - start)
"""


def in_new_processes(code: str, *args: str) -> str:
    """The median of the times that three runs print."""
    command, folder = [sys.executable, "-c", code, *args], Path(__file__).parents[1] / "tests/jit"
    times = sorted(float(subprocess.check_output(command, cwd=folder)) for _ in range(3))
    return readable(times[1])


def time_first_calls() -> None:
    print("importing tensorwood.jit:", in_new_processes(IMPORT))
    for name in ("mlp", "resnet", "ft-transformer", "tabm", "tabnet"):
        for way in ("script", "trace"):
            print(f"{way} and first call of {name}:", in_new_processes(FIRST_CALL, name, way))


if __name__ == "__main__":
    parts = {"first": time_first_calls, "loop": race_loop, "rows": race_rows, "chains": race_chains}
    for word in sys.argv[1:] or parts:
        parts[word]()
