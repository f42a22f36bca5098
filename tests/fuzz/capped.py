"""Sizes that are claimed, absurd or just too large, each tried under a cap on memory.

`python capped.py GROUP` prints those that crash, hang or get another answer than they should.
"""

import gzip
import io
import json
import mmap
import os
import re
import resource
import sys
import tempfile
import textwrap
import warnings
from functools import partial, reduce
from pathlib import Path

# Each thread takes address space.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "TENSORWOOD_THREADS": "2"}

import numpy as np
import scipy.sparse
from containers import from_safetensors, from_ubjson, to_program, to_safetensors, to_ubjson

import tensorwood as tw
import tensorwood.boost as xgb

GIGABYTE = 10**9
CPU_SECONDS = 30
DONE, NO_ROOM = "^done$", "memory|no room"
EITHER = f"{DONE}|{NO_ROOM}"
X = np.random.default_rng(0).integers(4, size=(1000, 3)).astype("f4")
Y = np.arange(1000) % 2


def outcome(work, cap):
    """What `work` says in a child: `done`, the message of its error, or how it crashed."""
    said = mmap.mmap(-1, 1000)
    if (child := os.fork()) == 0:
        limits = {"AS": cap, "CPU": CPU_SECONDS, "CORE": 0}
        for name, most in limits.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (most, most))
        try:
            work()
            said.write(b"done")
        except tw.Error as error:
            said.write(str(error).encode()[:1000])
        except MemoryError:
            said.write(b"Python has no memory")
        except BaseException as error:
            print(repr(error), file=sys.stderr)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return said[:].rstrip(b"\0").decode(errors="replace") or f"crashed with status {status}"


def fit(params=None, x=X, y=Y, rounds=1, **info):
    return xgb.train({"max_depth": 2} | (params or {}), xgb.DMatrix(x, y, **info), rounds)


def model(params=None, info=None, **claims):
    """Loads a model in which each key of `claims` has another value."""
    text = fit(params, **info or {}).save_raw("json").decode()
    for key, value in claims.items():
        old = rf'"{key}":("[^"]*"|\[[^]]*]|\d+)'
        text, count = re.subn(old, f'"{key}":{json.dumps(value)}', text)
        assert count, key
    return xgb.Booster(model_file=text.encode())


def chain(depth):
    """A model whose tree has a leaf to the left of each split."""
    count = 2 * depth + 1
    lefts = [-1 if node % 2 or node == count - 1 else node + 1 for node in range(count)]
    ones = ["base_weights", "loss_changes", "split_conditions", "sum_hessian"]
    return model(
        num_nodes=str(count),
        left_children=lefts,
        right_children=[left + (left > 0) for left in lefts],
        **dict.fromkeys(ones, [1.0] * count),
        **dict.fromkeys(["default_left", "split_indices", "split_type", "parents"], [0] * count),
    )


def file(data):
    Path("file").write_bytes(data)
    return "file"


def matrix(x, **claims):
    xgb.DMatrix(x).save_binary("file")
    signature, body = Path("file").read_bytes().split(b"\n", 1)
    return xgb.DMatrix(file(signature + b"\n" + to_ubjson(from_ubjson(body) | claims)))


def weights(metadata=None, **claims):
    header = {"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]} | claims}
    if metadata:
        header["__metadata__"] = {"tensorwood.version": "1", "tensorwood.structure": metadata}
    return tw.load(io.BytesIO(to_safetensors(header, bytes(4))))


def program(text):
    tw.jit.save(tw.jit.trace(tw.relu, tw.ones(1)), saved := io.BytesIO())
    header, body = from_safetensors(saved.getvalue())
    header["__metadata__"]["tensorwood.program"] = text
    return tw.jit.load(io.BytesIO(to_program(header, body)))


def doubling(levels):
    """Methods that each call the one before twice."""
    text = 'method "m0" graph(%x : Tensor) -> Tensor: %y : Tensor = aten::neg(input=%x) return (%y)'
    for level in range(levels):
        call = f'prim::CallMethod[name="m{level}"]'
        text += f' method "m{level + 1}" graph(%x : Tensor) -> Tensor:'
        text += f" %y : Tensor = {call}(%x) %z : Tensor = {call}(%y) return (%z)"
    return text


def wide(columns):
    return scipy.sparse.csr_array(([1.0, 2.0], [0, columns - 1], [0, 1, 2]), (2, columns))


def files():
    def load(data):
        return xgb.Booster(model_file=data)

    for size in (2**31, 2**40):
        count = b"L" + size.to_bytes(8, "big")
        yield "limit|range", partial(model, num_feature=str(size))
        yield "limit|range", partial(model, num_class=str(size))
        yield "limit|range", partial(model, num_target=str(size))
        yield "num_trees", partial(model, num_trees=str(size))
        yield "nodes", partial(model, num_nodes=str(size))
        yield "weights", partial(model, size_leaf_vector=str(size))
        yield "num_parallel_tree", partial(model, num_parallel_tree=str(size))
        for opening in (b"[$d#", b"[#", b"{#", b"S"):
            yield "cut short", partial(load, b"{L" + bytes(8) + opening + count)
        yield "damaged", partial(matrix, X, rows=str(size))
        yield "damaged", partial(matrix, wide(3), columns=str(size))
        yield "damaged", partial(matrix, X[:, :0], rows=str(size * 4))
        yield "index", lambda size=size: xgb.DMatrix(file(b"1 %d:1\n" % size) + "?format=libsvm")
        yield "damaged", partial(weights, shape=[size])
        yield "damaged", partial(weights, shape=[size], data_offsets=[0, 4 * size])
        yield "neither", lambda size=size: tw.load(file(size.to_bytes(8, "little") + b"{}"))
        yield (
            "margins",
            partial(xgb.Loss.from_text, f"loss:margins={size};labels=1;columns=;f=;output="),
        )
    commas = gzip.compress(b"," * (60 << 20) + b"\n", 1)
    yield "cells", lambda: xgb.DMatrix(file(commas))
    yield EITHER, lambda: xgb.DMatrix(file(gzip.compress(b"1,2\n" * 10**5) + 4 * commas))
    yield "limit", partial(model, {"booster": "gblinear"}, boosted_rounds=2**26)
    yield (
        "categories",
        partial(model, None, {"feature_types": list("ccc")}, categories_sizes=[2**40]),
    )
    yield "nests", partial(load, b'{"":' + b"[" * 10**6)
    yield "nests", partial(load, b"{L" + bytes(8) + b"[" * 10**6)
    yield "not valid JSON", partial(fit().load_config, "[" * 10**6)
    yield "damaged", partial(weights, "[" * 10**6)
    yield "dimensions", partial(weights, shape=[1] * 65)
    yield "nest", partial(program, 'attribute "a" : ' + "List[" * 10**5)
    yield "nest", partial(program, 'attribute "a" : Any = ' + "(" * 10**5)
    branches = "= prim::If(%c) block0():" * 10**4
    yield "nest", partial(program, f'method "f" graph(%c : bool) -> bool: {branches}')
    yield "steps", lambda: program(doubling(40)).m40(tw.ones(1))
    steps = "input 0" + ",neg 0" * 10**5
    yield (
        "steps",
        partial(xgb.Loss.from_text, f"loss:margins=1;labels=1;columns=;formula={steps};output="),
    )


def models():
    """These are within the limits, but some of their uses need more than there is."""
    rows = xgb.DMatrix(wide(3), [0, 1])
    uses = [
        lambda booster: booster.predict(rows),
        lambda booster: booster.predict(rows, pred_contribs=True),
        lambda booster: booster.predict(rows, pred_interactions=True),
        lambda booster: booster.predict(rows, pred_contribs=True, approx_contribs=True),
        lambda booster: [booster.get_dump(dump_format=form) for form in ("text", "json", "dot")],
        lambda booster: xgb.train({}, rows, 1, xgb_model=booster),
        lambda booster: tw._native.importance_shares(booster, "gain"),
        lambda booster: (
            booster.get_categories().to_arrow,
            booster.get_score(),
            booster.save_raw(),
        ),
    ]
    codes = {"x": X > 2, "y": X[:, 0] > 2, "feature_types": list("ccc")}
    makers = [
        partial(model, num_feature=str(2**28)),
        partial(chain, 20_000),
        partial(model, None, codes, categories=[2**24 - 1]),
    ]
    for make in makers:
        for use in uses:
            yield f"{EITHER}|deep", lambda make=make, use=use: use(make())


def parameters():
    most, classes = 2**31 - 1, {"objective": "multi:softprob"}
    for name in [
        "max_bin",
        "num_class",
        "num_parallel_tree",
        "max_depth",
        "max_leaves",
        "num_target",
    ]:
        yield name, partial(fit, {name: 2**40})
    for name in ["max_bin", "max_depth", "max_leaves", "max_cat_threshold", "nthread"]:
        yield DONE, partial(fit, {name: most})
    yield DONE, partial(fit, {"max_bin": most, "tree_method": "approx", "max_depth": 0})
    yield DONE, partial(xgb.QuantileDMatrix, X, max_bin=most, nthread=most)
    for method in [{}, {"tree_method": "exact"}, {"booster": "gblinear"}, {"rate_drop": 0.5}]:
        yield NO_ROOM, partial(fit, classes | method | {"num_class": 2**17})
        yield NO_ROOM, partial(fit, method, wide(2**26), [0, 1])
    yield NO_ROOM, partial(fit, {"num_class": 2**10, "num_parallel_tree": 2**20})
    yield NO_ROOM, partial(fit, {}, np.where(X > 1, 2**24 - 1, X), feature_types=list("ccc"))
    linear = {"booster": "gblinear", "num_class": 2**14}
    yield NO_ROOM, partial(fit, linear, wide(2**16), [0, 1])
    vectors = {"multi_strategy": "multi_output_tree", "num_class": 2**15}
    yield NO_ROOM, partial(fit, vectors, np.arange(1024).reshape(256, 4), Y[:256])
    endless = np.broadcast_to(X[0], (2**31, 3))
    for kind in (xgb.DMatrix, xgb.QuantileDMatrix):
        yield NO_ROOM, partial(kind, endless)
        yield NO_ROOM, partial(kind, X, endless[:, 0])
        yield f"{NO_ROOM}|rows", partial(kind, X, np.empty((0, 2**28)))
        yield "limit", partial(kind, np.empty((0, 2**40)))
        yield EITHER, lambda kind=kind: kind(np.empty((2**31, 0))).get_data()
        yield EITHER, partial(kind, scipy.sparse.csc_array((2**31 - 1, 1)))
    yield NO_ROOM, lambda: fit().inplace_predict(endless)
    yield NO_ROOM, lambda: setattr(fit(), "feature_names", range(2**31))


def tensors():
    many = tw.ones(1).expand(2**40)
    yield "too large", partial(tw.zeros, 2**40, 2**40)
    yield "too large", partial(tw.diag_embed, tw.ones(1), 2**40)
    yield "limit", many.unbind
    square = "def f(n: int): return torch.tensor([[0] * n] * n)"
    yield NO_ROOM, lambda: tw.jit.CompilationUnit(square).f(10**5)
    for work in [
        partial(tw.zeros, 2**40),
        partial(tw.arange, 2**40),
        partial(tw.randperm, 2**40),
        partial(tw.eye, 2**20),
        partial(tw.nn.Embedding, 2**31, 64),
        partial(tw.ones(1).repeat, 2**40),
        partial(tw.ones(1).tensor_split, 2**25),
        partial(tw.bincount, tw.tensor([2**40])),
        partial(tw.nn.functional.one_hot, tw.tensor([2**40])),
        partial(tw.tensor, range(2**40)),
        partial(tw.TensorKey, many),
        partial(tw.lookup.Table, tw.tensor([1]).expand(2**31), many[: 2**31], 0),
        partial(tw.lookup.Vocabulary, tw.tensor([1]).expand(2**31)),
        lambda: tw.tensor(["a"]).expand(2**40).tolist(),
        lambda: tw.strings.join([tw.tensor(["a"]).expand(2**40)] * 2),
        lambda: tw.jit.CompilationUnit("def f(x): return x.tolist()").f(tw.empty(2**26, 0)),
        lambda: tw.jit.CompilationUnit("def f(n: int): return [n] * n").f(2**40),
        lambda: tw.jit.CompilationUnit("def f(n: int): return 'a' * n").f(2**40),
        lambda: tw.jit.CompilationUnit("def f(n: int): return 'a' * n").f(GIGABYTE // 2),
        *[many.exp, many.sort, many.unique, many.tolist, many.contiguous, many.median],
    ]:
        yield NO_ROOM, work


def loops():
    """Scripts that take a little memory at each step, without end."""
    source = """
        def recorded(n: int):
            x = torch.ones(n, requires_grad=True)
            while len(x) > 0:
                x = x.sin()
            return x
        def collected(n: int):
            seen = [[0]]
            while seen:
                seen.append([1] * n)
            return seen
    """
    unit = tw.jit.CompilationUnit(textwrap.dedent(source))
    for function in (unit.recorded, unit.collected):
        for size in (1, 1000, 20_000):
            yield NO_ROOM, partial(function, size)


def nested(depth):
    return reduce(lambda inner, _: [inner], range(depth), 0)


def nesting():
    """Values that are deeper than the stack."""
    source = """
        def build(n: int):
            value: Any = 0
            for _ in range(n):
                value = WRAP
            return value
        def drop(n: int): return build(n) is None
        def show(n: int): return str(build(n))
        def compare(n: int): return [build(n)] == [build(n)]
        def take(value: Any): return 0
    """
    for wrap in ("[value]", "(value,)", "{'a': value}"):
        unit = tw.jit.CompilationUnit(textwrap.dedent(source).replace("WRAP", wrap))
        for function in (unit.build, unit.drop, unit.show, unit.compare):
            yield f"{DONE}|deep", partial(function, 10**5)
    for use in [unit.take, tw.tensor, tw.zeros, tw.ones(1).__getitem__, xgb.DMatrix, tw.TensorKey]:
        yield "deep|dimensions|length|list", lambda use=use: use(nested(10**5))
    yield "deep", lambda: tw.save(nested(10**5), io.BytesIO())
    steps = ",".join(f"tanh {step}" for step in range(2000))
    loss = f"loss:margins=1;labels=1;columns=;formula=input 0,{steps},result 2000;output="
    yield f"{DONE}|steps", partial(fit, {"objective": loss}, X[:4], Y[:4])


def squeezed():
    """Everyday work, which gets more and more memory until it is done."""
    rows, columns = 100_000, 24
    x = np.random.default_rng(0).integers(50, size=(rows, columns)).astype("f4")
    y, sparse = x[:, 0] % 3, scipy.sparse.csr_array(x * (x < 20))

    class Batches(xgb.DataIter):
        def reset(self):
            self.starts = [0, rows // 2]

        def next(self, take):
            if start := self.starts[:1]:
                part = slice(self.starts.pop(0), start[0] + rows // 2)
                take(data=x[part], label=y[part])
            return bool(start)

    def paged():
        (batches := Batches(cache_prefix=".")).reset()
        xgb.train({"max_depth": 2}, xgb.ExtMemQuantileDMatrix(batches), 1)

    def saved():
        xgb.DMatrix(x).save_binary("file")
        xgb.DMatrix("file").get_data()

    yield partial(fit, {}, x, y)
    yield partial(fit, {"num_class": 3}, sparse, y)
    yield partial(fit, {"tree_method": "exact", "max_depth": 1}, x, y)
    yield partial(fit, {"booster": "gblinear"}, x, y)
    yield paged
    yield saved


def main(group):
    if group == "squeezed":
        for number, work in enumerate(squeezed()):
            held = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
            for spare in range(4, 200, 3):
                said = outcome(work, held + (spare << 20))
                if not re.search(EITHER, said):
                    yield f"{group} {number}, with {spare} MiB: {said}"
                if said == "done":
                    break
            else:
                yield f"{group} {number} is never done"
        return
    for number, (expected, work) in enumerate(globals()[group]()):
        if not re.search(expected, said := outcome(work, GIGABYTE)):
            yield f"{group} {number}: {said}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for fault in main(sys.argv[1]):
            print(fault, flush=True)
