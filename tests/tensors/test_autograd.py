"""Autograd's behaviour. Each test that takes `t` also runs on PyTorch, which is thus its oracle."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import numpy as np
import pytest

import tensorwood as tw
from tensorwood.utils.checkpoint import checkpoint


@pytest.fixture(params=["tensorwood", "torch"])
def t(request):
    library = pytest.importorskip(request.param)
    import_module(f"{request.param}.utils.checkpoint")
    return library


def leaf(t, *values):
    return t.tensor(values, dtype=t.float64, requires_grad=True)


def function(t, forward, backward):
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Custom", (t.autograd.Function,), methods).apply


def with_backward(t, backward):
    return function(t, lambda ctx, x, *others: x.clone(), backward)


def test_gradients_accumulate_and_grad_leaves_them_alone(t):
    x = leaf(t, 1, 2)
    (x * x).sum().backward()
    first = x.grad
    (3 * x).backward(t.tensor([1.0, 10.0]))
    assert x.grad is first and first.tolist() == [5, 34]
    assert t.autograd.grad((x**3).sum(), x)[0].tolist() == [3, 12]
    assert x.grad.tolist() == [5, 34]


def test_leaves_never_share_a_gradient(t):
    a, b, seed = leaf(t, 1), leaf(t, 1), t.tensor([1.0], dtype=t.float64)
    (a + b).backward(seed)
    a.grad.mul_(5)
    assert (b.grad.item(), seed.item()) == (1, 1)


def test_higher_orders(t):
    x = leaf(t, 2)
    y, found = x**4, []
    for _ in range(4):
        (y,) = t.autograd.grad(y, x, create_graph=True)
        found.append(y.item())
    assert found == [32, 48, 48, 24]


def test_chosen_and_unused_inputs(t):
    x, w, unused = leaf(t, 2), leaf(t, 3), leaf(t, 0)
    middle = x * w
    y = middle * x
    assert [g.item() for g in t.autograd.grad(y, [middle, x], retain_graph=True)] == [2, 12]
    with pytest.raises(RuntimeError, match="not have been used"):
        t.autograd.grad(y, unused, retain_graph=True)
    assert t.autograd.grad(y, unused, retain_graph=True, allow_unused=True) == (None,)
    y.backward(inputs=[w])
    assert (x.grad, w.grad.item()) == (None, 4)


def test_a_second_pass_fails_only_if_it_needs_what_was_freed(t):
    x = leaf(t, 1)
    plain, saving = (x + 1).sum(), (x * x).sum()
    for _ in range(2):
        plain.backward()
    saving.backward(retain_graph=True)
    saving.backward()
    with pytest.raises(RuntimeError, match="second time"):
        saving.backward()
    assert x.grad.item() == 6


def test_bad_starts(t):
    x = leaf(t, 1, 2)
    for message, start in {
        "scalar outputs": lambda: (x * 2).backward(),
        "does not require grad": lambda: t.ones(1).backward(),
        "Mismatch in shape": lambda: (x * 2).backward(t.ones(3)),
        "floating point": lambda: t.ones(1, dtype=t.int64).requires_grad_(),
    }.items():
        with pytest.raises(RuntimeError, match=message):
            start()


@pytest.mark.parametrize("alias", [lambda y: y, lambda y: y[0], lambda y: y.detach()])
def test_changing_a_saved_tensor_fails_backward(t, alias):
    y = leaf(t, 1, 2).exp()
    loss = y.sum()
    alias(y).mul_(2)
    with pytest.raises(RuntimeError, match=r"modified by an inplace.*Exp.*version 1.*version 0"):
        loss.backward()


def test_a_change_through_data_is_noticed_too():
    x = leaf(tw, 1)
    loss = (x * x).sum()
    x.data.mul_(7)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


def test_hooks_run_once_in_order_before_the_gradient_is_kept(t):
    x, log = leaf(t, 1), []
    y = x * 2
    y.retain_grad()
    y.register_hook(lambda g: log.append(g.item()) or g * 10)
    y.register_hook(lambda g: g * 100).remove()
    y.register_hook(lambda g: log.append(g.item()))
    x.register_post_accumulate_grad_hook(lambda p: log.append((p is x, p.grad.item())))
    x.register_hook(lambda g: g + 1)
    (y + y * 2).backward()
    assert log == [3, 30, (True, 61)] and y.grad.item() == 30


def test_hooks_stay_with_the_old_value_and_retained_gradients_with_the_new(t):
    y, log = leaf(t, 1) * 1, []
    y.retain_grad()
    y.register_hook(lambda g: log.append(g.item()))
    y.mul_(5).backward()
    assert (log, y.grad.item()) == ([5], 1)
    with pytest.warns(UserWarning, match="not a leaf"):
        assert (y * 1).grad is None


def test_a_retained_gradient_survives_reshaping_and_is_filled_by_grad(t):
    x = leaf(t, 1)
    y = x * 2
    y.retain_grad()
    t.autograd.grad(y.unsqueeze_(0).sum() * 3, x)
    assert (y.grad.item(), x.grad) == (3, None)


def test_modes_nest_decorate_and_belong_to_their_thread(t):
    x = leaf(t, 1)

    def is_recorded():
        return (x * 2).requires_grad

    @t.no_grad()
    def steps():
        yield (yield is_recorded())

    with t.no_grad(), ThreadPoolExecutor(1) as pool:
        assert not is_recorded() and pool.submit(is_recorded).result()
        assert t.enable_grad()(is_recorded)()
    generator = steps()
    assert (next(generator), is_recorded(), generator.send(7)) == (False, True, 7)
    assert not any(
        mode(is_recorded)() for mode in (t.no_grad, t.inference_mode, t.inference_mode())
    )
    assert not t.set_grad_enabled(False)(is_recorded)() and is_recorded()
    with t.set_grad_enabled(False):
        assert not t.is_grad_enabled()
    with t.inference_mode():
        made = t.ones(1)
        x.mul_(2)
    with pytest.raises(RuntimeError, match="Inference tensors cannot be saved"):
        made * x
    (x * x).backward()
    assert x.grad.item() == 4


def test_a_function_with_many_kinds_of_argument_and_output(t):
    def forward(ctx, x, scale, y):
        assert ctx.needs_input_grad == (True, False, False) and not t.is_grad_enabled()
        product, mask = x * y * scale, x * 0
        ctx.save_for_backward(x, None, product)
        ctx.mark_non_differentiable(mask)
        return product, "text", mask, x + 1

    def backward(ctx, grad, text, mask, unused):
        x, nothing, product = ctx.saved_tensors
        assert x is given and nothing is text is None and mask.item() == unused.item() == 0
        return (grad * product / x).float().expand(2, 1), None, None, None

    given = leaf(t, 2)
    product, text, mask, _ = function(t, forward, backward)(given, 3, t.tensor([5.0]))
    assert text == "text" and not mask.requires_grad and "CustomBackward" in repr(product)
    product.backward()
    assert (given.grad.item(), given.grad.dtype) == (30, t.float64)


def test_setup_context_and_second_derivatives(t):
    class Cube(t.autograd.Function):
        @staticmethod
        def forward(x, factor=1.0):
            return factor * x**3

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(inputs[0], output)

        @staticmethod
        def backward(ctx, grad):
            x, cube = ctx.saved_tensors
            return grad * 3 * cube / x, None

    x = leaf(t, 0.5, 2)
    assert t.autograd.gradcheck(Cube.apply, x)
    assert t.autograd.gradgradcheck(lambda x: Cube.apply(x, factor=2.0), x)
    wrong = with_backward(t, lambda ctx, grad: 2 * grad)
    assert not t.autograd.gradcheck(wrong, x, raise_exception=False)
    with pytest.raises(RuntimeError, match="Jacobian mismatch"):
        t.autograd.gradcheck(wrong, x)


def test_functions_that_change_or_return_their_input(t):
    def double(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    x = leaf(t, 1, 1)
    y = x * 1
    function(t, double, lambda ctx, grad: 2 * grad)(y[1:])
    reversal = function(t, lambda ctx, x: x, lambda ctx, grad: -grad)
    reversal(y).sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([1, 2], [-1, -2])
    with pytest.raises(RuntimeError, match="view"):
        reversal(x * 1).mul_(2)


def test_bad_gradients_from_a_function(t):
    for message, backward in {
        "incorrect number": lambda ctx, grad: (grad, grad),
        "invalid gradient": lambda ctx, grad: t.ones(3),
    }.items():
        with pytest.raises(RuntimeError, match=message):
            with_backward(t, backward)(leaf(t, 1, 2)).sum().backward()
    x = leaf(t, 1)
    with_backward(t, lambda ctx, grad: None)(x).backward()
    assert x.grad is None
    once = with_backward(t, t.autograd.function.once_differentiable(lambda ctx, grad: grad * 2))
    (slope,) = t.autograd.grad(once(x) ** 2, x, create_graph=True)
    with pytest.raises(RuntimeError, match="differentiate twice"):
        slope.backward()


def test_cycles_through_contexts_and_hooks_are_collected():
    def forward(ctx, x):
        ctx.output = x * 2
        return ctx.output

    def hooked():
        y = leaf(tw, 1) * 2
        y.register_hook(lambda grad: grad * y)
        return y

    for make in (lambda: function(tw, forward, None)(leaf(tw, 1)), hooked):
        gone, needed = weakref.ref(make()), make()
        downstream, needed = needed + 1, weakref.ref(needed)
        gc.collect()
        assert gone() is None and needed() is not None
        del downstream
        gc.collect()
        assert needed() is None


def nest(x, levels, visit):
    """Its slope is `levels`, which it finds by nesting that many backward passes."""

    def backward(ctx, grad):
        visit(levels)
        if levels == 1:
            return grad
        with tw.enable_grad():
            inner = leaf(tw, 0)
            nest(inner, levels - 1, visit).backward()
        return grad * (inner.grad + 1)

    return with_backward(tw, backward)(x)


def test_nesting_moves_to_another_thread_every_sixty_levels():
    x, threads = leaf(tw, 0), []
    nest(x, 2000, lambda _: threads.append(threading.get_ident())).backward()
    assert x.grad.item() == 2000 and threads[0] == threading.get_ident()
    assert np.flatnonzero(np.diff(threads)).tolist() == list(range(59, 1999, 60))


def test_an_exception_comes_back_from_the_depths_as_itself():
    trouble = KeyError("deep")

    def visit(left):
        if left == 50:
            raise trouble

    with pytest.raises(KeyError) as raised:
        nest(leaf(tw, 0), 200, visit).backward()
    assert raised.value is trouble and tw.is_grad_enabled()


def test_a_python_node_re_enters_itself_and_overlaps_in_threads(t):
    depth, both_inside = threading.local(), threading.Barrier(2, timeout=60)

    def backward(ctx, grad):
        depth.value = getattr(depth, "value", 0) + 1
        if depth.value < 5:
            y.backward(retain_graph=True)
        else:
            both_inside.wait()
        return grad

    x = leaf(t, 0)
    y = with_backward(t, backward)(x)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: y.backward(retain_graph=True), range(2)))
    assert x.grad.item() == 10


def test_threads_lose_no_update():
    x = tw.ones(5000, requires_grad=True)
    loss = (x * x).sum()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: loss.backward(retain_graph=True), range(200)))
        assert (x.grad == 400).all()
        x.grad = None
        racers = [pool.submit(loss.backward) for _ in range(8)]
    errors = [str(racer.exception()) for racer in racers if racer.exception()]
    assert len(errors) < 8 and all("second time" in error for error in errors)
    assert (x.grad == 2 * (8 - len(errors))).all()


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpoints_replay_dropout(t, use_reentrant):
    layers = t.nn.Sequential(*(m for _ in range(3) for m in (t.nn.Linear(4, 4), t.nn.Dropout())))
    x, found = t.rand(5, 4, requires_grad=True), []
    segmented = t.utils.checkpoint.checkpoint_sequential
    for run in (layers, lambda x: segmented(layers, 3, x, use_reentrant=use_reentrant)):
        t.manual_seed(0)
        layers.zero_grad()
        x.grad = None
        run(x).square().sum().backward()
        found.append([p.grad.tolist() for p in (x, *layers.parameters())] + t.rand(1).tolist())
    assert found[0] == found[1]


def test_only_the_form_that_is_not_reentrant_supports_grad(t):
    x, calls = leaf(t, 2), []
    run = t.utils.checkpoint.checkpoint
    y = run(lambda x: calls.append(1) or (x * x * x), x, use_reentrant=False)
    (slope,) = t.autograd.grad(y, x, create_graph=True)
    assert (slope.item(), len(calls), t.autograd.grad(slope, x)[0].item()) == (12, 2, 12)
    with pytest.raises(RuntimeError, match="incompatible"):
        t.autograd.grad(run(t.exp, x, use_reentrant=True), x)


def test_a_checkpoint_neither_loses_nor_falsifies_the_gradient_of_a_parameter():
    weight = leaf(tw, 3)
    checkpoint(lambda x: x * weight, tw.tensor([2.0]), use_reentrant=True).backward()
    assert weight.grad.item() == 2
    y = checkpoint(lambda x: x * weight, leaf(tw, 2))
    weight.detach().add_(1)
    with pytest.raises(RuntimeError, match="inplace"):
        y.backward()


def test_a_branch_that_where_hides_still_gives_its_nan():
    x = leaf(tw, 0)
    tw.where(x > 0, x.sqrt(), 0).backward()
    assert x.grad.isnan()


def test_a_long_chain_is_differentiated_and_dropped_without_recursion(child):
    child("""
        class Same(tw.autograd.Function):
            forward = backward = staticmethod(lambda ctx, x: x + 0)
        x = tw.ones(1, requires_grad=True)
        for step in (lambda y: y * x, lambda y: y[:], Same.apply):
            for is_differentiated in (False, True):
                y = x
                for _ in range(30_000):
                    y = step(y)
                if is_differentiated:
                    y.backward()
        assert x.grad == 30_003
    """)


def test_anomaly_mode_names_the_operation_and_its_line():
    x = leaf(tw, 0)
    with tw.autograd.detect_anomaly():
        x.sqrt().backward()
        hidden = tw.where(x > 0, x.sqrt(), 0)
        with (
            pytest.warns(UserWarning, match=r"hidden = tw\.where"),
            pytest.raises(RuntimeError, match=r"SqrtBackward.*nan"),
        ):
            hidden.backward()
    assert x.grad.item() == np.inf and not tw.is_anomaly_enabled()


@pytest.mark.parametrize("name", ["jacobian", "hessian", "vjp", "jvp", "vhp", "hvp"])
def test_derivatives_of_functions_equal_pytorchs(name):
    torch = pytest.importorskip("torch")

    def flat(tree):
        return [x for part in tree for x in flat(part)] if isinstance(tree, tuple) else [tree]

    def run(t):
        def pair(a, b):
            return a * b.sin(), (a * a).sum(0)

        def one(a, b):
            return (a * b).exp().sum()

        inputs = (t.tensor([[1.0, 2.0], [3.0, 0.5]]), t.tensor([0.1, 0.2]))
        vectors = [inputs] if name.endswith("p") else []
        derivative = getattr(t.autograd.functional, name)
        return flat(derivative(one if "h" in name else pair, inputs, *vectors))

    for ours, theirs in zip(run(tw), run(torch), strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-5, strict=True)


def test_the_collector_may_run_while_a_tensor_is_being_made(child):
    child("""
        import gc
        gc.set_threshold(1)
        assert len([tw.nn.Parameter(row) for row in tw.zeros(300, 2).unbind()]) == 300
    """)


def test_freezing_holds_from_then_on_and_keeps_hooks(t):
    x = leaf(t, 1)
    x.register_hook(lambda grad: grad * 10)
    y = x * 2
    x.requires_grad_(False)
    y.backward()
    assert x.grad is None
    x.data = x.data.float()
    (x.requires_grad_() * 2).backward()
    assert x.grad.item() == 20


def test_assigning_the_same_data_keeps_views_linked(t):
    x = leaf(t, 1, 1)
    y = x * 2
    first = y[:1]
    y.data = y.data
    first.mul_(3)
    y.sum().backward()
    assert x.grad.tolist() == [6, 2]


def test_callbacks_may_write_to_the_gradient_of_a_mean():
    x = leaf(tw, 1, 1)
    y = with_backward(tw, lambda ctx, grad: grad.index_fill_(0, tw.tensor([0]), 7))(x)
    y.mean().backward()
    assert x.grad.tolist() == [7, 0.5]
