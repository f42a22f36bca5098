"""Seeded random programs of views and in-place writes, run by PyTorch and by tensorwood."""

import random

import numpy as np
import pytest
import torch

import tensorwood as tw

PROGRAMS = 400
STEPS = 9
SHAPES = [(4,), (2, 3), (3, 3), (4, 1, 2), (2, 3, 2)]


def scope(lib):
    def fresh(shape, seed, tracked=False):
        leaf = lib.tensor(np.random.default_rng(seed).normal(size=shape), requires_grad=tracked)
        leaves.extend([leaf] * tracked)
        return leaf

    leaves = []
    return {"lib": lib, "fresh": fresh, "leaves": leaves}


def basic_index(rng, shape):
    def part(size):
        start = rng.randrange(size)
        return rng.choice([":", f"{start}", f"{start}:", f":{start + 1}", "::2", f"None, {start}:"])

    return ", ".join(part(size) for size in shape[: rng.randint(1, 3)]) or "..."


def distinct(rng, size):
    return rng.sample(range(size), rng.randint(1, size))


def advanced_index(rng, shape):
    dim = rng.randrange(len(shape))
    rows = distinct(rng, shape[dim])
    mask = [row in rows for row in range(shape[dim])]
    return ":, " * dim + f"lib.tensor({rng.choice([rows, mask])})"


def derived(rng, name, shape):
    """An expression for a view of `name`, or now and then for a new tensor."""
    choices = [
        f"{name}[{basic_index(rng, shape)}]",
        f"{name}.view(-1)",
        f"{name}.reshape({shape[::-1]})",
        f"{name}.unsqueeze({rng.randint(0, len(shape))})",
        f"{name}.squeeze()",
        f"{name}.expand({(2, *shape)})",
        f"{name}.detach()",
        f"{name}.contiguous()",
        f"{name} * 2",
        f"{name} * {name}",
    ]
    if shape:
        dim, other = rng.randrange(len(shape)), rng.randrange(len(shape))
        choices += [
            f"{name}[{basic_index(rng, shape)}]",
            f"{name}[{advanced_index(rng, shape)}]",
            f"{name}.transpose({dim}, {other})",
            f"{name}.permute({rng.sample(range(len(shape)), len(shape))})",
            f"{name}.select({dim}, {rng.randrange(shape[dim])})",
            f"{name}.narrow({dim}, {shape[dim] // 2}, {(shape[dim] + 1) // 2})",
            f"{name}.chunk(2, {dim})[-1]",
            f"{name}.unbind({dim})[0]",
            f"{name}.diagonal(0, {dim}, {other})",
        ]
    return rng.choice(choices)


def write(rng, name, tensors):
    """A statement that changes `name` in place."""

    def source(shape):
        alike = [other for other, tensor in tensors.items() if tensor.shape == shape]
        made = f"fresh({tuple(shape)}, {rng.randrange(99)}, {rng.random() < 0.6})"
        return rng.choice(alike) if alike and rng.random() < 0.4 else made

    shape = tuple(tensors[name].shape)
    index = (advanced_index if shape and rng.random() < 0.4 else basic_index)(rng, shape)
    part = source(eval(f"{name}[{index}]", {"lib": torch, **tensors}).shape)
    choices = [
        f"{name}.mul_(1.5)",
        f"{name}.zero_()",
        f"{name}.{rng.choice(['add_', 'mul_', 'copy_'])}({source(shape)})",
        f"{name}[{index}] = 0.25",
        f"{name}[{index}] = {part}",
        f"{name}[{index}] {rng.choice('+*')}= {part}",
        f"with lib.no_grad(): {name}.add_(1)",
    ]
    if shape:
        rows = rng.choices(range(shape[0]), k=2)
        choices.append(f"{name}.index_add_(0, lib.tensor({rows}), {source((2, *shape[1:]))})")
    return rng.choice(choices)


def variables(names):
    return {name: value for name, value in names.items() if name.startswith("v")}


def run(lib, lines):
    names = scope(lib)
    for line in lines:
        exec(line, names)
    return names


def overlaps_itself(tensor):
    return any(
        size > 1 and not stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True)
    )


def share_memory(a, b):
    return a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()


def is_defined(line, target, tensors):
    """PyTorch lets some writes through whose result depends on its kernels' order."""
    sources = [tensor for name, tensor in tensors.items() if line.rstrip(")").endswith(name)]
    clashes = any(source is not target and share_memory(source, target) for source in sources)
    return not clashes and not overlaps_itself(target)


def program(seed):
    """Lines that PyTorch runs without an error."""
    rng = random.Random(seed)
    lines = [
        f"v{i} = fresh({rng.choice(SHAPES)}, {i}, {rng.random() < 0.7}){rng.choice(['', ' + 1'])}"
        for i in range(2)
    ]
    names = run(torch, lines)
    for _ in range(STEPS):
        tensors = variables(names)
        name = rng.choice(list(tensors)[-4:])
        try:
            if rng.random() < 0.55:
                line = f"v{len(tensors)} = {derived(rng, name, tuple(tensors[name].shape))}"
            elif not is_defined(line := write(rng, name, tensors), tensors[name], tensors):
                continue
            exec(line, names)
            lines.append(line)
        except RuntimeError:
            names = run(torch, lines)
    return lines


def outcome(lib, lines):
    """Every variable's value, whether each is tracked, and every leaf's gradient."""
    names = run(lib, lines)
    tensors, leaves = variables(names).values(), names["leaves"]
    tracked = [tensor.requires_grad for tensor in tensors]
    values = [tensor.detach().numpy().copy() for tensor in tensors]
    terms = [
        (tensor * names["fresh"](tuple(tensor.shape), seed)).sum()
        for seed, tensor in enumerate(tensors)
        if tensor.requires_grad
    ]
    grads = lib.autograd.grad(sum(terms), leaves, materialize_grads=True) if terms else []
    return tracked, values + [grad.numpy() for grad in grads]


def fault(lines):
    """How we differ from PyTorch on these lines, if it runs them and we differ."""
    try:
        tracked, expected = outcome(torch, lines)
    except (RuntimeError, NameError, IndexError):
        return None
    try:
        ours, actual = outcome(tw, lines)
        assert ours == tracked, f"requires_grad is {ours}, not {tracked}"
        for a, b in zip(actual, expected, strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-10, atol=1e-12, strict=True)
    except (AssertionError, RuntimeError) as error:
        return error
    return None


def shortest(lines):
    for i in range(len(lines)):
        if fault(rest := lines[:i] + lines[i + 1 :]):
            return shortest(rest)
    return lines


@pytest.mark.parametrize("first", range(0, PROGRAMS, 100))
def test_random_programs_give_pytorchs_values_and_gradients(first):
    for seed in range(first, first + 100):
        if fault(lines := program(seed)):
            lines = shortest(lines)
            pytest.fail("\n".join([f"seed {seed}:", *lines, str(fault(lines))]), pytrace=False)


def test_most_programs_reach_a_gradient():
    def reaches(lines):
        try:
            return any(outcome(torch, lines)[0])
        except RuntimeError:
            return False

    assert sum(reaches(program(seed)) for seed in range(50)) > 30


@pytest.mark.parametrize(
    "line",
    [
        "leaf.add_(1)",
        "leaf[0] = 1",
        "leaf[lib.tensor([0])] = 1",
        "leaf.t()[1:].mul_(2)",
        "leaf.view(-1).index_add_(0, lib.tensor([0]), plain[0, :1])",
        "inner.chunk(2)[0].add_(1)",
        "inner.unbind(1)[0][lib.tensor([0])] = 1",
        "plain[:1].expand(3, 3).add_(1)",
        "plain[1:].add_(plain[:-1])",
        "square = inner * inner; inner[0] = 1; square.sum().backward()",
        "square = inner * inner; inner.detach().t().zero_(); square.sum().backward()",
        "rows = lib.tensor([0, 1]); picked = leaf[rows]; rows[0] = 2; picked.sum().backward()",
    ],
)
@pytest.mark.parametrize("lib", [torch, tw], ids=["torch", "tensorwood"])
def test_writes_that_would_corrupt_a_result_raise(lib, line):
    names = run(lib, ["leaf = fresh((3, 3), 0, True); inner = leaf + 1; plain = fresh((3, 3), 1)"])
    with pytest.raises(RuntimeError):
        exec(line, names)
