"""Cases that call the package with odd arguments. Any exception will do, but not a panic."""

import ast
import contextlib
import functools
import inspect
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
from mutations import FLOATS, HUGE, SMALL, STRANGERS
from odd_files import WORDS, Y, boosters, losses

import tensorwood as tw
import tensorwood.boost as xgb
from tensorwood import _native

DTYPES = [tw.float32, tw.int64, tw.float64, tw.bool, tw.float16, tw.bfloat16, tw.uint8, tw.int32]
DTYPES += [tw.int8, tw.uint64, tw.string]
CHOICES = [
    "mean",
    "sum",
    "none",
    "max",
    "amax",
    "prod",
    "tanh",
    "trunc",
    "floor",
    "reflect",
    "replicate",
    "circular",
    "constant",
    "same",
    "valid",
    "left",
    "nearest",
    "linear",
    "ij",
    "xy",
    "fro",
    "cpu",
    "ij,jk->ik",
    "ii->i",
    "...i,...i",
    "i->ii",
    "é",
]


def integer(rng):
    return rng.choice(rng.choice([[0, 1, -1, 2]] * 4 + [SMALL, HUGE]))


def real(rng):
    return rng.choice([rng.choice(FLOATS), integer(rng), rng.random()])


def shape(rng):
    return [rng.choice([0, 1, 1, 2, 2, 3]) for _ in range(rng.choice([0, 1, 1, 2, 2, 2, 3, 3, 4]))]


def tensor(rng, like=None):
    """Often shaped like another, so that a call gets past its first checks."""
    sizes, dtype = shape(rng), rng.choice(rng.choice([DTYPES[:2], DTYPES]))
    if like is not None and like.numel() < 100 and max(like.shape, default=0) < 100:
        sizes = rng.choice([sizes, *[list(like.shape)] * 3, like.shape[:1], like.shape[1:2]])
        dtype = rng.choice([dtype, like.dtype, like.dtype, tw.int64])
    draw = rng.choice([lambda _: rng.randrange(2)] * 2 + [integer, real])
    values = np.array([draw(rng) for _ in range(int(np.prod(sizes)))]).reshape(sizes)
    made = tw.tensor(values.astype(str)) if dtype == tw.string else tw.tensor(values).to(dtype)
    kind = rng.random()
    if kind < 0.06:
        # It is empty, however long its other dimensions are.
        sizes = [*sizes[:2], 0, rng.choice([*HUGE[:-3], 2**55])]
        rng.shuffle(sizes)
        made = made.flatten()[:0].reshape(sizes)
    elif kind < 0.16 and made.ndim:
        made = made.transpose(0, -1) if kind < 0.11 else made[..., :1].expand(made.shape)
    return made.requires_grad_(made.is_floating_point() and rng.random() < 0.5)


def anything(rng, like=None):
    makers = [integer, real, tensor, shape, array, lambda _: rng.choice(STRANGERS + CHOICES)]
    makers.append(lambda _: range(rng.choice([2, 2**40])))
    return rng.choice([*makers, lambda _: [integer(rng), tensor(rng, like)]])(rng)


def index(rng, like):
    def part():
        ends = (rng.choice([None, integer(rng)]) for _ in range(3))
        return rng.choice([integer(rng), slice(*ends), None, ..., tensor(rng, like), shape(rng)])

    return tuple(part() for _ in range(rng.randrange(4)))


def argument(rng, annotation, like):
    """Mostly one that the annotation allows."""
    makers = {
        "Tensor": lambda: tensor(rng, like),
        "Sequence[Tensor]": lambda: [tensor(rng, like) for _ in range(rng.randrange(4))],
        "int": lambda: integer(rng),
        "Sequence[int]": lambda: [integer(rng) for _ in shape(rng)],
        "float": lambda: real(rng),
        "Sequence[float]": lambda: [real(rng) for _ in shape(rng)],
        "bool": lambda: rng.random() < 0.5,
        "str": lambda: rng.choice(CHOICES),
        "dtype": lambda: rng.choice(DTYPES),
        "None": lambda: None,
        "Any": lambda: rng.choice([index, anything])(rng, like),
    }
    make = makers.get(rng.choice(annotation.split(" | ")), lambda: None)
    return make() if rng.random() < 0.97 else anything(rng, like)


def brief(value):
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(brief, value))}]"
    if isinstance(value, tw.Tensor) and not value.numel():
        return f"empty({list(value.shape)}, {value.dtype})"
    with contextlib.suppress(Exception):
        return " ".join(repr(value).split())[:200]
    return type(value).__name__


def call(tell, function, *arguments, **keywords):
    """The result, or None if the call is refused."""
    shown = [*map(brief, arguments), *(f"{k}={brief(v)}" for k, v in keywords.items())]
    tell(f"{getattr(function, '__qualname__', function)}({', '.join(shown)})")
    with contextlib.suppress(Exception):
        return function(*arguments, **keywords)


def differentiate(result):
    for part in result[:3] if isinstance(result, tuple | list) else [result]:
        if isinstance(part, tw.Tensor) and part.requires_grad and part.numel() < 1000:
            part.sum().backward(retain_graph=True)


def operations():
    known = []
    for name, overloads in _native.describe_functions():
        with contextlib.suppress(AttributeError):
            function = functools.reduce(getattr, name.split("."), tw)
            this = [{"annotation": "Tensor", "default": None}] * name.startswith("Tensor.")
            known += [(function, this + parameters) for parameters, *_ in overloads]

    def case(rng, tell):
        (function, parameters), arguments, keywords, first = rng.choice(known), [], {}, None
        with contextlib.suppress(Exception):
            for parameter in parameters:
                value = argument(rng, parameter["annotation"], first)
                if first is None and isinstance(value, tw.Tensor):
                    first = value = value.clone() if rng.random() < 0.3 else value
                if parameter["default"] is None and not (keywords or parameter.get("is_keyword")):
                    arguments.append(value)
                elif parameter["default"] is None or rng.random() < 0.4:
                    keywords[parameter["name"]] = value
            differentiate(call(tell, function, *arguments, **keywords))

    return case


def array(rng):
    """Something that might be taken for a table or a column."""
    sizes = rng.choice([shape(rng), [24], [24], [24, 3], [24, 3], [24, rng.randrange(3)], [0, 3]])
    draw = rng.choice([lambda _: rng.randrange(3)] * 2 + [integer, real])
    values = np.array([draw(rng) for _ in range(int(np.prod(sizes)))]).reshape(sizes)
    values = values.astype(
        rng.choice([values.dtype, "f4", rng.choice("?bQeOUSDg"), ">f8", "M8[s]"])
    )
    makers = [
        lambda: values.tolist(),
        lambda: values[::-1].T,
        lambda: pd.DataFrame(values),
        lambda: pd.DataFrame(values).astype("category"),
        lambda: scipy.sparse.coo_array(values).asformat(rng.choice(["csr", "csc", "coo"])),
        lambda: scipy.sparse.csr_array((24, rng.choice(HUGE[:-1]))),
        lambda: np.empty((rng.choice(HUGE[:-3]), 0))[:: rng.choice([1, -1])],
        lambda: np.empty((0, rng.choice(HUGE[:-3]))),
        lambda: tw.tensor(values),
    ]
    with contextlib.suppress(Exception):
        return rng.choice(makers)() if rng.random() < 0.4 else values
    return values


def parameters(rng, defaults):
    def value(default):
        if default[:1].isalpha():
            return rng.choice([*WORDS, *losses(), True, False, "mean", "gradient_based", "thrifty"])
        return rng.choice([integer, integer, real, shape, lambda _: [shape(rng)], anything])(rng)

    return {name: value(defaults[name]) for name in rng.sample(list(defaults), rng.randint(1, 2))}


def training():
    known = list(boosters())
    defaults = dict(xgb.Booster()._params())
    defaults |= dict.fromkeys(["updater", "eval_metric"], "word")
    unset = "eta lambda max_delta_step base_score quantile_alpha expectile_alpha"
    unset += " lambdarank_num_pair_per_sample monotone_constraints interaction_constraints"
    defaults |= dict.fromkeys(unset.split(), "0")
    del defaults["device"]

    def case(rng, tell):
        booster, x, data = rng.choice(known)
        params = dict(booster._params()) | (odd := parameters(rng, defaults))
        if rng.random() < 0.3:
            fields = [
                "label",
                "weight",
                "base_margin",
                "qid",
                "label_lower_bound",
                "feature_weights",
            ]
            info = {"label": Y, rng.choice(fields): array(rng)}
            kind = rng.choice([xgb.DMatrix, xgb.QuantileDMatrix])
            data = call(tell, kind, rng.choice([x, x, array(rng)]), **info)
            params, odd = dict(booster._params()), info
        tell(f"train with {params['objective']} and {brief(odd)}")
        with contextlib.suppress(Exception):
            start = rng.choice([None, None, booster])
            booster = xgb.train(params, data, 2, evals=[(data, "")], xgb_model=start)
            booster.predict(data, pred_contribs=True)
            pickle.dumps(booster)

    return case


def call_any(rng, tell, function, make):
    """Calls it with what `make` gives for each parameter's name, or for None if it tells none."""
    try:
        named = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return call(tell, function, *(make(None) for _ in range(rng.randrange(4))))
    arguments, keywords = [], {}
    for parameter in named:
        if parameter.kind == parameter.VAR_POSITIONAL:
            arguments += [make(None) for _ in range(rng.randrange(3))]
        elif parameter.default is parameter.empty and parameter.kind < parameter.KEYWORD_ONLY:
            arguments.append(make(parameter.name))
        elif parameter.kind != parameter.VAR_KEYWORD and rng.random() < 2 / (2 + len(named)):
            keywords[parameter.name] = make(parameter.name)
    return call(tell, function, *arguments, **keywords)


def members(owner, also=()):
    # These reach for the process, its files or the network, rather than their arguments.
    apart = "save dump load collective Tracker config install knobs thread seed set_default"
    apart += " printoptions grad_enabled anomaly _mode plot graphviz DataIter share_memory"
    names = dir(owner if inspect.ismodule(owner) or inspect.isclass(owner) else type(owner))
    names = [name for name in names if not name.startswith("_") or name in also]
    return [name for name in names if not any(word in name for word in apart.split())]


SPECIAL = [
    "getitem",
    "setitem",
    "delitem",
    "call",
    "contains",
    "len",
    "iter",
    "hash",
    "repr",
    "format",
    "bool",
    "int",
    "index",
    "array",
    "dlpack",
    "reduce_ex",
    "deepcopy",
    "setstate",
    "add",
    "pow",
    "lshift",
    "matmul",
    "mod",
    "floordiv",
    "ior",
    "eq",
]
SPECIAL = {f"__{name}__" for name in SPECIAL}


def use(rng, tell, owner, make):
    """Calls one of its methods, or reads and sets one of its attributes."""
    name = rng.choice(members(owner, SPECIAL))
    member = call(tell, getattr, owner, name)
    if callable(member):
        return call_any(rng, tell, member, make)
    if not inspect.ismodule(owner):
        call(tell, setattr, owner, name, make(name))


def boosting():
    known = list(boosters())
    estimators = [xgb.XGBRegressor, xgb.XGBClassifier, xgb.XGBRanker, xgb.XGBRFClassifier]

    def case(rng, tell):
        booster, x, data = rng.choice(known)

        def make(name):
            usual = {"data": rng.choice([x, data]), "dtrain": data, "X": x, "y": Y, "params": {}}
            usual |= {"iteration_range": (integer(rng), integer(rng)), "num_boost_round": 1}
            usual |= {"evals": [(data, "")], "feature_types": rng.choices("cqi", k=3)}
            if name in usual and rng.random() < 0.7:
                return usual[name]
            return rng.choice([array, array, anything, integer, lambda _: True])(rng)

        def estimator():
            unfit = rng.choice(estimators)(n_estimators=1)
            return rng.choice([unfit, call(tell, unfit.fit, x, Y)])

        owners = [
            booster.copy,
            booster.copy,
            lambda: xgb.Booster(cache=[data]),
            lambda: rng.choice([xgb.DMatrix, xgb.QuantileDMatrix])(x, Y),
            lambda: call_any(rng, tell, rng.choice([xgb.DMatrix, xgb.QuantileDMatrix]), make),
            lambda: rng.choice(losses()),
            estimator,
            lambda: xgb,
        ]
        if (owner := rng.choice(owners)()) is not None:
            for _ in range(3):
                use(rng, tell, owner, make)
            if isinstance(owner, xgb.DMatrix):
                call(tell, booster.predict, owner)
                call(tell, xgb.train, {}, owner, 1)

    return case


def objects():
    """Tensors' own methods, lookups, layers and optimisers."""
    operations = {name for name, _ in _native.describe_functions()}
    functions = [getattr(tw, name) for name in members(tw) if name not in operations]
    functions += [getattr(tw.nn.init, name) for name in members(tw.nn.init)]
    functions += [tw.autograd.grad, tw.nn.utils.clip_grad_norm_, tw.nn.utils.clip_grad_value_]
    functions = [function for function in functions if callable(function)]
    layers = [getattr(tw.nn, name) for name in members(tw.nn) if name[0].isupper()]
    optimisers = [getattr(tw.optim, name) for name in members(tw.optim) if name[0].isupper()]
    own = [name for name in members(tw.Tensor, SPECIAL) if f"Tensor.{name}" not in operations]
    own += sorted(SPECIAL & set(dir(tw.Tensor)))

    def case(rng, tell):
        if (first := call(tell, tensor, rng)) is None:
            return

        def make(_):
            with contextlib.suppress(Exception):
                return argument(rng, "Tensor | Tensor | int | Any", first)

        def setting(_):
            return rng.choice([integer, integer, integer, real, lambda _: rng.randint(1, 3)])(rng)

        match rng.randrange(6):
            case 0:
                call_any(rng, tell, rng.choice(functions), make)
            case 1:
                member = call(tell, getattr, first, name := rng.choice(own))
                call_any(rng, tell, member, make)
                call(tell, setattr, first, name, make(name))
            case 2:
                kind = rng.choice([tw.lookup.Table, tw.lookup.Vocabulary, tw.TensorMap])
                keys = {tw.lookup.Table: (first, make(0), 0), tw.TensorMap: ([(first, first)],)}
                owner = call(tell, kind, *keys.get(kind, (first, integer(rng))))
                for _ in range(4 * (owner is not None)):
                    use(rng, tell, owner, make)
            case 3:
                if (layer := call_any(rng, tell, rng.choice(layers), setting)) is not None:
                    layer = rng.choice([layer, layer, call(tell, tw.jit.script, layer)])
                    call(tell, differentiate, call(tell, layer, first))
                    call(tell, differentiate, call(tell, layer, first, make(None)))
            case 4:
                optimiser = call_any(
                    rng,
                    tell,
                    rng.choice(optimisers),
                    lambda name: [first] if name == "params" else setting(name),
                )
                for _ in range(2 * (optimiser is not None)):
                    call(tell, setattr, first, "grad", call(tell, tw.ones_like, first))
                    call(tell, optimiser.step, lambda: 0.0)
                    for state in optimiser.state.values():
                        if state:
                            state[rng.choice(list(state))] = make(None)
            case 5:
                name = rng.choice(["sum", "softmax", "unsqueeze", "repeat", "add", "topk", "pow"])
                traced = call(
                    tell, tw.jit.trace, lambda x, y: getattr(x, name)(y), (first, make(0))
                )
                call(tell, differentiate, call(tell, traced, make(None), make(None)))

    return case


def scripts():
    """Python's operations on numbers, strings and containers, and fused chains, in scripts."""
    import test_builtins
    from sources import imported

    expressions = [case.split(" ", 1) for case in test_builtins.CASES]
    expressions += [
        ("ab", "(a * b + a).relu().sum()"),
        ("abx", "(a.sigmoid() * x - b).abs().mean(-1)"),
        ("abk", "tw.where(a > b, a // k, b.exp() ** k)"),
        ("aik", "(a[i], a[i:k], a.size(k), a.shape[i], a.view(i, k), a.tolist())"),
    ]
    texts = ["", "é", "-9" * 30, "1e999", "{}", "\0", "a b"]
    makers = {"i": integer, "k": integer, "x": real, "y": real, "a": tensor, "b": tensor}
    makers |= dict.fromkeys("st", lambda rng: rng.choice(texts))
    makers |= {"v": lambda rng: [integer(rng) for _ in shape(rng)], "d": lambda _: {"a": 1}}
    types = {name: kind for name, (kind, _) in test_builtins.SAMPLES.items()}
    known = []
    for at, (names, whole) in enumerate(expressions):
        parts = ast.parse(whole, mode="eval").body
        signature = ", ".join(f"{name}: {types.get(name, 'tw.Tensor')}" for name in names)
        parts = [ast.unparse(part) for part in getattr(parts, "elts", [parts])]
        source = "".join(f"def f{n}({signature}): return {p}\n" for n, p in enumerate(parts))
        module = imported(Path.cwd(), f"expressions{at}", source)
        known += [(names, part, getattr(module, f"f{n}")) for n, part in enumerate(parts)]
    script = functools.cache(tw.jit.script)

    def case(rng, tell):
        names, text, function = rng.choice(known)
        with contextlib.suppress(Exception):
            arguments = [makers[name](rng) for name in names]
            differentiate(call(lambda said: tell(f"{text}: {said}"), script(function), *arguments))

    return case


TARGETS = {
    "operations": operations,
    "objects": objects,
    "scripts": scripts,
    "training": training,
    "boosting": boosting,
}
