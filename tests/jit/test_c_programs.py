"""The C library runs saved programs."""

import ctypes as c
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorwood as tw
from tensorwood import nn

sys.path.insert(0, str(Path(__file__).parent.parent))
import c_library

LIBRARY = c.CDLL(c_library.path())
LIBRARY.XGBGetLastError.restype = c.c_char_p


class TwTensor(c.Structure):
    _fields_ = (
        ("name", c.c_char_p),
        ("dtype", c.c_char_p),
        ("ndim", c.c_size_t),
        ("shape", c.POINTER(c.c_size_t)),
        ("data", c.c_void_p),
    )


def check(status):
    if status != 0:
        raise RuntimeError(LIBRARY.XGBGetLastError().decode())


def run(handle, method, *inputs):
    """`inputs` are pairs of a name, or None, and an array."""
    given = (TwTensor * len(inputs))()
    for tensor, (name, array) in zip(given, inputs, strict=True):
        tensor.name, tensor.dtype, tensor.ndim = name, array.dtype.name.encode(), array.ndim
        tensor.shape, tensor.data = (c.c_size_t * array.ndim)(*array.shape), array.ctypes.data
    count, outputs = c.c_size_t(), c.POINTER(TwTensor)()
    size = c.c_size_t(len(inputs))
    check(LIBRARY.TwProgramRun(handle, method, given, size, c.byref(count), c.byref(outputs)))
    results = {}
    for output in outputs[: count.value]:
        result = np.empty(output.shape[: output.ndim], output.dtype.decode())
        c.memmove(result.ctypes.data, output.data, result.nbytes)
        results[output.name.decode()] = result.tolist()
    return results


class Scorer(nn.Module):
    def forward(self, x, times: int = 2):
        x *= times
        return x.t(), {"rows": len(x)}

    @tw.jit.export
    def positive(self, x):
        assert x.dim() == 1, "give a vector"
        return x > 0

    @tw.jit.export
    def others(self, words, word: str):
        return words[words != word]


def test_methods_arguments_results_and_errors(tmp_path):
    tw.jit.save(tw.jit.script(Scorer()), tmp_path / "scorer.tw")
    saved, handle = (tmp_path / "scorer.tw").read_bytes(), c.c_void_p()
    assert LIBRARY.TwProgramLoadFromBuffer(saved, c.c_size_t(len(saved) - 1), c.byref(handle))
    check(LIBRARY.TwProgramLoadFromBuffer(saved, c.c_size_t(len(saved)), c.byref(handle)))

    count, names, types = c.c_size_t(), c.POINTER(c.c_char_p)(), c.POINTER(c.c_char_p)()
    check(LIBRARY.TwProgramGetMethods(handle, c.byref(count), c.byref(names)))
    assert sorted(names[: count.value]) == [b"forward", b"others", b"positive"]
    check(LIBRARY.TwProgramGetArguments(handle, None, *map(c.byref, (count, names, types))))
    assert names[: count.value] + types[: count.value] == [b"x", b"times", b"Tensor", b"int"]

    x = np.array([[1.0, 2.0], [3.0, 4.0]])
    results = run(handle, None, (b"times", np.array(3)), (None, x))
    assert results == {"output.0": [[3, 9], [6, 12]], "output.1.rows": 2}
    assert x[0, 0] == 1
    assert run(handle, b"positive", (b"x", np.array([-1, 1]))) == {"output": [False, True]}

    words, outputs = (c.c_char_p * 3)(b"a", b"bc", b"a"), c.POINTER(TwTensor)()
    texts = [TwTensor(None, b"string", n, (c.c_size_t * 1)(3), c.addressof(words)) for n in (1, 0)]
    given = (TwTensor * 2)(*texts), c.c_size_t(2)
    check(LIBRARY.TwProgramRun(handle, b"others", *given, c.byref(count), c.byref(outputs)))
    assert c.cast(outputs[0].data, c.POINTER(c.c_char_p))[: outputs[0].shape[0]] == [b"bc"]

    for method, inputs, complaint in [
        (b"positive", [(None, x)], "give a vector"),
        (b"negative", [], "no method `negative`"),
        (None, [(b"y", x)], "no parameter `y`"),
        (None, [(None, x), (None, x)], "`times` takes int"),
        (None, [(None, x.astype(complex))], "no dtype `complex128`"),
    ]:
        with pytest.raises(RuntimeError, match=complaint):
            run(handle, method, *inputs)
    assert LIBRARY.TwProgramRun(handle, None, None, c.c_size_t(0), None, None) == -1
    check(LIBRARY.TwProgramFree(handle))


def test_the_example_serves_from_four_threads(tmp_path):
    network = nn.Sequential(nn.Linear(5, 16), nn.GELU(), nn.Dropout(), nn.Linear(16, 2)).eval()
    tw.jit.save(tw.jit.script(network), tmp_path / "network.tw")
    root, folder = c_library.ROOT, c_library.path().parent
    flags = ["-Wall", "-Wextra", "-Werror", "-pthread", f"-I{root}/crates/capi/include"]
    link = [f"-L{folder}", f"-Wl,-rpath,{folder}", "-ltensorwood", "-o", tmp_path / "serve"]
    subprocess.run(["cc", *flags, root / "examples/serve.c", *link], check=True)
    printed = subprocess.check_output([tmp_path / "serve", tmp_path / "network.tw", "5"], text=True)

    rows = (tw.arange(200)[:, None] + tw.arange(5)) / 200
    expected = network(rows).detach()[:, :1].expand(200, 4).numpy()
    np.testing.assert_allclose(np.loadtxt(printed.splitlines()), expected, atol=1e-6)
