"""Graphs and types, under TorchScript's names."""

import gc
import itertools
import pickle
import random

import pytest

import tensorwood as tw
from tensorwood import jit
from tensorwood.jit import types


def sample(x, n: int = 2):
    for _ in range(n):
        if x.sum() > 0:
            x = (x * 3.5).sigmoid() + 1
    return x


def test_a_graph_can_be_walked_after_its_function_is_gone():
    scripted = jit.script(sample)
    assert scripted.schema.startswith("sample(") and "for " in scripted.code
    loop = scripted.graph.findNode("prim::Loop")
    x, n = scripted.graph.inputs()
    product = scripted.graph.findNode("aten::mul")
    assert scripted.graph.findNode("aten::mul", recurse=False) is None
    del scripted
    gc.collect()

    assert (x.debugName(), x.type(), n.type()) == ("x", types.TensorType.get(), types.IntType.get())
    assert x.node().kind() == "prim::Param" and len(n.uses()) == 1
    (body,) = loop.blocks()
    assert [node.kind() for node in body.nodes()].count("prim::If") == 1
    assert len(list(body.inputs())) == len(list(body.outputs())) == loop.outputsSize() + 1
    assert [use.user.kind() for use in loop.outputsAt(loop.outputsSize() - 1).uses()] == [
        "prim::Return"
    ]
    factor = list(product.inputs())[1]
    assert factor.toIValue() == 3.5 and factor.node().attributeNames() == ["value"]
    assert product.output().node() == product and "x * 3.5" in product.sourceRange()


def test_fusion_shows_once_it_has_run_unless_it_is_off():
    scripted, x = jit.script(sample), tw.ones(3)
    assert not scripted.graph.findAllNodes("prim::FusionGroup")
    scripted(x)
    for graph in (scripted.graph, scripted.graph_for(x), jit.last_executed_optimized_graph()):
        assert graph.findNode("prim::FusionGroup")["Subgraph"].findNode("aten::sigmoid")
        graph.lint()
    with tw.knobs.patch("jit_fusion", False):
        assert not scripted.graph_for(x).findAllNodes("prim::FusionGroup")
    text = str(scripted.inlined_graph)
    assert tw._C.parse_ir(text).findNode("prim::Loop")


def test_types_are_values():
    ints = types.ListType(types.IntType.get())
    maybe = types.UnionType([types.NoneType.get(), ints])
    assert isinstance(maybe, types.OptionalType) and maybe.containedTypes() == [ints]
    assert {maybe: 1}[pickle.loads(pickle.dumps(types.OptionalType(ints)))] == 1
    assert (maybe.kind(), maybe.annotation_str) == ("OptionalType", "Optional[List[int]]")
    refined = types.TensorType.create_from_tensor(tw.ones(2, 3))
    assert (refined.sizes(), refined.dim(), refined.scalarType()) == ([2, 3], 2, "Float")


MEMBERS = ["Bool", "Int", "Float", "Complex", "String", "Tensor"]
SIMPLE = [*MEMBERS, "Any", "None", "Number"]


def generated(library, rng, depth):
    """The same seed gives the same type in either library."""
    kinds, choice = library._C, rng.randrange(8 if depth else 3)
    parts = [generated(library, rng, depth - 1) for _ in range(2 if choice > 2 else 0)]
    if choice < 2:
        return getattr(kinds, rng.choice(SIMPLE) + "Type").get()
    if choice == 2:
        dtype = rng.choice([library.float32, library.int64])
        sizes = rng.choice([[2, 3], [None, 3], [None, None], [4]])
        return kinds.TensorType.get().with_dtype(dtype).with_sizes(sizes)
    if choice == 3:
        return kinds.ListType(parts[0])
    if choice == 4:
        return kinds.TupleType(parts[: rng.randrange(3)])
    if choice == 5:
        return kinds.DictType(rng.choice([kinds.IntType, kinds.StringType]).get(), parts[0])
    if choice == 6:
        is_plain = parts[0].kind() not in ("AnyType", "NoneType", "UnionType")
        return kinds.OptionalType(parts[0]) if is_plain else parts[0]
    # PyTorch forgets what it knows of a union's tensors, and fails on some members that merge.
    return kinds.UnionType([getattr(kinds, name + "Type").get() for name in rng.sample(MEMBERS, 2)])


def unified(library, pair):
    try:
        return library._C.unify_type_list(list(pair))
    except RuntimeError:
        return None


def test_subtyping_and_unification_agree_with_pytorch():
    torch = pytest.importorskip("torch")
    ours, theirs = (
        [generated(lib, random.Random(n), n % 3) for n in range(150)] for lib in (tw, torch)
    )
    for (a, c), (b, d) in itertools.product(zip(ours, theirs, strict=True), repeat=2):
        assert a.isSubtypeOf(b) == c.isSubtypeOf(d), (a, b)
        found, expected = unified(tw, (a, b)), unified(torch, (c, d))
        # PyTorch also merges lists of differing tensors, into a type that is above neither.
        is_sound = expected is not None and c.isSubtypeOf(expected) and d.isSubtypeOf(expected)
        assert (found is not None) == is_sound, (a, b, found, expected)
        if found is not None:
            assert a.isSubtypeOf(found) and b.isSubtypeOf(found)
            assert found.isSubtypeOf(a) == expected.isSubtypeOf(c), (a, b, found, expected)
