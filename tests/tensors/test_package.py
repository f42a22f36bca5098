"""The package as a whole: its names, settings, stubs, and life in a process."""

import functools
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
import write_stubs

import tensorwood as tw


def test_every_promised_name_exists():
    class Keep(tw.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            instances[tw.autograd.function.FunctionCtx] = ctx
            return x

    # Some attributes are set on objects rather than on their classes.
    instances = {
        tw.nn.Module: tw.nn.Module(),
        tw.optim.Optimizer: tw.optim.SGD([tw.ones(1, requires_grad=True)]),
        tw.utils.data.DataLoader: tw.utils.data.DataLoader([0]),
    }
    Keep.apply(tw.ones(1))

    def find(owner, name):
        return getattr(owner if hasattr(owner, name) else instances.get(owner), name, None)

    lines = (Path(__file__).parent / "names.txt").read_text().splitlines()
    names = [line for line in lines if line and not line.startswith("#")]
    assert len(names) > 500
    assert [name for name in names if functools.reduce(find, name.split("."), tw) is None] == []


def test_the_stubs_are_current():
    for path, text in write_stubs.stubs().items():
        assert path.read_text() == text, "run `python tests/tensors/write_stubs.py`"


def test_random_state_can_be_saved_and_restored():
    assert tw.manual_seed(-1) is tw.default_generator
    assert tw.initial_seed() == 2**64 - 1
    state, first = tw.get_rng_state(), tw.rand(3).tolist()
    tw.set_rng_state(state)
    with tw.random.fork_rng():
        assert tw.rand(3).tolist() == first
    assert tw.rand(3).tolist() == first != tw.rand(3).tolist()
    own = tw.Generator().manual_seed(-1)
    twin = pickle.loads(pickle.dumps(own))
    assert tw.rand(3, generator=own).tolist() == tw.rand(3, generator=twin).tolist() == first
    assert tw.seed() == tw.initial_seed() != tw.seed()
    with pytest.raises(RuntimeError, match="get_state"):
        tw.set_rng_state(tw.tensor(torch.get_rng_state()))


def test_settings_hold_for_the_process(child):
    child("""
        tw.set_default_dtype(tw.float64)
        assert tw.tensor(1.5).dtype is tw.ones(1).dtype is tw.Tensor([1]).dtype is tw.float64
        assert repr(tw.ones(1)) == "tensor([1.])" and tw.finfo().bits == 64
        for count in (3, 1):
            tw.set_num_threads(count)
            assert tw.get_num_threads() == tw.knobs.get("threads") == count
        assert not {"tensorwood.nn", "tensorwood.testing"} & set(sys.modules)
    """)


@pytest.mark.parametrize(
    "case",
    [
        lambda t: (t.tensor([1.0, 2.0]), t.tensor([1.0, 2.00001]), {}),
        lambda t: (t.tensor([1.0, 2.0]), t.tensor([1.0, 2.0001]), {}),
        lambda t: (t.tensor([1.0, 2.0]), t.tensor([1.0, 2.1]), {"rtol": 0.1, "atol": 0}),
        lambda t: (t.tensor(2**60), t.tensor(2**60 + 1), {}),
        lambda t: (t.tensor(t.nan), t.tensor(t.nan), {}),
        lambda t: (t.tensor([t.nan, t.inf]), t.tensor([t.nan, t.inf]), {"equal_nan": True}),
        lambda t: (t.ones(2), t.ones(1), {}),
        lambda t: (t.ones(2), t.ones(2).double(), {}),
        lambda t: (t.ones(2).bfloat16(), t.ones(2) + 0.01, {"check_dtype": False}),
        lambda t: (t.ones(2, 2), t.ones(2, 2).t(), {"check_stride": True}),
        lambda t: ({"a": [1.0, np.ones(1), None]}, {"a": (1.0, np.ones(1), None)}, {}),
        lambda t: ({"a": [True]}, {"a": [False]}, {}),
        lambda t: ([1], [1, 2], {}),
    ],
)
def test_assert_close_judges_as_pytorchs(case):
    def passes(t):
        actual, expected, options = case(t)
        try:
            t.testing.assert_close(actual, expected, **options)
        except AssertionError:
            return False
        return True

    assert passes(tw) == passes(torch)


def test_the_package_can_stand_in_for_torch(child):
    child("""
        import importlib.util
        tw.install_as("torch")
        tw.install_as("torch")
        import torch
        import torch.nn.functional as F
        from torch.nn import Module
        from torch.optim.lr_scheduler import StepLR
        from torch.utils.data import DataLoader
        assert Module is torch.nn.Module is tw.nn.Module and F is tw.nn.functional
        assert torch.Tensor is tw.Tensor and importlib.util.find_spec("torch")
        assert torch.__version__ > "2.9" and torch.__version__ >= (2, 1)
        assert torch.__version__ != tw.__version__ == tw._native.__version__
        assert importlib.util.find_spec("torch.distributed") is None

        import scipy.special
        assert scipy.special.logsumexp([0.0]) == 0
        from sklearn.metrics import mean_squared_error
        assert mean_squared_error(torch.ones(2), torch.zeros(2)) == 1
    """)


def test_exit_is_clean_while_daemon_threads_compute(child):
    child("""
        def compute(size):
            x = tw.ones(size, size, requires_grad=True)
            x.register_hook(lambda grad: grad * 2)
            while True:
                (x @ x).tanh().sum().backward()
                tw.from_numpy(np.ones(size * size)).exp()
        for size in (4, 70, 200):
            threading.Thread(target=compute, args=(size,), daemon=True).start()
        time.sleep(0.2)
    """)


def test_a_forked_child_computes(child):
    child("""
        x = tw.ones(1 << 20)
        assert (x + x).sum() == 1 << 21
        if (pid := os.fork()) == 0:
            signal.alarm(60)
            os._exit(int((x + x).sum() != 1 << 21))
        assert os.waitpid(pid, 0)[1] == 0
    """)


def test_other_threads_run_during_a_large_op(child):
    child("""
        sys.setswitchinterval(1e3)  # The GIL now changes hands only when it is released.
        x, go, seen = tw.ones(1 << 18), threading.Event(), []
        threading.Thread(target=lambda: seen.append(go.wait())).start()
        go.set()
        while not seen:
            x + x
    """)
