"""Layers and the `Module` protocol, against PyTorch's."""

import abc
import copy
import pickle
import weakref
from collections import OrderedDict

import numpy as np
import pytest
import torch

import tensorwood as tw
from tensorwood import nn

RNG = np.random.default_rng(0)
X, SEQUENCES, IMAGES = (
    RNG.normal(size=(5, 4)),
    RNG.normal(size=(3, 4, 6)),
    RNG.normal(size=(2, 4, 6, 5)),
)
CHANCES, CLASSES, INDICES = (
    RNG.uniform(size=(5, 4)),
    np.array([0, 3, 1, 1, 2]),
    RNG.integers(6, size=(4, 3)),
)
PADDING = np.arange(4) > np.array([[1], [3], [2]])
FUTURE = np.triu(np.ones((4, 4), bool), 1)
ATTEND = (SEQUENCES, SEQUENCES[::-1].copy(), SEQUENCES + 1)

PLAIN = """Identity ReLU ReLU6 LeakyReLU ELU CELU SELU SiLU Mish GELU Hardtanh
Hardsigmoid Hardswish Sigmoid
Tanh LogSigmoid Softsign Softplus PReLU GLU"""
LAYERS = {f"{name}()": (3 * X,) for name in PLAIN.split()} | {
    "LeakyReLU(0.3)": (X,),
    "GELU('tanh')": (X,),
    "PReLU(4, 0.1)": (SEQUENCES,),
    "Softmax(0)": (X,),
    "Softmin(1)": (X,),
    "LogSoftmax(-1)": (X,),
    "Flatten()": (IMAGES,),
    "Unflatten(1, (2, 2))": (X,),
    "Dropout(0.0)": (X,),
    "Linear(4, 3)": (X,),
    "Linear(6, 3, bias=False)": (SEQUENCES,),
    "Bilinear(4, 4, 3)": (X, CHANCES),
    "Sequential(nn.Linear(4, 3), nn.ReLU(inplace=True), nn.Linear(3, 2))": (X,),
    "Embedding(6, 3, padding_idx=-2)": (INDICES,),
    "Embedding(6, 3, max_norm=1.0, scale_grad_by_freq=True)": (INDICES,),
    "EmbeddingBag(6, 3, padding_idx=1)": (INDICES,),
    "EmbeddingBag(6, 3, mode='sum')": (CLASSES, np.array([0, 2, 2])),
    "BatchNorm1d(4)": (X,),
    "BatchNorm1d(4, momentum=None, affine=False)": (SEQUENCES,),
    "BatchNorm2d(4, track_running_stats=False, bias=False)": (IMAGES,),
    "LayerNorm(4)": (X,),
    "LayerNorm([4, 6], bias=False)": (SEQUENCES,),
    "RMSNorm(6)": (SEQUENCES,),
    "GroupNorm(2, 4)": (IMAGES,),
    "Conv1d(4, 2, 3, padding='same', dilation=2)": (SEQUENCES,),
    "Conv1d(4, 2, 2, padding='same', padding_mode='reflect')": (SEQUENCES,),
    "Conv2d(4, 6, (3, 2), 2, 1, groups=2, bias=False)": (IMAGES,),
    "Conv2d(4, 2, 3, padding=(2, 1), padding_mode='circular')": (IMAGES,),
    "MaxPool1d(2)": (SEQUENCES,),
    "MaxPool2d(3, 2, 1, ceil_mode=True, return_indices=True)": (IMAGES,),
    "AvgPool1d(2)": (SEQUENCES,),
    "AvgPool2d(3, 2, 1, count_include_pad=False)": (IMAGES,),
    "MultiheadAttention(6, 2)": ATTEND,
    "MultiheadAttention(6, 3, batch_first=True)": (*ATTEND, PADDING, False, FUTURE),
    "MultiheadAttention(6, 2, 0.0, True, True, True, batch_first=True)": (*ATTEND, PADDING),
    "MultiheadAttention(6, 2, bias=False, kdim=4, vdim=4)": (SEQUENCES[0], X, CHANCES),
    "TransformerEncoderLayer(6, 2, 8, 0.0, 'gelu', norm_first=True)": (SEQUENCES,),
    "TransformerEncoder(nn.TransformerEncoderLayer(6, 2, 8, 0.0, batch_first=True), 2)": (
        SEQUENCES,
        FUTURE,
        PADDING,
    ),
    "CosineSimilarity()": (X, CHANCES),
    "MSELoss()": (X, CHANCES),
    "L1Loss(reduction='sum')": (X, CHANCES),
    "HuberLoss('none', 0.5)": (X, CHANCES),
    "SmoothL1Loss(beta=0.5)": (X, CHANCES),
    "BCELoss(t.arange(4.0))": (CHANCES, CHANCES[::-1].copy()),
    "BCEWithLogitsLoss(pos_weight=t.arange(4.0))": (X, CHANCES),
    "NLLLoss(ignore_index=1)": (X, CLASSES),
    "CrossEntropyLoss(t.arange(4.0), label_smoothing=0.1)": (X, CLASSES),
    "KLDivLoss(reduction='batchmean')": (X, CHANCES),
    "PoissonNLLLoss(full=True)": (X, 4 * CHANCES),
    "GaussianNLLLoss(full=True)": (X, X[::-1].copy(), CHANCES),
}


def build(t, source):
    return eval(f"nn.{source}", {"nn": t.nn, "t": t})


def arrays(tensors):
    return {name: tensor.detach().numpy() for name, tensor in tensors.items()}


def assert_same(ours, theirs):
    assert list(ours) == list(theirs)
    for name, expected in theirs.items():
        np.testing.assert_allclose(ours[name], expected, 1e-7, 1e-9, err_msg=name, strict=True)


def exercise(t, layer, arguments):
    """Outputs, gradients and state, over two passes in training and one in evaluation."""
    seen = {}
    for turn, is_training in enumerate([True, True, False]):
        inputs = [t.tensor(a) if isinstance(a, np.ndarray) else a for a in arguments]
        inputs[0].requires_grad_(inputs[0].is_floating_point())
        outputs = layer.train(is_training)(*inputs)
        outputs = [o for o in outputs if o is not None] if isinstance(outputs, tuple) else [outputs]
        (
            outputs[0] * t.arange(outputs[0].numel()).reshape(outputs[0].shape).double().sin()
        ).sum().backward()
        seen |= {f"output {turn}.{i}": output for i, output in enumerate(outputs)}
        seen |= {f"gradient {turn}": inputs[0].grad} if inputs[0].requires_grad else {}
    return arrays(
        seen | {f"{k} gradient": p.grad for k, p in layer.named_parameters()} | layer.state_dict()
    )


@pytest.mark.parametrize("source", LAYERS)
def test_layer_equals_pytorchs(source):
    ours, theirs = build(tw, source).double(), build(torch, source).double()
    assert repr(ours) == repr(theirs).replace("NonDynamicallyQuantizable", "")
    ours.load_state_dict({k: tw.tensor(v) for k, v in arrays(theirs.state_dict()).items()})
    assert_same(exercise(tw, ours, LAYERS[source]), exercise(torch, theirs, LAYERS[source]))


def assert_alike(ours, theirs):
    ours, theirs = ours.detach().numpy(), theirs.detach().numpy()
    quantiles = [np.quantile(values, [0.05, 0.3, 0.5, 0.95]) for values in (ours, theirs)]
    np.testing.assert_allclose(*quantiles, atol=0.45 * theirs.std() * (400 / theirs.size) ** 0.5)


@pytest.mark.parametrize(
    "source",
    [
        "Linear(50, 400)",
        "Conv2d(4, 400, 3, groups=2)",
        "Embedding(50, 50, 3)",
        "MultiheadAttention(200, 2, add_bias_kv=True)",
        "GroupNorm(2, 4)",
        "Bilinear(9, 4, 400)",
    ],
)
def test_layers_start_as_pytorchs_do(source):
    tw.manual_seed(0), torch.manual_seed(0)
    for pair in zip(*(build(t, source).parameters() for t in (tw, torch)), strict=True):
        assert_alike(*pair)


@pytest.mark.parametrize(
    "name",
    [
        "uniform",
        "normal",
        "trunc_normal",
        "xavier_uniform",
        "xavier_normal",
        "kaiming_uniform",
        "kaiming_normal",
        "orthogonal",
        "ones",
    ],
)
def test_initialisers(name):
    tw.manual_seed(0), torch.manual_seed(0)
    assert_alike(
        *(getattr(t.nn.init, name + "_")(t.nn.Parameter(t.empty(30, 50, 4))) for t in (tw, torch))
    )


def tied_model(t):
    class Model(t.nn.Module, abc.ABC):
        def __init__(self):
            super().__init__()
            self.register_parameter("absent", None)
            self.body = t.nn.Sequential(OrderedDict(a=t.nn.Linear(2, 2), b=t.nn.BatchNorm1d(2)))
            self.scale = t.nn.Parameter(t.ones(2))
            self.register_buffer("scratch", t.zeros(2), persistent=False)
            self.count = t.nn.Buffer(t.zeros(1))
            self.heads = t.nn.ModuleList([t.nn.Linear(2, 2), t.nn.Linear(2, 2), t.nn.ReLU()])
            self.heads[0].weight = self.body.a.weight
            self.named = t.nn.ModuleDict({"z": self.body.a, "gone": t.nn.Tanh()})
            self.named.gone = None

    return Model()


def test_members_are_listed_as_pytorch_lists_them():
    def listings(t):
        model = tied_model(t)
        model.extra = t.nn.ParameterList([t.ones(1), t.ones(2)])
        model.more = t.nn.ParameterDict({"b": t.ones(1), "a": t.ones(2)})
        model.count = t.ones(1)
        model.heads.insert(1, t.nn.Linear(1, 1))
        del model.heads[2], model.scale
        walks = [
            model.named_parameters(),
            model.named_buffers("p"),
            model.named_modules(),
            model.named_children(),
            model.state_dict().items(),
            model.named_parameters(remove_duplicate=False),
            model.body[1:].named_children(),
            model._parameters.items(),
        ]
        return [[name for name, _ in walk] for walk in walks], repr(tied_model(t))

    assert listings(tw) == listings(torch)


def test_members_are_plain_attributes_and_free_at_once():
    layer = nn.Linear(2, 2)
    assert vars(layer)["weight"] is layer._parameters["weight"]
    layer._modules["child"] = nn.ReLU()
    assert list(layer.children()) == [layer.child]
    weight = weakref.ref(layer.weight)
    del layer
    assert weight() is None


def test_copies_keep_ties_and_share_nothing():
    model = tied_model(tw)
    for twin, original in [
        (copy.deepcopy(model), model),
        (pickle.loads(pickle.dumps(model.body)), model.body),
    ]:
        assert_same(arrays(twin.state_dict()), arrays(original.state_dict()))
        for new, old in zip(twin.parameters(), original.parameters(), strict=True):
            assert (
                type(new) is nn.Parameter and new.requires_grad and new.data_ptr() != old.data_ptr()
            )
    copy.copy(model).late = nn.ReLU()
    assert "late" not in dict(model.named_children())


def test_casting_keeps_parameters_and_their_gradients():
    layer = nn.BatchNorm1d(2)
    weight = layer.weight
    layer(tw.randn(3, 2)).sum().backward()
    layer.to("cpu", tw.float64)
    assert layer.weight is weight and weight.dtype == weight.grad.dtype == tw.float64
    assert (layer.running_var.dtype, layer.num_batches_tracked.dtype) == (tw.float64, tw.int64)
    layer.zero_grad()
    assert weight.grad is None


def test_loading_reports_every_misfit():
    model = tied_model(tw)
    state = model.state_dict() | {"body.c.weight": tw.ones(1), "scratch": tw.ones(2)}
    del state["count"]
    assert model.load_state_dict(state, strict=False) == (["count"], ["scratch", "body.c.weight"])
    with pytest.raises(RuntimeError, match=r"(?s)mismatch for scale.*Missing.*count.*Unexpected"):
        model.load_state_dict(state | {"scale": tw.ones(3)})
    model.load_state_dict(state | {"scale": tw.zeros(2).double()}, strict=False, assign=True)
    assert type(model.scale) is nn.Parameter and model.scale.dtype == tw.float64


def test_hooks_run_as_pytorchs_do():
    def story(t):
        layer, x, told = t.nn.Tanh(), t.ones(1, requires_grad=True), []
        layer.register_forward_pre_hook(lambda _, args: args[0] / 2)
        layer.register_forward_hook(lambda _, args, out: out + args[0])
        layer.register_forward_hook(lambda _, a, kw, out: out * 3, prepend=True, with_kwargs=True)
        layer.register_forward_hook(lambda *_: 1 / 0).remove()
        layer.register_full_backward_pre_hook(lambda _, out: (out[0] * 5,))
        layer.register_full_backward_hook(lambda _, into, out: told.extend([*into, *out]))
        y = layer(x)
        y.backward()
        return [value.item() for value in (y, x.grad, *told)]

    assert story(tw) == pytest.approx(story(torch))


def test_misuse_is_explained():
    class Careless(nn.Module):
        def __init__(self):
            self.layer = nn.ReLU()

    class Faulty(nn.Module):
        size = property(lambda self: self.misspelt)

    with pytest.raises(AttributeError, match="super"):
        Careless()
    with pytest.raises(AttributeError, match="misspelt"):
        _ = Faulty().size
    with pytest.raises(TypeError, match="Parameter or None"):
        nn.Linear(1, 1).weight = tw.ones(1, 1)
    with pytest.raises(KeyError, match="already"):
        nn.ReLU().add_module("train", nn.ReLU())
    with pytest.raises(NotImplementedError, match="forward"):
        nn.ModuleList()(1)
    with pytest.raises(RuntimeError, match="CPU"):
        nn.ReLU().to("cuda")
