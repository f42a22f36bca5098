"""Trees as an operation, whole pipelines through every front door, and the examples."""

import copy
import io
import pickle
import runpy
import subprocess
import sys

import c_library
import matplotlib
import numpy as np
import pandas as pd
import pytest
from support import close, coarse, same, shops

import tensorwood as tw
import tensorwood.boost as xgb
from tensorwood import jit, nn

EXAMPLES = c_library.ROOT / "examples"


def frame(text):
    return pd.read_csv(io.StringIO(text), keep_default_na=False, dtype=str)


def example(name):
    matplotlib.use("agg")
    return runpy.run_path(EXAMPLES / f"{name}.py")


def trees(task="squared", rounds=4, **params):
    x, y = coarse(task, 300, missing=0.1)
    return xgb.train({"max_depth": 3} | params, xgb.DMatrix(x, y), rounds), x.astype("float32"), y


class Stacked(nn.Module):
    def __init__(self, booster):
        super().__init__()
        self.trees, self.leaves = booster, nn.Embedding(16, 2)

    def forward(self, x):
        leaves = self.trees(x, pred_leaf=True, iteration_range=(0, 2))
        return self.trees(x) + self.leaves(leaves).sum((1, 2))


@pytest.mark.parametrize(
    "params", [{"objective": "binary:logistic"}, {"objective": "multi:softprob", "num_class": 3}]
)
def test_a_booster_called_on_tensors_predicts(params):
    booster, x, _ = trees("softprob" if "num_class" in params else "logistic", **params)
    kinds = ("output_margin", "pred_leaf", "pred_contribs")
    for options in [{}, {"iteration_range": (1, 3)}, *({kind: True} for kind in kinds)]:
        want = booster.predict(xgb.DMatrix(x), **options)
        same(booster(tw.tensor(x), **options).numpy(), want)
        same(booster(tw.tensor(x).double().unbind(1), **options).numpy(), want)
        batches = booster(tw.tensor(x).view(3, 100, 5), **options)
        same(batches.numpy(), want.reshape(3, 100, *want.shape[1:]))
    assert booster(tw.tensor(x), pred_leaf=True).dtype == tw.int64
    assert len(booster(tw.zeros(0, 5))) == 0
    for bad, complaint in [(tw.zeros(2, 4), "5 columns"), ([tw.zeros(2)], "5 columns")]:
        with pytest.raises(RuntimeError, match=complaint):
            booster(bad)
    with pytest.raises(ValueError, match="no model yet"):
        xgb.Booster()(tw.zeros(2, 5))


def test_columns_of_strings_are_categories():
    x, y = shops(rows=300)
    x = x[["price", "shop"]].dropna()
    booster = xgb.train({}, xgb.DMatrix(x, y[x.index]), 3)
    columns = [tw.tensor(x["price"].to_numpy()), tw.tensor(x["shop"].tolist())]
    same(booster(columns).numpy(), booster.inplace_predict(x))


@pytest.mark.parametrize("front", ["script", "trace", "compile"])
def test_a_module_with_trees_compiles_follows_them_and_saves(front, tmp_path):
    booster, x, y = trees()
    module, rows = Stacked(booster), tw.tensor(x)
    makers = {"script": jit.script, "trace": lambda m: jit.trace(m, rows[:7])}
    compiled = makers.get(front, lambda m: tw.compile(m, fullgraph=True))(module)
    for change in (lambda: None, lambda: booster.update(xgb.DMatrix(x, y), 0)):
        change()
        assert tw.equal(compiled(rows), module(rows))
    module.trees = booster[:3]
    assert tw.equal(compiled(rows), module(rows))
    compiled(rows).sum().backward()
    assert module.leaves.weight.grad.sum() == 300 * 2 * 2
    if front != "compile":
        jit.save(compiled, tmp_path / "stacked.tw")
        loaded = jit.load(tmp_path / "stacked.tw")
        assert loaded.trees.save_raw() == module.trees.save_raw()
        for twin in (loaded, copy.deepcopy(loaded), pickle.loads(pickle.dumps(loaded))):
            assert tw.equal(twin(rows), module(rows))


def test_a_booster_may_be_an_argument_or_be_captured():
    booster, x, _ = trees()

    @jit.script
    def both(model: xgb.Booster, rows):
        return model(rows) + booster(rows)

    same(both(booster, tw.tensor(x)).numpy(), 2 * booster.inplace_predict(x))


def test_the_pipeline_is_the_same_through_all_four_front_doors(tmp_path, command):
    pipeline, folder = example("pipeline"), c_library.path().parent
    assert pipeline["main"](tmp_path) > 0.95
    assert (tmp_path / "pipeline.png").stat().st_size > 10_000
    file, table = tmp_path / "penguins.tw", EXAMPLES / "penguins.csv"
    columns = pipeline["columns"](pd.read_csv(table))
    loaded = jit.load(file).requires_grad_(False)
    want = loaded(**columns).numpy()

    same(frame(command(f"predict {file} {table}")).to_numpy("float32"), want)

    flags = ["-Wall", "-Wextra", "-Werror", f"-I{c_library.ROOT}/crates/capi/include"]
    link = [f"-L{folder}", f"-Wl,-rpath,{folder}", "-ltensorwood", "-o", tmp_path / "pipeline"]
    subprocess.run(["cc", *flags, EXAMPLES / "pipeline.c", *link], check=True)
    printed = subprocess.check_output([tmp_path / "pipeline", file], input=table.read_bytes())
    # It serves a row at a time, and a product of so few rows adds in another order.
    rows = [loaded(**{k: v[at, None] for k, v in columns.items()}) for at in range(len(want))]
    same(np.loadtxt(printed.splitlines(), "float32", delimiter=","), tw.cat(rows).numpy())
    close(tw.cat(rows).numpy(), want)

    tw.safetensors.save_file(columns, tmp_path / "in")
    subprocess.run([folder / "examples/run_program", file, "in", "out"], cwd=tmp_path, check=True)
    same(tw.safetensors.load_file(tmp_path / "out")["output"].numpy(), want)


def test_the_cost_sensitive_example_lowers_the_cost(tmp_path):
    costs = example("cost_sensitive")["main"](tmp_path / "plot.png")
    assert costs["cost-sensitive"] < 0.8 * costs["logistic"]
    assert (tmp_path / "plot.png").stat().st_size > 5_000


def test_the_intervals_example_covers_its_labels(tmp_path):
    covered, widths = example("intervals")["main"](tmp_path / "plot.png")
    assert 0.85 < covered < 0.95
    assert widths.max() > 1.3 * widths.min()
    assert (tmp_path / "plot.png").stat().st_size > 10_000


class Orders(nn.Module):
    def __init__(self):
        super().__init__()
        self.zones = tw.lookup.Table(["01234", "NA", ""], [1.0, 2.0, 3.0], 0.0)
        self.users = tw.lookup.Vocabulary([2**60, 2**60 + 1], buckets=1)
        self.sizes = nn.Embedding(3, 2)

    def forward(self, zone, user, size, price, is_gift, rate: float = 1.0):
        cost = tw.where(is_gift, 0.0, price * rate) + self.zones[zone]
        return {"cost": cost, "user": self.users[user], "size": self.sizes(size - 1), "zone": zone}

    @jit.export
    def greet(self, zone: str, size: int):
        return "=" + zone * size, size > 1

    @jit.export
    def total(self, price):
        return price.sum()

    @jit.export
    def copied(self, zone, size):
        return zone, self.sizes(size.long())[:, 0]


ORDERS = f"""note,Price,size,is_gift,user,zone
a,1.5,1,false,{2**60 + 1},01234
b,NA,3,false,{2**60},NA
c,2,2,true,7,
"""


def test_the_command_reads_each_column_as_the_program_uses_it(tmp_path, command):
    module = Orders().eval()
    jit.save(jit.script(module), tmp_path / "orders.tw")
    (tmp_path / "orders.csv").write_text(ORDERS)
    got = pd.read_csv(io.StringIO(command("predict orders.tw orders.csv rate=2")), dtype=str)
    assert list(got) == ["cost", "user", "size_0", "size_1", "zone"]
    same(got["cost"].astype(float), [4, np.nan, 3])
    assert got["user"].tolist() == ["1", "0", "2"]
    assert got["zone"][0] == "01234"
    sizes = module.sizes.weight.detach().numpy()[[0, 2, 1]]
    same(got[["size_0", "size_1"]].to_numpy("float32"), sizes)
    assert command("predict orders.tw orders.csv --method greet").splitlines() == [
        "prediction_0,prediction_1",
        "'=01234,false",
        "'=NANANA,true",
        "=,true",
    ]
    (tmp_path / "large.csv").write_text(ORDERS.replace("1.5", "123456789").replace(",3,", ",2,"))
    assert "12345679" in command("predict orders.tw large.csv --dtype price=float32")
    assert "\n01234," in command("predict orders.tw large.csv --method copied")
    for line, old, new, complaint in [
        ("", "user,", "client,", "no column `user`"),
        ("", "a,1.5,1,", "a,1.5,1.5,", "line 2, column `size`: the program takes int64, which"),
        ("", "a,1.5,1,", "a,1.5,,", "line 2, column `size`: the value is missing"),
        ("", "a,1.5,", "a,cheap,", "line 2, column `price`: `cheap` is not a number"),
        ("--method total", "", "", "no value for each of the 3 rows"),
        ("", "a,1.5,", "a,123456789,", "to 123456792; pass `--dtype price=float32`"),
        ("--method copied", "a,1.5,1,", "a,1.5,,", "line 2, column `size`: the value is missing"),
        ("rte=2", "", "", "no argument `rte`"),
    ]:
        (tmp_path / "bad.csv").write_text(ORDERS.replace(old, new))
        assert complaint in command(f"predict orders.tw bad.csv {line}", status=1)
    assert "only `predict` runs" in command("explain orders.tw orders.csv", status=1)


class Shares(nn.Module):
    def forward(self, price, rate: float = 2.0):
        return price.mul_(rate)

    @jit.export
    def share(self, price):
        return price / price.sum()


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
def test_a_large_table_runs_in_pieces_unless_the_program_mixes_rows(tmp_path, child):
    jit.save(jit.script(Shares()), tmp_path / "shares.tw")
    (tmp_path / "parts").mkdir()
    # Under the limit below, the notes make these too large to be sure to fit.
    for part, prices in enumerate(np.arange(1, 25).reshape(2, 12)):
        rows = pd.DataFrame({"price": prices, "note": [""] * 11 + ["n" * 4_300_000]})
        rows.to_csv(tmp_path / f"parts/{part}", index=False)
    child("""
        import resource
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 29, 1 << 29))
        for method in ["forward", "share"]:
            line = f"tensorwood predict shares.tw parts --method {method} -o {method}.csv"
            assert tw._native.run_command(line.split()) == 0
    """)
    for method, scale in [("forward", 2), ("share", 1 / 300)]:
        close(pd.read_csv(tmp_path / f"{method}.csv")["prediction"], np.arange(1, 25) * scale)


def costly(margin, label, cost):
    return cost * nn.functional.softplus(margin * (1 - 2 * label))


def test_the_command_and_c_predict_score_and_resume_with_a_saved_loss(tmp_path, command):
    x, y = coarse("logistic", 300)
    x, y = pd.DataFrame(x, columns=list("abcde")), np.c_[y, 1 + np.arange(300) % 4]
    params = {"objective": xgb.Loss(costly, tw.sigmoid), "max_depth": 2}
    data = xgb.DMatrix(x, y)
    half, whole = (xgb.train(params, data, rounds) for rounds in (3, 5))
    half.save_model(tmp_path / "half.json")
    x.assign(cost=y[:, 1], late=y[:, 0]).to_csv(tmp_path / "rows.csv", index=False)

    metric, score = frame(command("evaluate half.json rows.csv --label late")).iloc[0]
    assert [(metric, float(score))] == half._evaluate(data)
    command("train rows.csv --label late --resume half.json --rounds 2 --holdout 0 -o whole.json")
    printed = frame(command("predict whole.json rows.csv"))
    same(printed["prediction"].to_numpy("float32"), whole.predict(data))

    through_c = c_library.official_package()
    rows = through_c.DMatrix(x, y)
    resumed = through_c.train({}, rows, 2, xgb_model=str(tmp_path / "half.json"))
    same(resumed.predict(rows), whole.predict(data))
    assert xgb.Booster(model_file=resumed.save_raw()).loss == params["objective"]
    fresh = through_c.train(params | {"objective": str(params["objective"])}, rows, 5)
    close(xgb.Booster(model_file=fresh.save_raw()).predict(data), whole.predict(data))


def test_the_command_trains_a_loss_on_named_classes_and_further_columns(tmp_path, command):
    x, y = coarse("logistic", 300)
    x, cost = pd.DataFrame(x, columns=list("abcde")), 1 + np.arange(300) % 4
    loss, late = xgb.Loss(costly, tw.sigmoid), np.where(y, "yes", "no")
    x.assign(cost=cost, late=late).to_csv(tmp_path / "rows.csv", index=False)
    expected = xgb.train({"objective": loss}, xgb.DMatrix(x, np.c_[y, cost]), 3)
    line = "train rows.csv --label late --rounds 3 --holdout 0 -o m.json"
    for options in ["", "--cache ."]:
        command(f"{line} {options}", f"objective={loss}")
        printed = frame(command("predict m.json rows.csv"))
        close(printed["probability_yes"].astype(float), expected.predict(xgb.DMatrix(x)))
        same(printed["prediction"] == "yes", expected.predict(xgb.DMatrix(x)) > 0.5)
    x.assign(cost=cost, late=cost.astype(str) + "x").to_csv(tmp_path / "rows.csv", index=False)
    assert "tells 2 classes apart" in command(line, f"objective={loss}", status=1)
