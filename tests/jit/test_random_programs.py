"""Seeded random programs give the same values and gradients, however they are run."""

import contextlib
import itertools
import os
import random

import numpy as np
import pytest
from sources import imported

import tensorwood as tw

SEEDS = range(int(os.environ.get("RANDOM_PROGRAMS", 60)))
MATRICES = ["a", "b", "c", "d"]

FORMULAS = [
    "({} + {})",
    "({} - {})",
    "({} * {}).tanh()",
    "({} / ({}.abs() + 1.5))",
    "tw.maximum({}, {} * 0.9)",
    "tw.where({} > 0.1, {}, {})",
    "(({} < 0.2) * {})",
    "({} * row.exp())",
    "({} + column.sigmoid() * row)",
    "({} * scale)",
    "({} + n)",
    "({}.sigmoid() ** scale)",
    "({} * counts)",
    "{}.sin()",
    "{}.relu()",
    "tw.nn.functional.gelu({})",
    "{}.clamp(-0.7, 0.8)",
    "({} - ({} * {}).mean(1, keepdim=True))",
    "({} * {}.tanh().sum())",
    "({} @ {}.t() @ {}).tanh()",
    "({} + tw.rand(3, 4))",
]
VIEWS = ["{}", "{}[:, :]", "{}.t().t()", "{}.reshape(3, 4)", "{}.contiguous()"]
WRITES = [
    "{target}.add_({value})",
    "{target}.mul_(0.5)",
    "{target} -= {value}",
    "{target}[n % 3] = {value}[1]",
    "{target}[:, 1:3] = 0.25",
    "{target}.t()[2].neg_()",
    "tw.nn.functional.relu({target}, inplace=True)",
    "kept[n % len(kept)].mul_(0.75)",
]
CONDITIONS = ["n % 2 == 0", "scale > 1.2", "bool({}.sum() > 0)", "len(kept) > 2", "1 < 2"]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.writes = seed % 3 != 0
        self.written = []

    def filled(self, templates, depth):
        template = self.random.choice(templates)
        return template.format(*(self.formula(depth) for _ in range(template.count("{}"))))

    def formula(self, depth):
        if depth == 0 or self.random.random() < 0.25:
            return self.random.choice(MATRICES)
        # Repeats give the passes something to share, rightly or wrongly.
        if not self.written or self.random.random() < 0.8:
            self.written.append(self.filled(FORMULAS, depth - 1))
            return self.written[-1]
        return self.random.choice(self.written[-6:])

    def statement(self, depth):
        target, kind = self.random.choice(MATRICES), self.random.random()
        if kind < 0.12 and depth:
            test = self.filled(CONDITIONS, 0)
            return [f"if {test}:", *self.suite(depth - 1), "else:", *self.suite(depth - 1)]
        if kind < 0.24 and depth:
            leave = self.random.choice(["break", "continue", "pass"])
            start = [f"for i{depth} in range({self.random.choice(['0', '2', 'n % 4'])}):"]
            middle = [f"    if {self.filled(CONDITIONS, 0)}:", f"        {leave}"]
            return start + self.suite(depth - 1) + middle + self.suite(0)
        if kind < 0.32:
            return [self.random.choice(["n = n * 3 % 7 + 1", "scale = 2.0 if n > 3 else 1.1"])]
        if kind < 0.42:
            return [f"{target} = {self.filled(VIEWS, 0)}"]
        if kind < 0.48:
            return [self.random.choice([f"kept.append({target})", f"{target} = kept[-1]"])]
        if kind < 0.68 and self.writes:
            return [self.random.choice(WRITES).format(target=target, value=self.formula(1))]
        return [f"{target} = {self.formula(3)}"]

    def suite(self, depth, most=3):
        statements = [self.statement(depth) for _ in range(self.random.randint(most // 2, most))]
        return ["    " + line for lines in statements for line in lines]

    def program(self):
        lines = [
            "def program(a, b, row, column, counts, n: int, scale: float):",
            "    c, d = a * b, a + 1",
            "    kept = [c]",
            *self.suite(2, 10),
            "    return a, b, c, d, kept[-1]",
        ]
        return "\n".join(lines) + "\n"


def outcome(run, seed, tracks):
    """The results and the inputs afterwards, and then the gradients unless eager code has none."""
    generator = np.random.default_rng(seed)
    shapes = [(3, 4), (3, 4), (4,), (3, 1)]
    leaves = [tw.tensor(generator.normal(size=shape), requires_grad=tracks) for shape in shapes]
    a, b = leaves[0].clone(), leaves[1].clone()
    # Sometimes two arguments share memory.
    inputs = [a, a[:] if seed % 5 == 0 else b, *leaves[2:], tw.arange(4)]
    tw.manual_seed(seed)
    results = [*run(*inputs, seed % 6, 1.5), *inputs]
    values = [result.detach().numpy().copy() for result in results]
    aliases = [[x.data_ptr() == y.data_ptr() for x in results] for y in results]
    if not tracks:
        return values, aliases, None
    try:
        loss = sum((result * (at + 1)).sin().sum() for at, result in enumerate(results + leaves))
        first = tw.autograd.grad(loss, leaves, create_graph=True)
        second = tw.autograd.grad(sum((slope * slope).sum() for slope in first), leaves)
    except RuntimeError as error:
        assert "in-place" in str(error) or "inplace" in str(error) or "in place" in str(error)
        return values, aliases, None
    return values, aliases, [slope.detach().numpy() for slope in (*first, *second)]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program_runs_as_it_does_eagerly(seed, tmp_path):
    eager = imported(tmp_path, f"program_{seed}", Writer(seed).program()).program
    scripted = tw.jit.script(eager)
    tw.jit.save(scripted, tmp_path / "program.tw")

    def unfused(*arguments):
        with tw.knobs.patch("jit_fusion", False):
            return scripted(*arguments)

    for tracks in (False, True):
        values, aliases, slopes = outcome(eager, seed, tracks)
        for run in (unfused, scripted, tw.jit.load(tmp_path / "program.tw")):
            our_values, our_aliases, our_slopes = outcome(run, seed, tracks)
            np.testing.assert_equal(our_values, values)
            assert our_aliases == aliases
            if slopes is not None:
                assert our_slopes is not None
                for ours, theirs in zip(our_slopes, slopes, strict=True):
                    np.testing.assert_allclose(ours, theirs, atol=1e-9 * abs(theirs).max())


def gate(x, y):
    return (x * y).sigmoid() + 1


def test_the_knob_turns_fusion_off():
    scripted, x = tw.jit.script(gate), tw.ones(3)
    for is_on in (True, False, True):
        with tw.knobs.patch("jit_fusion", is_on):
            scripted(x, x)
        groups = tw.jit.last_executed_optimized_graph().findAllNodes("prim::FusionGroup")
        assert len(groups) == is_on


@pytest.mark.parametrize("is_packed", [False, True])
def test_an_input_that_eager_backward_does_not_need_may_change_after_the_call(is_packed):
    def slopes(run):
        leaf = tw.linspace(-1, 1, 12).requires_grad_()
        x, shift = (leaf * 2)[3:9], tw.ones(6)
        with hooks if is_packed else contextlib.nullcontext():
            first = run(x, shift)
            shift += 1
            second = run(x, shift)
        x *= 3
        shift.zero_()
        (slope,) = tw.autograd.grad((first * second + x).sum(), leaf, create_graph=True)
        return slope, tw.autograd.grad(slope.sum(), leaf)

    def wave(x, shift):
        return (x + shift).sin() * 2

    hooks = tw.autograd.graph.saved_tensors_hooks(lambda it: it, lambda it: it)
    tw.testing.assert_close(slopes(tw.jit.script(wave)), slopes(wave))


def dense_layers(generator):
    widths = [generator.choice([1, 3, 16, 20, 70]) for _ in range(generator.randint(2, 5))]
    nn, parts = tw.nn, []
    extras = [nn.ReLU(inplace=True), nn.GELU(), nn.LeakyReLU(0.3), nn.Hardtanh(), nn.Dropout(0.3)]
    for inputs, outputs in itertools.pairwise(widths):
        parts.append(nn.Linear(inputs, outputs, bias=generator.random() < 0.7))
        parts += generator.sample(extras, generator.randint(0, 2))
    return nn.Sequential(*parts), widths[0]


@pytest.mark.parametrize("seed", range(20))
def test_dense_layers_on_a_few_rows_give_the_eager_bits(seed):
    model, width = dense_layers(random.Random(seed))
    scripted = tw.jit.script(model)
    for shape, is_training in itertools.product([(), (1,), (3,), (9,), (2, 2), (0,)], (0, 1)):
        x, results = tw.randn(*shape, width), []
        for run in (model.train(bool(is_training)), scripted):
            tw.manual_seed(seed)
            with tw.no_grad():
                results.append(run(x))
        tw.testing.assert_close(*results, rtol=0, atol=0)
    assert scripted(tw.ones(width)).requires_grad
    with tw.no_grad(), pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        scripted(tw.ones(1, width + 1))


def test_a_damaged_file_is_refused(tmp_path):
    path = tmp_path / "layer.tw"
    tw.jit.save(tw.jit.script(tw.nn.Linear(3, 2)), path)
    whole = path.read_bytes()
    flipped = whole[:-1] + bytes([whole[-1] ^ 1])
    for damaged in (whole[:-4], flipped, whole.replace(b"linear", b"matmul"), b""):
        path.write_bytes(damaged)
        with pytest.raises((RuntimeError, ValueError), match="damaged"):
            tw.jit.load(path)
