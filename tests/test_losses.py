"""A user's own loss, against the built-in objectives and PyTorch's derivatives."""

import copy
import json
import math
import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.base import clone
from support import close, coarse, same

import tensorwood as tw
import tensorwood.boost as xgb
from tensorwood import nn


def logistic(margin, label):
    p = margin.sigmoid()
    return -(label * p.log() + (1 - label) * (1 - p).log())


def focal(margin, label, gamma=2):
    p = margin.sigmoid()
    hit = label * p + (1 - label) * (1 - p)
    return -((1 - hit) ** gamma) * hit.log()


def pinball(margin, label, level=0.8):
    return (level * (label - margin)).maximum((level - 1) * (label - margin))


def cauchy(margin, label):
    return ((margin - label) ** 2).log1p()


def gaussian(margin, label):
    return margin[:, 1] + ((label - margin[:, 0]) / margin[:, 1].exp()) ** 2 / 2


def costly(margin, label, cost):
    return cost * logistic(margin, label)


def fair(margin, label, group):
    p = margin.sigmoid()
    return logistic(margin, label) + 20 * (p[group > 0.5].mean() - p[group <= 0.5].mean()) ** 2


def fit(objective, x, y, rounds=8, weight=None, **params):
    params = {"objective": objective, "max_depth": 3} | params
    return xgb.train(params, xgb.DMatrix(x, y, weight=weight), rounds)


def smooth(rows=2400, noise=0.5):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 3))
    return x, 2 * x[:, 0] + np.sin(2 * x[:, 1]) + noise * rng.normal(size=rows) + 3


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("task", "name", "function", "output"),
    [
        ("logistic", "binary:logistic", logistic, tw.sigmoid),
        ("poisson", "count:poisson", lambda m, y: m.exp() - y * m.exp().log(), tw.exp),
        ("squared", "reg:squarederror", lambda m, y: nn.functional.mse_loss(m, y) / 2, None),
    ],
)
def test_written_by_hand_it_is_the_built_in_objective(task, name, function, output, weighted):
    x, y = coarse(task)
    weight = np.random.default_rng(0).integers(0, 4, len(y)) if weighted else None
    ours = fit(xgb.Loss(function, output), x, y, 20, weight)
    built_in = fit(name, x, y, 20, weight, max_delta_step=0)
    close(ours.inplace_predict(x), built_in.inplace_predict(x), 1e-5)


def cases(torch):
    """Losses over either library, each with the labels that it takes and its margins."""
    f = torch.nn.functional

    def smoothed(margin, label):
        chances = margin.softmax(1).gather(1, label.long()[:, None]).squeeze(1)
        return -chances.log() * torch.tensor([1.0, 2.0, 5.0])[label.long()]

    def in_place(margin, label):
        loss = (margin - label).square()
        loss *= torch.where((label > 0) | (margin > 1), 2.0, 0.5)
        loss += margin.detach() * margin
        return loss

    def student(margin, label):
        mean, scale, freedom = margin[:, 0], margin[:, 1].exp(), f.softplus(margin[:, 2]) + 1
        tail = (freedom + 1) / 2 * (((label - mean) / scale) ** 2 / freedom).log1p()
        return tail + scale.log() + (freedom / 2).lgamma() - ((freedom + 1) / 2).lgamma()

    def focal_of_entropy(margin, label):
        entropy = f.binary_cross_entropy_with_logits(margin, label, reduction="none")
        return (1 - (-entropy).exp()) ** 1.5 * entropy

    def quantiles(margin, label):
        miss, levels = label[:, None] - margin, torch.tensor([0.1, 0.5, 0.9])
        return torch.max(levels * miss, (levels - 1) * miss).sum(1) + margin.square().mean(1)

    costs = torch.tensor([[0.0, 1, 4], [2, 0, 1], [9, 3, 0]])
    return {
        "focal": (focal, "binary", 1),
        "focal 1.5": (lambda m, y: focal(m, y, 1.5), "binary", 1),
        "focal of entropy": (focal_of_entropy, "binary", 1),
        "cloglog": (lambda m, y: (1 - y) * m.exp() - y * (1 - (-m.exp()).exp()).log(), "binary", 1),
        "probit": (lambda m, y: -torch.special.ndtr((2 * y - 1) * m).log(), "binary", 1),
        "brier": (lambda m, y: (1 / (1 + (-m).exp()) - y) ** 2, "binary", 1),
        "squared hinge": (lambda m, y: (1 - (2 * y - 1) * m).relu() ** 2, "binary", 1),
        "entropy": (
            lambda m, y: f.binary_cross_entropy(m.sigmoid(), y, reduction="sum"),
            "binary",
            1,
        ),
        "cauchy": (cauchy, "real", 1),
        "pinball": (pinball, "real", 1),
        "log cosh": (lambda m, y: (m - y).cosh().log(), "real", 1),
        "huber": (torch.nn.HuberLoss(reduction="none", delta=0.7), "real", 1),
        "smooth l1": (lambda m, y: f.smooth_l1_loss(m, y, reduction="none", beta=2), "real", 1),
        "welsch": (lambda m, y: -(-((m - y) ** 2)).exp().sum() / 2, "real", 1),
        "clamped root": (lambda m, y: (m - y).clamp(min=0).sqrt(), "real", 1),
        "in place": (in_place, "real", 1),
        "tweedie": (lambda m, y: 2 * y * (-m / 2).exp() + 2 * (m / 2).exp(), "count", 1),
        "poisson": (lambda m, y: f.poisson_nll_loss(m, y, reduction="none"), "count", 1),
        "gaussian": (gaussian, "real", 2),
        "variance": (
            lambda m, y: f.gaussian_nll_loss(m[:, 0], y, m[:, 1].exp(), reduction="none"),
            "real",
            2,
        ),
        "student": (student, "real", 3),
        "quantiles": (quantiles, "real", 3),
        "classes": (
            lambda m, y: f.cross_entropy(m, y.long(), reduction="none", label_smoothing=0.1),
            "count",
            3,
        ),
        "gathered": (smoothed, "count", 3),
        "one hot": (lambda m, y: m.logsumexp(1) - (f.one_hot(y.long(), 3) * m).sum(-1), "count", 3),
        "expected cost": (lambda m, y: (m.softmax(-1) * costs[y.long()]).sum(1), "count", 3),
    }


@pytest.mark.parametrize("name", cases(tw))
def test_derivatives_match_pytorch(name):
    torch = pytest.importorskip("torch")
    (ours, kind, count), (theirs, *_) = cases(tw)[name], cases(torch)[name]
    rng = np.random.default_rng(0)
    margin = rng.uniform(-2, 2, (60, count)).astype("float32").squeeze()
    label = {"binary": rng.integers(0, 2, 60), "count": rng.integers(0, 3, 60)}
    label = label.get(kind, rng.normal(size=60)).astype("float32")
    loss = xgb.Loss(ours, margins=count)
    assert loss.is_formula

    at = torch.tensor(margin, dtype=torch.float64, requires_grad=True)
    total = theirs(at, torch.tensor(label, dtype=torch.float64)).sum()
    (first,) = torch.autograd.grad(total, at, create_graph=True)
    second = np.zeros((60, count))
    for k in range(count if first.requires_grad else 0):
        (column,) = torch.autograd.grad(first.view(60, -1)[:, k].sum(), at, retain_graph=True)
        second[:, k] = column.view(60, -1)[:, k]
    assert loss.values(margin, label).sum() == pytest.approx(total.item(), rel=1e-4)
    for got, want in zip(loss.derivatives(margin, label), (first.detach(), second), strict=True):
        np.testing.assert_allclose(got.reshape(want.shape), want, rtol=2e-4, atol=2e-5)


@pytest.mark.parametrize(
    "function",
    [
        logistic,
        focal,
        lambda m, y: focal(m, y, 0.5),
        lambda m, y: -tw.where(y == 1, m.sigmoid(), 1 - m.sigmoid()).log(),
        lambda m, y: -y * (1 / (1 + (-m).exp())).log() - (1 - y) * (-m.sigmoid()).log1p(),
        lambda m, y: (1 + m.exp()).log() - y * m,
    ],
)
def test_a_naive_loss_keeps_its_digits_at_large_margins(function):
    loss, margin = xgb.Loss(function), np.linspace(-100, 100, 2001)
    for label in (0, 1):
        labels, wrongness = np.full(len(margin), label), margin * (1 - 2 * label)
        value, first, second = loss.values(margin, labels), *loss.derivatives(margin, labels)
        assert np.isfinite([value, first, second]).all()
        far = np.abs(margin) > 25
        np.testing.assert_allclose(value[far], wrongness[far].clip(0), atol=1e-4, rtol=1e-5)
        np.testing.assert_allclose(first[far], (wrongness[far] > 0) * (1 - 2 * label), atol=1e-5)
        np.testing.assert_allclose(second[far], 0, atol=1e-5)


@pytest.mark.parametrize("scale", [0.001, 1, 1000])
def test_flat_and_concave_losses_train_at_any_scale(scale):
    x, y = smooth()
    y = y * scale

    def held_out(objective, **params):
        model = fit(objective, x[:1200], y[:1200], 40, max_depth=4, **params)
        return model.inplace_predict(x[1200:])

    loss = xgb.Loss(pinball)
    built_in = held_out("reg:quantileerror", quantile_alpha=0.8)
    ours, theirs = (loss.values(p, y[1200:]).mean() for p in (held_out(loss), built_in))
    assert ours < 1.05 * theirs
    constant = np.abs(y[1200:] - np.median(y)).mean()
    assert np.abs(held_out(xgb.Loss(cauchy)) - y[1200:]).mean() < constant / 3


@pytest.mark.parametrize("scale", [0.001, 1000])
def test_a_mean_and_a_scale_are_both_learnt(scale):
    x, mean = smooth(noise=0)
    spread = np.where(x[:, 2] > 0, 2, 0.4)
    y = (mean + spread * np.random.default_rng(1).normal(size=len(x))) * scale
    loss = xgb.Loss(gaussian, lambda m: (m[:, 0], m[:, 1].exp()), margins=2)
    close(fit(loss, x, y, 0).inplace_predict(x[:1]), [[y.mean(), y.std()]], 1e-5)
    got = fit(loss, x, y, 40, max_depth=2).inplace_predict(x) / scale
    assert np.abs(got[:, 0] - mean).mean() < 0.3
    assert np.median(np.abs(np.log(got[:, 1] / spread))) < 0.15


def test_the_intercept_is_the_best_constant():
    x, y = smooth(500)
    weight = np.arange(500) % 3

    def start(function, y):
        return fit(xgb.Loss(function), x, y, 0, weight).inplace_predict(x[:1])[0]

    assert abs(np.average(y < start(pinball, y), weights=weight) - 0.8) < 0.005
    mean = np.average(y**2 * 1e4, weights=weight)
    assert start(lambda m, y: m.exp() - y * m, y**2 * 1e4) == pytest.approx(math.log(mean))
    assert start(lambda m, y: m - y * m.log(), y**2 * 1e4) == pytest.approx(mean)
    # No constant is best where it pays to call every row positive.
    assert start(lambda m, y: 9 * y * (1 - m.sigmoid()) + (1 - y) * m.sigmoid(), y > 3) == 0


def test_it_is_the_default_metric_and_others_score_its_output():
    x, y = coarse("logistic", 400)
    weight, cost = np.arange(400) % 3, 1 + np.arange(400) % 5
    data, loss = xgb.DMatrix(x, np.c_[y, cost], weight=weight), xgb.Loss(costly, tw.sigmoid)
    log = {}
    model = xgb.train({"objective": loss}, data, 3, evals=[(data, "all")], evals_result=log)
    margin = model.predict(data, output_margin=True)
    mean = np.average(loss.values(margin, y, cost), weights=weight)
    assert log["all"]["loss"][-1] == pytest.approx(mean)
    model.set_param("eval_metric", ["logloss", "error"])
    plain = np.average(xgb.Loss(logistic).values(margin, y), weights=weight)
    wrong = np.average((margin > 0) != y, weights=weight)
    assert dict(model._evaluate(data)) == pytest.approx({"logloss": plain, "error": wrong})
    with pytest.raises(ValueError, match="1 for `label`, then `cost`"):
        fit(loss, x, y)


def test_it_works_wherever_an_objective_does():
    x, y = coarse("logistic", 300)
    loss, data = xgb.Loss(focal, tw.sigmoid), xgb.DMatrix(x, y)
    want = fit(loss, x, y, 4).predict(data)
    same(xgb.train({"max_depth": 3}, data, 4, obj=loss).predict(data), want)
    for kind in (xgb.XGBRegressor, xgb.XGBClassifier):
        model = clone(kind(objective=loss, n_estimators=4, max_depth=3)).fit(x, y)
        same(model.get_booster().predict(data), want)
    same(model.predict_proba(x)[:, 1], want)
    ranker = xgb.XGBRanker(objective=loss, n_estimators=4, max_depth=3)
    same(ranker.fit(x, y, group=[100, 200]).predict(x), want)
    folds = xgb.cv({"objective": loss}, data, 50, early_stopping_rounds=2)
    assert len(folds) < 50
    assert folds["test-loss-mean"].iloc[-1] == folds["test-loss-mean"].min()
    # Each of several targets is a problem of its own.
    both = fit(loss, x, np.c_[y, 1 - y], 4).predict(data)
    same(both[:, 0], want)
    close(both[:, 1], 1 - want, 1e-5)


@pytest.mark.parametrize(
    "method",
    [
        {"tree_method": "exact"},
        {"tree_method": "approx"},
        {"booster": "gblinear", "max_depth": None},
        {"rate_drop": 0.3},
        {"multi_strategy": "multi_output_tree"},
    ],
)
def test_every_method_takes_it(method):
    x, y = coarse("logistic", 300)
    y = np.c_[y, x[:, 1] > 0] if "multi_strategy" in method else y
    ours = fit(xgb.Loss(logistic, tw.sigmoid), x, y, 4, base_score=0, **method)
    built_in = fit("binary:logistic", x, y, 4, base_score=0.5, **method)
    close(ours.inplace_predict(x), built_in.inplace_predict(x), 1e-5)


def test_a_classifier_keeps_its_classes_and_takes_columns(tmp_path):
    x, y = coarse("softprob", 300)
    names = np.array(["low", "mid", "top"])[y]

    def entropy(margin, label, cost):
        return cost * nn.functional.cross_entropy(margin, label.long(), reduction="none")

    loss = xgb.Loss(entropy, lambda m: m.softmax(1), margins=3)
    given = pd.DataFrame({"name": names, "cost": np.where(y == 1, 1e-3, 1)})
    model = xgb.XGBClassifier(objective=loss, n_estimators=5, eval_metric="merror")
    model.fit(x, given, eval_set=[(x, given)], verbose=False)
    assert np.mean(model.predict(x) == "mid") < np.mean(names == "mid") / 2
    wrong = model.evals_result()["validation_0"]["merror"][-1]
    assert wrong == pytest.approx(np.mean(model.predict(x) != names))
    model.save_model(tmp_path / "model.json")
    loaded = xgb.XGBClassifier()
    loaded.load_model(tmp_path / "model.json")
    assert loaded.objective == loss
    same(loaded.predict(x), model.predict(x))
    same(loaded.predict_proba(x), model.predict_proba(x))
    with pytest.raises(ValueError, match="margins=3"):
        xgb.XGBClassifier(objective=xgb.Loss(focal)).fit(x, names)
    assert model.score(x, given) == model.score(x, names) == pytest.approx(1 - wrong)
    rows = xgb.DMatrix(x, np.c_[y, given["cost"]])
    assert len(xgb.cv({"objective": loss}, rows, 2, stratified=True)) == 2


def test_an_estimator_goes_on_with_the_objective_of_the_model_that_it_is_given(xy):
    x, counts = xy[0], np.abs(xy[1]).round()

    def fit(rounds, start=None, **params):
        model = xgb.XGBRegressor(n_estimators=rounds, **params)
        return model.fit(x, counts, xgb_model=start)

    loss = xgb.Loss(lambda m, y: m.exp() - y * m, tw.exp)
    same(fit(1, fit(2, objective=loss)).predict(x), fit(3, objective=loss).predict(x))
    with pytest.warns(UserWarning, match="count:poisson"):
        longer = fit(1, fit(2, objective="count:poisson"))
    same(longer.predict(x), fit(3, objective="count:poisson").predict(x))


def test_ordinal_and_log_cosh_losses_keep_their_slopes_far_out():
    margin = np.array([-100, -38, 35, 100.0])
    ordinal = xgb.Loss(lambda m, y: -((m + 1).sigmoid() - m.sigmoid()).log())
    np.testing.assert_allclose(ordinal.derivatives(margin, 0 * margin)[0], np.sign(margin), 1e-4)
    log_cosh = xgb.Loss(lambda m, y: (m - y).cosh().log())
    residual = np.array([-5000, -0.5, 3, 5000])
    np.testing.assert_allclose(
        log_cosh.derivatives(residual, 0 * margin)[0], np.tanh(residual), 1e-5
    )
    exact = np.logaddexp(residual, -residual) - np.log(2)
    np.testing.assert_allclose(log_cosh.values(residual, 0 * margin), exact, 1e-5)


def test_a_negative_label_indexes_from_the_end():
    loss = xgb.Loss(lambda m, y: tw.tensor([1.0, 5.0])[y.long()] * (m - y) ** 2)
    assert loss.values([0.0, 0.0], [-1.0, -2.0]).tolist() == [5, 4]


@pytest.mark.parametrize("function", [focal, pinball, fair])
def test_a_saved_model_predicts_and_resumes_without_its_code(function, tmp_path, child):
    x, y = coarse("logistic", 700)
    y = np.c_[y, x[:, 0] > 0] if function is fair else y
    loss = xgb.Loss(function, tw.sigmoid)
    half, whole = fit(loss, x, y, 3), fit(loss, x, y, 6)
    half.save_model(tmp_path / "half.json")
    assert __file__ not in (tmp_path / "half.json").read_text()
    np.savez(tmp_path / "data.npz", x=x, y=y, want=half.inplace_predict(x))
    child("""
        x, y, want = np.load("data.npz").values()
        same(xgb.Booster(model_file="half.json").inplace_predict(x), want)
        xgb.train({}, xgb.DMatrix(x, y), 3, xgb_model="half.json").save_model("whole.ubj")
        assert "tensorwood.jit" not in sys.modules
        """)
    assert (tmp_path / "whole.ubj").read_bytes() == whole.save_raw()
    theirs = xgboost.Booster(model_file=tmp_path / "half.json")
    close(theirs.inplace_predict(x), half.inplace_predict(x, predict_type="margin"))
    configured = xgb.Booster()
    configured.load_config(half.save_config())
    for twin in (pickle.loads(pickle.dumps(half)), copy.deepcopy(half), half[:], configured):
        assert twin.loss == loss
    assert xgb.Booster(model_file=theirs.save_raw()).loss == loss


@pytest.mark.parametrize("function", [focal, cauchy])
def test_threads_simd_and_rows_without_weight_change_no_byte(function):
    x, y = coarse("logistic" if function is focal else "squared", 20_000)
    loss, weight = xgb.Loss(function), np.arange(len(y)) % 4 > 0
    models = [fit(loss, x[weight], y[weight], 2, nthread=1), fit(loss, x, y, 2, weight, nthread=3)]
    with tw.knobs.patch("simd", "scalar"):
        models.append(fit(loss, x[weight], y[weight], 2))
    assert len({bytes(model.save_raw()) for model in models}) == 1


def test_a_loss_that_couples_rows_goes_through_autograd():
    torch = pytest.importorskip("torch")
    x, y = coarse("logistic", 400)
    group, loss = (x[:, 0] > 0).astype("float32"), xgb.Loss(fair, tw.sigmoid)
    assert not loss.is_formula
    at, given = torch.tensor(x[:, 1]), (torch.tensor(y), torch.tensor(group))
    first, second = loss.derivatives(x[:, 1], y, group)
    close(first, torch.func.grad(lambda m: fair(m, *given).sum())(at).numpy(), 1e-4)
    diagonal = torch.func.hessian(lambda m: fair(m, *given).sum())(at).diagonal()
    assert second.mean() == pytest.approx(diagonal.mean().item(), rel=0.1)

    def gap(model):
        p = model.inplace_predict(x)
        assert np.mean((p > 0.5) == y) > 0.65
        return abs(p[group == 1].mean() - p[group == 0].mean())

    assert gap(fit(loss, x, np.c_[y, group], 30, eta=0.1)) < gap(fit("binary:logistic", x, y)) / 3


def test_one_number_for_all_rows_is_a_loss_too():
    x, y = smooth(300)
    loss = xgb.Loss(lambda m, y: ((m - y) ** 2).mean().sqrt())
    assert np.abs(fit(loss, x, y, 20).inplace_predict(x) - y).mean() < 0.5
    with pytest.raises(ValueError, match="sample weights cannot apply"):
        fit(loss, x, y, weight=np.arange(300))


def test_a_branch_on_values_is_kept():
    def branching(margin, label):
        if label.max() > 5:
            return (margin - label).abs()
        return (margin - label) ** 2

    loss = xgb.Loss(branching)
    same(loss.values([0, 0], [2, 3]), [4, 9])
    same(loss.values([0, 0], [2, 7]), [2, 7])


def test_a_loss_that_no_shift_changes_starts_at_zero():
    def cox(margin, time):
        ordered = margin[time.argsort(descending=True)]
        return (ordered.exp().cumsum(0).log() - ordered).sum()

    x, y = smooth(300)
    for unit in (1, 2, 3, 5):
        config = json.loads(fit(xgb.Loss(cox), x, unit * np.exp(-y / 2), 1).save_config())
        assert json.loads(config["learner"]["learner_model_param"]["base_score"]) == [0]


def test_a_gradient_that_is_not_finite_names_its_round_and_row():
    x, y = smooth(100)
    y = np.abs(y)
    y[37] = -1
    loss = xgb.Loss(lambda m, y: (m - y.sqrt()) ** 2)
    with pytest.raises(ValueError, match="in round 0, row 37 has gradient NaN"):
        fit(loss, x, y)
    assert fit(loss, x, y, weight=y > 0).num_boosted_rounds() == 8


class Reversed(tw.autograd.Function):
    forward = staticmethod(lambda context, x: x * 1)
    backward = staticmethod(lambda context, grad: -grad)


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: xgb.Loss("focal"), "takes functions"),
        (lambda: xgb.Loss(lambda margin: margin), "takes `margin` and `label`"),
        (lambda: xgb.Loss(focal, margins=0), "from 1 to 1024 margins"),
        (lambda: xgb.Loss(lambda m, y: (m[:, None] - y) ** 2), "a value for each row"),
        (lambda: xgb.Loss(lambda m, y: (m, y)), "a tensor of floats"),
        (lambda: xgb.Loss(lambda m, y: y * 2), "no gradient"),
        (lambda: xgb.Loss(lambda m, y: (m > y).float()), "no gradient"),
        (lambda: xgb.Loss(lambda m, y: Reversed.apply(m - y) * m), "not its `backward`"),
        (lambda: xgb.Loss(focal, lambda m: m - m.mean()), "each row's own margins"),
        (lambda: xgb.Loss(lambda m, y: (m - y + tw.randn_like(m)) ** 2), "is random"),
        (
            lambda: (
                xgb.XGBClassifier(objective=xgb.Loss(focal, tw.exp), n_estimators=1)
                .fit([[0]] * 40, [0, 1, 1, 1] * 10)
                .predict_proba([[0]])
            ),
            "is no probability",
        ),
        (lambda: xgb.Booster({"objective": "custom"}), "give a `Loss`"),
        (
            lambda: fit("reg:squarederror", [[1]], [1], eval_metric="loss").eval(
                xgb.DMatrix([[1]], [1])
            ),
            "does not suit",
        ),
    ],
)
def test_misuse_is_refused(make, complaint):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=complaint):
        make()


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("input 1", "input 2", "not valid"),
        ("sub 0 1", "sub 0 9", "not valid"),
        ("sub 0 1", "sub 0", "not valid"),
        ("sub 0 1", "shl 0 1", "not valid"),
        ("sub 0 1", "sub 0 1" + ",neg 0" * 9000, "more than 8192 steps"),
        ("margins=1", "margins=99999999", "from 1 to 1024"),
        ("margins=1", "margins=2", "not the margins of its loss"),
        ("formula=", "program=", "not the text of a loss"),
    ],
    ids=lambda text: text[:16],
)
def test_a_damaged_formula_is_refused(old, new, complaint, xy):
    document = json.loads(fit(xgb.Loss(cauchy), *xy, 1).save_raw("json"))
    attributes = document["learner"]["attributes"]
    assert old in attributes["tensorwood"]
    attributes["tensorwood"] = attributes["tensorwood"].replace(old, new)
    with pytest.raises(ValueError, match=complaint):
        xgb.Booster(model_file=json.dumps(document).encode())
