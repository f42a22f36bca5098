"""Scripted, traced and loaded modules behave as modules."""

import copy
import gc
import io
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import tensorwood as tw
from tensorwood import Tensor, jit, nn
from tensorwood.testing import assert_close

X = tw.linspace(-2, 2, 24).reshape(6, 4)
IMAGES, WORDS = X.reshape(1, 2, 3, 4), tw.tensor([[0, 2], [1, 1]])

ACTIVATIONS = (
    "ReLU ReLU6 LeakyReLU ELU CELU SELU SiLU Mish Hardtanh Hardsigmoid Hardswish Sigmoid Tanh "
    "LogSigmoid Softsign GELU Softplus PReLU GLU Identity Flatten Dropout AlphaDropout"
)
LOSSES = "MSELoss L1Loss HuberLoss SmoothL1Loss BCEWithLogitsLoss CrossEntropyLoss PoissonNLLLoss"
LAYERS = [
    *((getattr(nn, name)(), X) for name in ACTIVATIONS.split()),
    *((getattr(nn, name)(), X, X.sigmoid()) for name in LOSSES.split()),
    *((layer(1), X) for layer in (nn.Softmax, nn.LogSoftmax, nn.Softmin)),
    *((layer(4), X) for layer in (nn.BatchNorm1d, nn.LayerNorm, nn.RMSNorm)),
    *((layer(2), IMAGES) for layer in (nn.MaxPool2d, nn.AvgPool2d)),
    (nn.BatchNorm2d(2, momentum=None), IMAGES),
    (nn.GroupNorm(1, 2), IMAGES),
    (nn.MaxPool1d(2, return_indices=True), X),
    (nn.Conv1d(6, 2, 3, padding="same"), X),
    (nn.Conv2d(2, 2, 2, padding=1, padding_mode="reflect"), IMAGES),
    (nn.Linear(4, 2, bias=False), X),
    (nn.Bilinear(4, 4, 2), X, X),
    (nn.Unflatten(1, (2, 2)), X),
    (nn.Embedding(3, 2, padding_idx=0), WORDS),
    (nn.EmbeddingBag(3, 2), WORDS),
    (nn.MultiheadAttention(4, 2, dropout=0.1), X, X, X),
    (nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8), 2), IMAGES[0]),
]


def reloaded(scripted):
    file = io.BytesIO()
    jit.save(scripted, file)
    return jit.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("case", LAYERS, ids=lambda case: type(case[0]).__name__)
def test_layers_script_and_trace(case):
    layer, *args = case
    scripted = jit.script(copy.deepcopy(layer))
    traced = jit.trace(copy.deepcopy(layer), tuple(args))
    traced.load_state_dict(layer.state_dict())
    models = [layer, scripted, traced, reloaded(scripted)]
    for mode in (True, False):
        results = []
        for model in models:
            tw.manual_seed(0)
            results.append(model.train(mode)(*args))
        for model, result in zip(models[1:], results[1:], strict=True):
            assert_close(result, results[0])
            assert_close(dict(model.state_dict()), dict(layer.state_dict()))


class Base(nn.Module):
    def forward(self, x):
        return x * self.gain

    @property
    def gain(self):
        return 2.0


class Net(Base):
    last: Tensor | None

    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([nn.Linear(4, 4), nn.Sequential(nn.Linear(4, 4), nn.Tanh())])
        self.heads = nn.ModuleDict({"a": nn.Linear(4, 1), "b": nn.Linear(4, 1)})
        self.heads["b"].weight = self.heads["a"].weight
        self.shifts = nn.ParameterList([tw.zeros(4), tw.ones(4)])
        self.norm, self.missing, self.activation = nn.BatchNorm1d(4), None, lambda x: x.relu()
        self.calls, self.last, self.scale = 0, None, 1.0

    def forward(self, x, head: str = "a"):
        self.calls += 1
        self.last = x.detach()
        for i in range(len(self.blocks)):
            x = self.blocks[i](x) + self.shifts[i]
        if self.missing is not None:
            x = self.missing(x)
        if hasattr(self, "never_set"):
            x = self.never_set(x)
        return self.heads[head](super().forward(self.norm(self.activation(x)))) * self.scale

    @jit.export
    @tw.no_grad()
    def block(self, x, which: int):
        return self.blocks[which](x), [name for name, _ in self.heads.items()]


def test_attributes_children_and_exported_methods():
    eager = Net()
    scripted = jit.script(copy.deepcopy(eager))
    for model in (scripted, reloaded(scripted)):
        assert isinstance(model, jit.ScriptModule) and isinstance(model, nn.Module)
        assert model.state_dict().keys() == eager.state_dict().keys()
        assert len(list(model.parameters())) == len(list(eager.parameters()))
        assert_close(model(X, head="b"), eager(X, head="b"))
        assert model.calls == 1 and model.last.equal(X)
        for which in (0, 1, -1):
            output, names = model.block(X, which)
            assert output.equal(eager.block(X, which)[0]) and not output.requires_grad
        assert names == ["a", "b"]
        with pytest.raises(KeyError):
            model(X, "c")
        with pytest.raises(IndexError):
            model.block(X, 2)


@pytest.mark.parametrize("make", [jit.script, lambda model: jit.trace(model, X), tw.compile])
def test_changes_to_the_module_are_followed(make):
    model = nn.Sequential(nn.Linear(4, 4), nn.LeakyReLU(), nn.Dropout(0.0))
    fast = make(model)
    changes = [
        lambda: setattr(model[0].weight, "data", tw.eye(4)),
        lambda: setattr(model[0], "bias", None),
        lambda: setattr(model[1], "negative_slope", 0.5),
        lambda: model.append(nn.Linear(4, 2)),
        lambda: model.__setitem__(1, nn.Tanh()),
        lambda: model.load_state_dict(copy.deepcopy(model.state_dict()), assign=True),
        lambda: fast.eval() and setattr(model[2], "p", 0.9),
    ]
    for change in changes:
        fast(X)
        change()
        assert_close(fast(X), model(X))
    assert_close(fast.double()(X.double()), model(X.double()))


@pytest.mark.parametrize("make", [jit.script, lambda model: jit.trace(model, X), tw.compile])
def test_replacing_the_forward_of_a_child_is_followed(make, monkeypatch):
    model = nn.Sequential(nn.ReLU())
    fast = make(model)
    assert_close(fast(X), X.relu())
    monkeypatch.setattr(nn.ReLU, "forward", lambda self, x: x.tanh())
    assert_close(fast(X), X.tanh())
    model[0].forward = lambda x: x * 3
    assert_close(fast(X), X * 3)


@pytest.mark.parametrize("make", [jit.script, lambda model: jit.trace(model, X), tw.compile])
def test_replacing_the_outermost_forward_or_another_method_is_followed(make, monkeypatch):
    class Shifted(nn.Module):
        def forward(self, x):
            return self.shift(x)

        def shift(self, x):
            return x + 1

    model = Shifted()
    fast = make(model)
    assert_close(fast(X), X + 1)
    monkeypatch.setattr(Shifted, "shift", lambda self, x: x + 2)
    assert_close(fast(X), X + 2)
    model.shift = lambda x: x + 3
    assert_close(fast(X), X + 3)
    monkeypatch.setattr(Shifted, "forward", lambda self, x: x.tanh())
    assert_close(fast(X), X.tanh())
    earlier = fast.forward
    fast.forward = lambda x: earlier(x) * 3
    assert_close(fast(X), X.tanh() * 3)
    del fast.forward
    fast.register_forward_hook(lambda module, args, output: -output)
    assert_close(fast(X), -X.tanh())


WAYS = {
    "script": jit.script,
    "trace": lambda model: jit.trace(model, X),
    "compile": tw.compile,
    "load": lambda model: reloaded(jit.script(model)),
}


@pytest.mark.parametrize("way", WAYS)
def test_training_copying_and_pickling(way):
    eager = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 1))
    fast = WAYS[way](copy.deepcopy(eager))
    before, copies = fast(X), [copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))]
    for model in (eager, fast):
        optimiser = tw.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(3):
            optimiser.zero_grad()
            model(X).square().mean().backward()
            optimiser.step()
    assert_close(dict(fast.state_dict()), dict(eager.state_dict()))
    for twin in copies:
        assert_close(twin(X), before)
        assert_close(
            nn.Sequential(twin, nn.ReLU())(X), jit.script(nn.Sequential(twin, nn.ReLU()))(X)
        )


def test_files_keep_the_mode_and_extra_data(tmp_path):
    jit.script(nn.Dropout().eval()).save(tmp_path / "model.tw", {"note": "hello"})
    extra = {"note": None}
    loaded = jit.load(tmp_path / "model.tw", _extra_files=extra)
    assert extra == {"note": b"hello"} and not loaded.training and loaded(X).equal(X)
    assert not reloaded(loaded.train())(X).equal(X)


def test_threads_share_one_module():
    model = nn.Sequential(nn.Linear(4, 2048), nn.ReLU())
    with ThreadPoolExecutor(4) as pool:
        for fast in (jit.script(model), jit.trace(model, X)):
            batches = [X[: 1 + n % 6] for n in range(24)]
            assert_close(list(pool.map(fast, batches)), [model(x) for x in batches])


def test_a_scripted_module_is_freed():
    model = nn.Linear(4, 2)
    model.fast = [jit.script(model), jit.trace(model, X)]
    gone = weakref.ref(model)
    del model
    gc.collect()
    assert gone() is None


class Words(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = tw.lookup.Vocabulary(["a", "b"], buckets=1)
        self.vectors, self.seen = nn.Embedding(3, 2), tw.TensorMap()

    def forward(self, text):
        return self.vectors(self.words(tw.strings.lower(text)))

    @jit.export
    def remember(self, key, value):
        own, by_identity = tw.TensorMap(), {key: value}
        own[key] = value * 2
        if key not in self.seen:
            self.seen.insert(key, own[key] + by_identity[key])
        return self.seen[key], len(self.seen)


def test_tables_and_maps_are_state():
    model, text = Words(), tw.tensor(["B", "z", "a"])
    scripted, traced = jit.script(model), jit.trace(model, text[:1])
    assert_close(scripted.remember(text, X), (X * 3, 1))
    assert model.seen[text].equal(X * 3)
    assert_close(reloaded(scripted).remember(text.clone(), -X), (X * 3, 1))
    for fast in (scripted, traced, reloaded(scripted), reloaded(traced)):
        assert_close(fast(text), model(text))
