"""For each format, cases that damage a file of ours, load it, and use whatever loads."""

import contextlib
import copy
import functools
import io
import json
import os
import pickle
from pathlib import Path

import mutations
import numpy as np
import pandas as pd
import scipy.sparse
from containers import from_safetensors, from_ubjson, to_program, to_safetensors, to_ubjson

import tensorwood as tw
import tensorwood.boost as xgb
from tensorwood import _native

STORED = Path(__file__).parents[1] / "stored"
X = np.random.default_rng(0).integers(4, size=(24, 3)).astype(float)
X[::5, 1] = np.nan
Y = np.arange(24) % 3
FRAME = pd.DataFrame(
    {"a": X[:, 1], "b": pd.Categorical(list("uvwxyé") * 4), "c": pd.Categorical(Y * 10)}
)
SPARSE = scipy.sparse.csr_matrix(np.nan_to_num(X))
WORDS = [
    "gbtree",
    "gblinear",
    "dart",
    "reg:squarederror",
    "reg:logistic",
    "multi:softprob",
    "multi:softmax",
    "rank:ndcg",
    "reg:quantileerror",
    "survival:aft",
    "survival:cox",
    "count:poisson",
    "exact",
    "approx",
    "update",
    "refresh,prune",
    "multi_output_tree",
    "lossguide",
    "greedy",
    "auc",
    "ndcg@2",
    "merror",
    "text",
    "integer",
    "bool",
    "float",
]


def try_each(tell, uses):
    """Any of them may refuse, with any exception."""
    for use in uses:
        tell(f"at {Path(use.__code__.co_filename).name}:{use.__code__.co_firstlineno}")
        with contextlib.suppress(Exception):
            use()


def load(read, *arguments):
    """What `read` gives, or None if it refuses with an error of ours."""
    with contextlib.suppress(tw.Error):
        return read(*arguments)


def bytes_of(rng, document):
    """UBJSON, which may lie about a length or be damaged further."""
    kind = rng.random()

    def length(true):
        return rng.choice(mutations.HUGE) if kind < 0.1 and rng.random() < 0.01 else true

    data = to_ubjson(document, length)
    return mutations.octets(rng, data) if kind > 0.85 else data


def pair(margin, label):
    return (margin[:, 0] - label) ** 2 * (-margin[:, 1]).exp() + margin[:, 1]


def coupled(margin, label):
    return ((margin - label) ** 2).sum() + margin.mean() ** 2


@functools.cache
def losses():
    return [
        xgb.Loss(lambda margin, label: ((margin - label) ** 2).log1p(), tw.sigmoid),
        xgb.Loss(pair, lambda margin: margin.exp(), margins=2),
        xgb.Loss(coupled),
    ]


def boosters():
    """Models of every kind, each with its table, its labels and its other fields."""
    classes = {"objective": "multi:softprob", "num_class": 3}
    bounds = {"label_lower_bound": Y + 1, "label_upper_bound": Y + 2}
    for params, x, y, info in [
        ({"subsample": 0.9, "monotone_constraints": (1, 0, 0)}, X, Y, {"missing": 3}),
        ({"objective": "binary:logistic", "max_cat_to_onehot": 1}, FRAME, Y > 0, {}),
        ({"interaction_constraints": [[0, 1], [2]]}, X, Y, {"feature_types": list("cqc")}),
        (classes | {"num_parallel_tree": 2}, SPARSE, Y, {}),
        (classes | {"multi_strategy": "multi_output_tree"}, FRAME, Y, {}),
        ({"multi_strategy": "multi_output_tree"}, X, np.c_[Y, -Y], {}),
        (classes | {"booster": "gblinear"}, X, Y, {}),
        ({"rate_drop": 0.9, "tree_method": "exact"}, X, Y, {}),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.7]}, X, Y, {}),
        ({"objective": "rank:ndcg", "lambdarank_unbiased": True}, X, Y, {"group": [12, 12]}),
        ({"objective": "survival:aft", "tree_method": "approx"}, X, Y, bounds),
        *(({"objective": loss}, X, Y, {}) for loss in losses()),
    ]:
        params = {"max_depth": 2, "min_child_weight": 0} | params
        booster = xgb.train(params, xgb.DMatrix(x, y, **info), 2)
        if x is FRAME:
            booster._classes = np.unique(y).tolist()
        yield booster, x, xgb.DMatrix(x, y, **info)


def use_model(rng, tell, booster, x, data):
    rows = rng.choice([data, data, xgb.DMatrix(SPARSE, Y)])
    uses = [
        lambda: booster.inplace_predict(x),
        lambda: booster.inplace_predict(np.tile(X, (20, 1)), validate_features=False),
        lambda: booster.predict(rows, iteration_range=(1, 2), strict_shape=True),
        lambda: booster.predict(rows, pred_leaf=True, strict_shape=rng.random() < 0.5),
        lambda: booster.predict(rows, pred_contribs=True, approx_contribs=rng.random() < 0.3),
        lambda: booster.predict(rows, pred_interactions=True, approx_contribs=rng.random() < 0.3),
        lambda: booster(tw.tensor(X)),
        lambda: booster.get_dump("", True, rng.choice(["text", "json", "dot"])),
        lambda: _native.node_table(booster, None),
        lambda: booster.get_score(importance_type=rng.choice(["weight", "gain"])),
        lambda: _native.importance_shares(booster, "weight"),
        lambda: (booster.feature_types, booster.get_categories(), booster.save_config()),
        lambda: booster.eval(rows),
        lambda: booster[1:].predict(rows),
        lambda: pickle.loads(pickle.dumps(booster)),
        lambda: booster.save_raw("json"),
        lambda: xgb.train({}, rows, 1, xgb_model=booster),
        lambda: xgb.train({}, data, 2, xgb_model=booster).predict(data),
        lambda: xgb.train(
            {"process_type": "update", "updater": "refresh,prune"}, rows, 2, xgb_model=booster
        ),
    ]
    try_each(tell, rng.sample(uses, 10))


def models(encode):
    known = [(json.loads(booster.save_raw("json")), *rest) for booster, *rest in boosters()]

    def case(rng, tell):
        document, x, data = rng.choice(known)
        damaged = encode(rng, mutations.document(rng, document, WORDS))
        if booster := load(xgb.Booster, None, None, damaged):
            use_model(rng, tell, booster, x, data)

    return case


def json_of(rng, document):
    text = json.dumps(document).encode()
    return mutations.octets(rng, text) if rng.random() < 0.1 else text


def configurations():
    known = [(json.loads(booster.save_config()), booster, *rest) for booster, *rest in boosters()]

    def case(rng, tell):
        config, booster, x, data = rng.choice(known)
        config, booster = mutations.document(rng, config, WORDS), booster.copy()
        if rng.random() < 0.3:
            snapshot = {"Config": config, "Model": json.loads(booster.save_raw("json"))}
            load(booster.__setstate__, {"handle": bytes_of(rng, snapshot)})
        else:
            booster = rng.choice([booster, xgb.Booster()])
            load(booster.load_config, json_of(rng, config).decode(errors="replace"))
        try_each(tell, [lambda: booster.update(data, 0), lambda: booster.eval(data)])
        try_each(tell, [lambda: booster.inplace_predict(x), booster.copy().__getstate__])

    return case


def use_matrix(rng, tell, data):
    params = rng.choice([{}, {}, {"booster": "gblinear"}, {"tree_method": "exact"}])
    params = params | rng.choice([{}, {}, {"objective": "rank:pairwise"}, {"max_bin": 3}])
    uses = [
        lambda: xgb.train({"max_depth": 2} | params, data, 1, evals=[(data, "")]).predict(data),
        lambda: (data.get_data(), data.num_nonmissing(), data.feature_types, data.get_group()),
        lambda: data.get_quantile_cut(),
        lambda: data.slice([0, 0], allow_groups=True),
        lambda: pickle.loads(pickle.dumps(data)),
        lambda: data.save_binary("again"),
    ]
    try_each(tell, uses)


def matrices():
    known = []
    for data in [
        xgb.DMatrix(X, Y, weight=Y + 1, base_margin=Y, feature_weights=[1, 2, 3], missing=3),
        xgb.DMatrix(FRAME, np.c_[Y, Y]),
        xgb.DMatrix(SPARSE, Y, group=[10, 14], feature_types=list("cqq")),
        xgb.QuantileDMatrix(FRAME, Y, max_bin=3),
        xgb.QuantileDMatrix(SPARSE, Y, max_bin=3),
    ]:
        data.save_binary("matrix")
        signature, body = Path("matrix").read_bytes().split(b"\n", 1)
        known.append(from_ubjson(body))

    def case(rng, tell):
        body = bytes_of(rng, mutations.document(rng, rng.choice(known), ["true", "false", "q"]))
        Path("matrix").write_bytes(signature + b"\n" + body)
        if data := load(xgb.DMatrix, "matrix"):
            use_matrix(rng, tell, data)

    return case


def libsvm():
    known = [
        "1 0:1.5 2:-3\n0 1:2e3 # note\n\n2 3:1 0:4\r\n1\n",
        "1 qid:1 1:1 2:3\n0 qid:1 2:1\n1 qid:2 1:7\n",
        "1:0.5 1:1 2:3\n0:2 2:1\n",
    ]

    def case(rng, tell):
        text = rng.choice(known)
        for _ in range(rng.choice([1, 2])):
            moved = " ".join(mutations.reorder(rng, text.split(" ")))
            text = rng.choice([moved, mutations.a_number_in(rng, text)])
        data = mutations.octets(rng, text.encode()) if rng.random() < 0.3 else text.encode()
        Path("rows").write_bytes(data)
        uri = rng.choice(["rows", "rows?format=libsvm", "rows?format=libsvm&indexing_mode=1"])
        if data := load(xgb.DMatrix, uri):
            use_matrix(rng, tell, data)

    return case


def delimited():
    cells = ["a", "b", "y", "0", "1", "2", "-1.5e-07", "1.250", "0,5", '"1,2"', "true", "NA", "é"]
    cells += ["", "", " ", '"', '"x\ny"', "2024-02-30", "5 Jan 2024 10:30", "9" * 30, "1:1"]
    for name, x in [("named.json", pd.DataFrame(X[:, :2], columns=["a", "b"])), ("plain.json", X)]:
        xgb.train({}, xgb.DMatrix(x, Y), 1).save_model(name)

    def case(rng, tell):
        delimiter, width = rng.choice(",;\t|"), rng.randint(1, 4)
        kinds = [rng.sample(cells, rng.choice([1, 2, 5])) for _ in range(width)]
        rows = [[rng.choice(kind) for kind in kinds] for _ in range(rng.randrange(6))]
        for _ in range(rng.randrange(3)):
            line = rng.choice([["a", "b", "y"], rng.choices(cells, k=rng.randrange(5))])
            rows.insert(rng.choice([0, 0, len(rows)]), line)
        data = rng.choice(["\n", "\r\n", "\r"]).join(map(delimiter.join, rows)).encode()
        Path("rows").write_bytes(mutations.octets(rng, data) if rng.random() < 0.2 else data)
        tell(repr(data))
        load(lambda: xgb.DMatrix("rows", label=rng.choice([None, "y"])))
        model = rng.choice(["named.json", "plain.json"])
        with stderr_dropped() as remarks:
            _native.run_command(["tensorwood", "predict", model, "rows"])
            remarks.seek(0)
            assert b"panicked" not in remarks.read()

    return case


@contextlib.contextmanager
def stderr_dropped():
    """The command makes its remarks there, which would count as failures."""
    saved = os.dup(2)
    with open("remarks", "w+b") as remarks:
        os.dup2(remarks.fileno(), 2)
        try:
            yield remarks
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def loss_texts():
    known, data = [str(loss) for loss in losses()], xgb.DMatrix(X, Y)

    def case(rng, tell):
        if loss := load(xgb.Loss.from_text, mutations.loss(rng, rng.choice(known))):
            uses = [
                lambda: loss.values(np.ones((24, loss.margins)), Y),
                lambda: loss.derivatives(np.ones((24, loss.margins)), Y),
                lambda: xgb.train({"objective": loss}, data, 2, evals=[(data, "")]).predict(data),
            ]
            try_each(tell, uses)

    return case


@functools.cache
def scripts():
    """The files of the functions that test the language, each with arguments."""
    import test_language

    known = []
    for function, calls in (case.values for case in test_language.CASES):
        tw.jit.save(tw.jit.script(function), file := io.BytesIO())
        known.append((file.getvalue(), calls))
    return known


def use_program(rng, tell, data, calls):
    if (module := load(tw.jit.load, io.BytesIO(data))) is not None:
        uses = [
            lambda: module(*copy.deepcopy(rng.choice(calls))),
            lambda: module(*copy.deepcopy(rng.choice(calls))).sum().backward(),
            lambda: (module.code, str(module.graph), module.state_dict()),
            lambda: tw.jit.save(module, io.BytesIO()),
        ]
        try_each(tell, uses)


def programs():
    pipeline = (STORED / "program-1.tw").read_bytes(), [(tw.tensor(["oslo"]), tw.ones(1))]
    layers = tw.nn.Sequential(tw.nn.Linear(3, 2), tw.nn.GELU(), tw.nn.BatchNorm1d(2))
    tw.jit.save(tw.jit.trace(layers, tw.ones(4, 3)), file := io.BytesIO())
    known = [[pipeline], [(file.getvalue(), [(tw.ones(4, 3),)])], scripts()]
    tw.jit.load(io.BytesIO(to_program(*from_safetensors(pipeline[0]))))

    def case(rng, tell):
        data, calls = rng.choice(rng.choice(known))
        use_program(rng, tell, mutations.program(rng, data), calls)

    return case


def graphs():
    known = [(str(tw.jit.load(io.BytesIO(data)).graph), calls) for data, calls in scripts()]

    def case(rng, tell):
        text, calls = rng.choice(known)
        graph = load(_native.jit.Graph.parse, mutations.graph(rng, text))
        if graph and (program := load(_native.jit.Program, [("forward", graph)], [], {})):
            use_program(rng, tell, load(program.to_bytes) or b"", calls)

    return case


def touch(value):
    """Reads all that `value` holds."""
    if isinstance(value, dict | list | tuple):
        return [touch(item) for item in (value.values() if isinstance(value, dict) else value)]
    with contextlib.suppress(Exception):
        repr(value)
        value.lookup(["a", "é"])
        value.insert(["b"], [1.0])


def weights():
    stored = tw.load(STORED / "weights-1.tw")
    views = [tw.ones(1).expand(3, 2), (tied := tw.ones(2, 3)), tied.T, tw.tensor([["a", "bc"]])]
    others = [np.arange(3), b"ab", range(3), tw.lookup.Table(["a"], [1.0], 0.0), tw.TensorKey([1])]
    known = []
    for value in (stored, views, others):
        tw.save(value, file := io.BytesIO())
        known.append(from_safetensors(file.getvalue()))

    def case(rng, tell):
        (header, body), kind = rng.choice(known), rng.random()
        if kind < 0.3:
            body = (mutations.octets(rng, body) + body)[: len(body)]
        elif kind < 0.6:
            header = header | {"__metadata__": mutations.document(rng, header["__metadata__"])}
        else:
            header = mutations.document(rng, header, ["F32", "I64", "BOOL", "U8", "Table"])
        value = load(tw.load, io.BytesIO(to_safetensors(header, body)))
        try_each(tell, [lambda: touch(value), lambda: tw.save(value, io.BytesIO())])

    return case


TARGETS = {
    "json": lambda: models(json_of),
    "ubjson": lambda: models(bytes_of),
    "configurations": configurations,
    "matrices": matrices,
    "libsvm": libsvm,
    "csv": delimited,
    "losses": loss_texts,
    "programs": programs,
    "graphs": graphs,
    "weights": weights,
}
