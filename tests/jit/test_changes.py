"""What changes after a function has been compiled, or after it has been called."""

import operator
from pathlib import Path

import numpy as np
import pytest

import tensorwood as tw
from tensorwood import jit, nn

ONE = tw.ones(1)
CHANGES = {
    "hidden method": lambda base, cls: setattr(cls, "step", sevenfold),
    "hidden number": lambda base, cls: setattr(cls, "factor", 2.0),
    "property": lambda base, cls: setattr(base, "gain", property(five)),
    "staticmethod": lambda base, cls: setattr(base, "plain", staticmethod(tw.neg)),
    "classmethod": lambda base, cls: setattr(base, "bound", classmethod(five)),
}


def sevenfold(self, x):
    return x * 7


def five(self):
    return 5.0


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("front", [jit.script, lambda module: jit.trace(module, ONE)])
def test_a_class_is_followed(front, change):
    class Base(nn.Module):
        factor = 1.0

        def step(self, x):
            return x

        @property
        def gain(self):
            return 1.0

        @staticmethod
        def plain(x):
            return x

        @classmethod
        def bound(cls):
            return 1.0

    class Net(Base):
        def forward(self, x):
            return self.plain(self.step(x)) * self.factor * self.gain * self.bound()

    module = Net()
    compiled = front(module)
    assert compiled(ONE) == 1
    CHANGES[change](Base, Net)
    assert compiled(ONE) == module(ONE) != 1


def either(a, b):
    return a + 1 if a is (b or None) else a + 2


def by_operator(a, b):
    def unused(_: type[int]): ...

    return a + 1 if operator.is_(a, b) else a + 2


@pytest.mark.parametrize("function", [either, by_operator])
def test_identity_is_guarded_however_it_is_asked(function):
    assert jit.trace(function, (ONE, ONE + 1))(ONE, ONE) == function(ONE, ONE)


@jit.script
def wave(a, b):
    return (a + b).sin() * 2


def test_a_fused_group_keeps_a_row_of_a_buffer_and_numpys_memory_as_they_were():
    weight, buffer, array = tw.zeros(2, requires_grad=True), tw.zeros(9, 2), np.zeros(2, "f4")
    with tw.inference_mode():
        frozen = tw.zeros(2)
    total = wave(weight, buffer[3]) + wave(weight, tw.from_numpy(array)) + wave(weight, frozen)
    buffer += 3
    array += 3
    total.sum().backward()
    assert weight.grad.tolist() == [6, 6]


def test_a_file_names_no_folder(tmp_path):
    jit.save(wave, tmp_path / "wave.tw")
    stored = (tmp_path / "wave.tw").read_text("latin-1")
    assert Path(__file__).name in stored and Path(__file__).parent.name + "/" not in stored
