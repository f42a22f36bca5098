"""Random nests of branches, loops and jumps do what Python does."""

import random

import pytest

import tensorwood as tw
from tensorwood import jit

START = """
def f(a: int, b: int, maybe: Optional[int], x):
    c, seen, pair = 1, [0], (a, 2)
"""
SIMPLE = [
    "{v} = ({v} + {w} * {n}) % 17",
    "{v} = {n}",
    "{v}, {w} = {w}, {v}",
    "seen.append({v})",
    "seen = seen[:3] + [{v}]",
    "{v} = len(seen) + seen[-1]",
    "pair = (pair[1], {v})",
    "maybe = None",
    "maybe = {v}",
    "{v} = {n} if maybe is None else maybe",
    "{v} = sum([i for i in range({w} % 4) if i != {n}])",
    "x = x * 0.5 + {v}",
    "x[{n} % 2] += 1",
]
TESTS = [
    "{v} > {w}",
    "{v} % 2",
    "{n} > 2",
    "maybe is None",
    "maybe is not None and maybe > {v}",
    "not ({v} < {n} or {w} == 3)",
    "x.sum() > {v}",
]
LOOPS = ["for _ in range({v} % 4):", "for {v} in (1, {w}):", "for {v} in range(2):"]
RETURN = "return a, b, c, seen, pair, maybe, x"


def block(rng, depth, in_loop):
    def fill(options):
        return rng.choice(options).format(
            v=rng.choice("abc"), w=rng.choice("abc"), n=rng.randrange(5)
        )

    def nested(head, in_loop):
        return [head, *("    " + line for line in block(rng, depth - 1, in_loop))]

    lines = []
    for _ in range(rng.randint(1, 3)):
        choice = rng.randrange(10) if depth else 0
        if choice < 4:
            lines.append(fill(SIMPLE))
        elif choice < 7:
            lines += nested(f"if {fill(TESTS)}:", in_loop)
            lines += nested("else:", in_loop) if rng.random() < 0.5 else []
        elif choice < 9:
            lines += nested(fill(LOOPS), True)
        else:
            lines += nested("with torch.no_grad():", in_loop)
    jumps = [RETURN, "raise ValueError(c)", *["break", "continue"] * 2 * in_loop]
    return lines + [rng.choice(jumps)] * (depth < 3 and rng.random() < 0.3)


def outcome(function, *args):
    try:
        *numbers, x = function(*args, tw.ones(2))
        return numbers, x.tolist()
    except ValueError as error:
        return str(error).split()[0]


@pytest.mark.parametrize("seed", range(8))
def test_random_programs(seed):
    rng = random.Random(seed)
    for _ in range(25):
        source = START + "".join(f"    {line}\n" for line in [*block(rng, 3, False), RETURN])
        scripted = jit.CompilationUnit(source).f
        for _ in range(8):
            args = rng.randrange(6), rng.randrange(6), rng.choice([None, 1, 4])
            assert outcome(scripted, *args) == outcome(scripted.__wrapped__, *args), (source, args)
