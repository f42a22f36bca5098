"""Optimisers, schedules and clipping, against PyTorch's."""

import copy
import io

import numpy as np
import pytest
import torch

import tensorwood as tw

OPTIMIZERS = [
    "SGD(p, 0.1)",
    "SGD(p, 0.1, 0.9, 0.2, 0.1, maximize=True)",
    "SGD(p, 0.1, 0.9, nesterov=True)",
    "Adam(p)",
    "Adam(p, 0.1, (0.5, 0.6), 0.01, 0.1, True, maximize=True)",
    "AdamW(p, 0.1)",
    "AdamW([{'params': p[:1], 'weight_decay': 0.5}, {'params': p[1:], 'lr': 0.2}], amsgrad=True)",
    "Adadelta(p)",
    "Adadelta(p, 0.5, 0.7, 0.01, 0.1, maximize=True)",
    "Adagrad(p)",
    "Adagrad(p, 0.1, 0.2, 0.1, 0.3, 0.01, maximize=True)",
    "RMSprop(p)",
    "RMSprop(p, momentum=0.5, weight_decay=0.1, maximize=True)",
    "RMSprop(p, alpha=0.7, centered=True)",
    "RMSprop(p, momentum=0.5, centered=True, eps=0.1)",
]


def plain(value):
    """Nested containers with arrays in place of tensors."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.detach().numpy().copy() if hasattr(value, "detach") else value


def assert_close(ours, theirs, tolerance):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        ours, theirs = [ours[key] for key in theirs], list(theirs.values())
    if isinstance(theirs, list):
        for pair in zip(ours, theirs, strict=True):
            assert_close(*pair, tolerance)
    elif isinstance(theirs, np.ndarray):
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, strict=True)
    else:
        assert ours == theirs or ours == pytest.approx(theirs, rel=tolerance)


def through_a_file(state):
    tw.save(state, file := io.BytesIO())
    return tw.load(io.BytesIO(file.getvalue()))


def train(t, source, dtype, steps=4):
    rng = np.random.default_rng(0)

    def normal(*shape):
        return t.tensor(rng.normal(size=shape).astype(dtype))

    params = [
        t.nn.Parameter(start) for start in (normal(37), normal(3, 5).t(), normal(), normal(0))
    ]
    optimizer = eval(f"t.optim.{source}", {"t": t, "p": params})
    for step in range(steps):
        optimizer.zero_grad()
        for param in params[step == 1 :]:
            param.grad = normal(*param.shape)
        optimizer.step()
        if step == 2 and t is tw:
            state = through_a_file(optimizer.state_dict())
            optimizer = eval(f"t.optim.{source}", {"t": t, "p": params})
            optimizer.load_state_dict(state)
    return plain([params, optimizer.state_dict()]), repr(optimizer)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-12)])
@pytest.mark.parametrize("source", OPTIMIZERS)
def test_steps_and_state_equal_pytorchs(source, dtype, tolerance):
    (ours, our_text), (theirs, their_text) = (train(t, source, dtype) for t in (tw, torch))
    assert_close(ours, theirs, tolerance)
    assert our_text == their_text


def test_large_steps_are_the_same_on_any_machine():
    start, grad = tw.randn(100_003), tw.randn(100_003)

    def stepped(threads, simd):
        param = start.clone().requires_grad_()
        param.grad = grad
        with tw.knobs.patch("threads", threads), tw.knobs.patch("simd", simd):
            tw.optim.AdamW([param], 0.1, eps=0).step()
        return param.detach()

    assert tw.equal(stepped(1, "scalar"), stepped(3, "auto"))
    tw.testing.assert_close(stepped(3, "auto"), start * 0.999 - 0.1 * grad.sign())


def test_half_precision_parameters_move():
    param = tw.ones(3, dtype=tw.bfloat16, requires_grad=True)
    param.grad = tw.ones_like(param)
    tw.optim.Adam([param], 0.25).step()
    assert param.tolist() == [0.75] * 3


def test_a_dead_units_averages_reach_zero():
    param = tw.ones(1, requires_grad=True)
    optimizer = tw.optim.Adam([param], betas=(0.6, 0.6))
    for step in range(250):
        param.grad = tw.full((1,), float(step == 0))
        optimizer.step()
    assert optimizer.state[param]["exp_avg"] == optimizer.state[param]["exp_avg_sq"] == 0


def test_a_step_spoils_graphs_that_saved_the_parameter():
    param = tw.ones(2, requires_grad=True)
    loss = (param * param).sum()
    loss.backward(retain_graph=True)
    tw.optim.SGD([param]).step()
    with pytest.raises(RuntimeError, match="version"):
        loss.backward()


def test_a_copy_of_an_optimiser_moves_its_own_parameters():
    optimizer = tw.optim.SGD([tw.nn.Parameter(tw.zeros(1))], 1.0)
    twin = copy.deepcopy(optimizer)
    (param,) = twin.param_groups[0]["params"]
    assert twin.step(lambda: param.sum().backward() or "loss") == "loss"
    assert (param.item(), optimizer.param_groups[0]["params"][0].item()) == (-1, 0)
    twin.zero_grad(set_to_none=False)
    assert param.grad.item() == 0


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("Adam([])", "no parameters"),
        ("Adam(p, lr=-1)", "`lr` must be at least 0"),
        ("Adam(p, betas=(0.9, 1.0))", "betas"),
        ("Adam(p, differentiable=True)", "differentiable"),
        ("SGD(p, nesterov=True)", "momentum"),
        ("SGD([p[0] * 2])", "computed"),
        ("SGD([{'params': p}, {'params': p}])", "more than one group"),
        ("LBFGS(p, line_search_fn='armijo')", "strong_wolfe"),
    ],
)
def test_refusals(source, message):
    with pytest.raises(ValueError, match=message):
        eval(f"tw.optim.{source}", {"tw": tw, "p": [tw.ones(1, requires_grad=True)]})


def test_state_of_another_shape_is_refused():
    small, large = (tw.optim.Adam([tw.ones(n, requires_grad=True)]) for n in (2, 3))
    small.step(lambda: small.param_groups[0]["params"][0].sum().backward())
    large.load_state_dict(small.state_dict())
    with pytest.raises(RuntimeError, match="another model"):
        large.step(lambda: large.param_groups[0]["params"][0].sum().backward())


def rosenbrock(t, steps, **options):
    x = t.tensor([-1.2, 1.0, 0.5], dtype=t.float64, requires_grad=True)
    optimizer = t.optim.LBFGS([x], **options)

    def closure():
        optimizer.zero_grad()
        loss = (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
        loss = -loss if options.get("maximize") else loss
        loss.backward()
        return loss

    losses = [optimizer.step(closure).item() for _ in range(steps)]
    return plain([x, losses, optimizer.state[x]["func_evals"]])


@pytest.mark.parametrize("maximize", [False, True])
def test_lbfgs_takes_pytorchs_steps(maximize):
    options = {"lr": 0.5, "max_iter": 5, "history_size": 3, "maximize": maximize}
    assert_close(rosenbrock(tw, 3, **options), rosenbrock(torch, 3, **options), 1e-6)


def test_lbfgs_with_a_line_search_converges_as_fast_as_pytorchs():
    ours, theirs = (
        rosenbrock(t, 1, max_iter=200, line_search_fn="strong_wolfe") for t in (tw, torch)
    )
    np.testing.assert_allclose(ours[0], 1, atol=1e-4)
    assert ours[2] <= 1.2 * theirs[2]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("norm", (1.0,)),
        ("norm", (99.0,)),
        ("norm", (0.5, "inf")),
        ("norm", (0.5, 1)),
        ("value", (0.5,)),
    ],
)
def test_clipping(name, arguments):
    def clipped(t):
        params = [t.ones(n, requires_grad=True) for n in (3, 40, 2)]
        for param in params[:2]:
            param.grad = t.arange(len(param)).sin()
        norm = getattr(t.nn.utils, f"clip_grad_{name}_")(iter(params), *arguments)
        return plain([norm, [param.grad for param in params]])

    assert_close(clipped(tw), clipped(torch), 1e-5)


SCHEDULES = [
    "StepLR(o, 3, 0.5)",
    "MultiStepLR(o, [2, 5, 5])",
    "ExponentialLR(o, 0.9)",
    "ConstantLR(o)",
    "LinearLR(o, 0.2, 0.8, 6)",
    "PolynomialLR(o, 9, 2.0)",
    "LambdaLR(o, [lambda e: 1 / (1 + e), lambda e: e])",
    "MultiplicativeLR(o, lambda e: 0.9)",
    "CosineAnnealingLR(o, 5, 0.01)",
    "CosineAnnealingWarmRestarts(o, 2, 2, 0.01)",
    "OneCycleLR(o, [1.0, 2.0], 14)",
    "OneCycleLR(o, 1.0, epochs=2, steps_per_epoch=7, anneal_strategy='linear', three_phase=True)",
    "CyclicLR(o, 0.1, 1.0, 2, 3, 'triangular2')",
    "CyclicLR(o, 0.1, 1.0, 3, mode='exp_range', gamma=0.9)",
    "ChainedScheduler([ConstantLR(o), CosineAnnealingLR(o, 20)])",
    "SequentialLR(o, [LinearLR(o, 0.1), CosineAnnealingLR(o, 6), ExponentialLR(o, 0.5)], [3, 8])",
    "ReduceLROnPlateau(o, patience=1, cooldown=1, min_lr=[0.002, 0])",
    "ReduceLROnPlateau(o, 'max', 0.5, 0, 0.5, 'abs')",
]


@pytest.mark.parametrize("source", SCHEDULES)
def test_schedules_equal_pytorchs_and_resume(source):
    def make(t):
        groups = [{"params": t.ones(1, requires_grad=True), "lr": lr} for lr in (0.1, 0.3)]
        optimizer = t.optim.Adam(groups)
        return optimizer, eval(source, vars(t.optim.lr_scheduler) | {"o": optimizer})

    def history(t):
        optimizer, schedule = make(t)
        for epoch in range(13):
            yield [schedule.get_last_lr(), [[g["lr"], *g["betas"]] for g in optimizer.param_groups]]
            optimizer.step()
            schedule.step(*[2 + np.cos(epoch)] * ("Plateau" in source))
            if epoch == 4 and t is tw:
                states = through_a_file([optimizer.state_dict(), schedule.state_dict()])
                optimizer, schedule = make(t)
                optimizer.load_state_dict(states[0])
                schedule.load_state_dict(states[1])

    assert_close(list(history(tw)), list(history(torch)), 1e-9)


def test_a_negative_metric_must_improve_by_the_threshold_too():
    schedule = tw.optim.lr_scheduler.ReduceLROnPlateau(tw.optim.SGD([tw.ones(1)]), threshold=0.1)
    assert [schedule.is_better(metric, -1.0) for metric in (-0.95, -1.05, -1.2)] == [
        False,
        False,
        True,
    ]
