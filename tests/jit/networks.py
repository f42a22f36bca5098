"""Saves published networks, with inputs of another batch size and what eager code makes of them.

`python networks.py FOLDER` leaves `NAME.WAY.tw`, `NAME.inputs` and `NAME.outputs` there.
"""

import inspect
import sys
from pathlib import Path

import tensorwood as tw
from tensorwood import safetensors

tw.install_as("torch")

import rtdl_num_embeddings as embeddings  # noqa: E402
import rtdl_revisiting_models as rtdl  # noqa: E402
import tabm  # noqa: E402
from pytorch_tabnet.tab_network import TabNet  # noqa: E402

CARDINALITIES = [3, 4]


def numbers(rows):
    return (tw.randn(rows, 5),)


def mixed(rows):
    return *numbers(rows), tw.randint(3, (rows, 2))


def joined(rows):
    return (tw.cat(mixed(rows), 1),)


def networks():
    sizes = {"d_in": 5, "d_out": 1, "n_blocks": 2, "d_block": 16}
    yield "mlp", rtdl.MLP(**sizes, dropout=0.1), numbers
    resnet = rtdl.ResNet(**sizes, d_hidden_multiplier=2.0, dropout1=0.1, dropout2=0.0)
    yield "resnet", resnet, numbers

    columns = {"cat_cardinalities": CARDINALITIES, "d_out": 1}
    settings = rtdl.FTTransformer.get_default_kwargs(2) | {"d_block": 16, "attention_n_heads": 2}
    yield "ft-transformer", rtdl.FTTransformer(n_cont_features=5, **columns, **settings), mixed

    bins = embeddings.compute_bins(*numbers(64), n_bins=4)
    pieces = embeddings.PiecewiseLinearEmbeddings(bins, 4, activation=False, version="B")
    for name, options in {
        "tabm": {},
        "tabm-mini": {"arch_type": "tabm-mini", "num_embeddings": pieces},
    }.items():
        yield name, tabm.TabM.make(n_num_features=5, **columns, d_block=16, k=4, **options), mixed

    columns = {"cat_idxs": [5, 6], "cat_dims": CARDINALITIES, "cat_emb_dim": [2, 2]}
    model = TabNet(7, 1, virtual_batch_size=16, group_attention_matrix=tw.eye(7), **columns)
    yield "tabnet", model, joined


def gradients(model, inputs):
    tw.manual_seed(1)
    output = model(*inputs)
    total = sum(part.sum() for part in output) if isinstance(output, tuple) else output.sum()
    return tw.autograd.grad(total, list(model.parameters()), allow_unused=True)


def main(folder):
    tw.manual_seed(0)
    for name, model, batch in networks():
        ways = {"script": tw.jit.script(model), "trace": tw.jit.trace(model, batch(20))}
        inputs = batch(40)
        for fast in ways.values():
            expected = gradients(model, inputs)
            tw.testing.assert_close(gradients(fast, inputs), expected, rtol=1e-3, atol=1e-3)

        model.eval()
        ways["trace"](*batch(20))
        inputs = batch(27)
        for way, fast in ways.items():
            tw.jit.save(fast, folder / f"{name}.{way}.tw")
        named = inspect.signature(model.forward).bind(*inputs).arguments
        safetensors.save_file(dict(named), folder / f"{name}.inputs")
        output = model(*inputs)
        outputs = dict(enumerate(output)) if isinstance(output, tuple) else {None: output}
        outputs = {"output" if at is None else f"output.{at}": it for at, it in outputs.items()}
        safetensors.save_file(outputs, folder / f"{name}.outputs")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
