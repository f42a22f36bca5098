"""Trains published networks, and two small ones, under whichever library is imported as `torch`.

`python models.py LIBRARY FOLDER` leaves what each model computed in `FOLDER/LIBRARY`. The run
under PyTorch goes first, and the other starts from its weights.
"""

import pickle
import sys
from pathlib import Path

import numpy as np

LIBRARY, FOLDER = sys.argv[1], Path(sys.argv[2])
if LIBRARY == "tensorwood":
    import tensorwood

    tensorwood.install_as("torch")

import rtdl_num_embeddings as embeddings  # noqa: E402
import rtdl_revisiting_models as rtdl  # noqa: E402
import tabm  # noqa: E402
import torch  # noqa: E402
from pytorch_tabnet.tab_model import TabNetClassifier, TabNetRegressor  # noqa: E402
from pytorch_tabnet.tab_network import TabNet  # noqa: E402
from torch import nn  # noqa: E402
from torch.nn import functional as F  # noqa: E402

assert torch.Tensor is sys.modules[LIBRARY].Tensor

RNG = np.random.default_rng(0)
NUMBERS = RNG.standard_normal((64, 5), dtype="float32")
CARDINALITIES = [3, 4]
CATEGORIES = RNG.integers(0, CARDINALITIES, (64, 2))
TARGET = (NUMBERS[:, :1] + np.abs(NUMBERS[:, 1:2]) + CATEGORIES[:, :1] - 2).astype("float32")
FEATURES = np.hstack([NUMBERS, CATEGORIES], dtype="float32")
TOKENS = (RNG.integers(0, 11, (8, 1)) + np.arange(10) * 3) % 11
IMAGES = RNG.standard_normal((16, 1, 12, 12), dtype="float32")
numbers, categories, target = map(torch.tensor, (NUMBERS, CATEGORIES, TARGET))


def regression(model, *inputs):
    def run():
        output = model(*inputs)
        members = output.reshape(len(target), -1)
        return output, F.mse_loss(members, target.expand(members.shape))

    return model, run


def make_tabm(**settings):
    sizes = {"n_num_features": 5, "cat_cardinalities": CARDINALITIES, "d_out": 1}
    return regression(tabm.TabM.make(**sizes, d_block=16, k=4, **settings), numbers, categories)


def bins():
    return embeddings.compute_bins(numbers, n_bins=4)


def embedded(embedding):
    return regression(nn.Sequential(embedding, nn.Flatten(), nn.Linear(5 * 4, 1)), numbers)


def ft_transformer():
    settings = rtdl.FTTransformer.get_default_kwargs(2) | {"d_block": 16, "attention_n_heads": 2}
    model = rtdl.FTTransformer(
        n_cont_features=5, cat_cardinalities=CARDINALITIES, d_out=1, **settings
    )
    return regression(model, numbers, categories)


def resnet():
    sizes = {"d_in": 5, "d_out": 1, "n_blocks": 2, "d_block": 16, "d_hidden_multiplier": 2.0}
    return regression(rtdl.ResNet(**sizes, dropout1=0.1, dropout2=0.0), numbers)


def tabnet(mask_type):
    columns = {"cat_idxs": [5, 6], "cat_dims": CARDINALITIES, "cat_emb_dim": [2, 2]}
    model = TabNet(
        7,
        1,
        virtual_batch_size=32,
        mask_type=mask_type,
        group_attention_matrix=torch.eye(7),
        **columns,
    )

    def run():
        output, sparsity = model(torch.tensor(FEATURES))
        return output, F.mse_loss(output, target) - 1e-3 * sparsity

    return model, run


class Gpt(nn.Module):
    """One block, whose output layer shares the weights of the embedding."""

    def __init__(self, words=11, width=16):
        super().__init__()
        self.words, self.places = nn.Embedding(words, width), nn.Embedding(9, width)
        self.mix = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.think = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 32), nn.GELU(), nn.Linear(32, width)
        )
        self.out = nn.Linear(width, words, bias=False)
        self.out.weight = self.words.weight

    def forward(self, tokens):
        x = self.words(tokens) + self.places(torch.arange(tokens.size(1)))
        heads = [part.unflatten(2, (2, -1)).transpose(1, 2) for part in self.mix(x).chunk(3, 2)]
        x = x + F.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2)
        return self.out(x + self.think(x))


def classification(model, inputs, labels):
    def run():
        output = model(torch.tensor(inputs))
        return output, F.cross_entropy(output.flatten(0, -2), torch.tensor(labels).flatten())

    return model, run


def conv_net():
    first = [nn.Conv2d(1, 4, 3), nn.ReLU(), nn.MaxPool2d(2)]
    second = [nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2), nn.ReLU(), nn.Dropout(0.1)]
    model = nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(6 * 3 * 3, 3))
    return classification(model, IMAGES, np.arange(16) % 3)


MODELS = {
    "tabm": make_tabm,
    "tabm-mini": lambda: make_tabm(
        arch_type="tabm-mini",
        num_embeddings=embeddings.PiecewiseLinearEmbeddings(
            bins(), 4, activation=False, version="B"
        ),
    ),
    "tabm-packed": lambda: make_tabm(
        arch_type="tabm-packed", num_embeddings=embeddings.LinearReLUEmbeddings(5, 4)
    ),
    "mlp": lambda: regression(
        rtdl.MLP(d_in=5, d_out=1, n_blocks=2, d_block=16, dropout=0.1), numbers
    ),
    "resnet": resnet,
    "ft-transformer": ft_transformer,
    "periodic": lambda: embedded(
        embeddings.PeriodicEmbeddings(5, 4, n_frequencies=4, frequency_init_scale=0.3, lite=False)
    ),
    "piecewise": lambda: embedded(embeddings.PiecewiseLinearEncoding(bins())),
    "tabnet-sparsemax": lambda: tabnet("sparsemax"),
    "tabnet-entmax": lambda: tabnet("entmax"),
    "gpt": lambda: classification(Gpt(), TOKENS[:, :-1], TOKENS[:, 1:]),
    "conv-net": conv_net,
}


def observe(name):
    """One step's output and gradients without dropout, then the losses of training with it."""
    torch.manual_seed(0)
    model, run = MODELS[name]()
    if LIBRARY != "torch":
        weights = pickle.loads((FOLDER / "torch" / name).read_bytes())["weights"]
        model.load_state_dict({key: torch.tensor(value) for key, value in weights.items()})
    weights = {key: value.numpy().copy() for key, value in model.state_dict().items()}

    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.eval()
    output, loss = run()
    loss.backward()
    results = {
        key: p.grad.numpy().copy() for key, p in model.named_parameters() if p.grad is not None
    }
    results["output"] = output.detach().numpy()

    model.train()
    optimiser, losses = torch.optim.AdamW(model.parameters(), lr=2e-2), []
    for _ in range(25):
        optimiser.zero_grad()
        loss = run()[1]
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return {"weights": weights, "results": results, "losses": losses}


def fit_tabnet(estimator, labels):
    """Fits through TabNet's own loop, then saves and loads."""
    model = estimator(cat_idxs=[5, 6], cat_dims=CARDINALITIES, n_steps=2, verbose=0)
    balance = int(estimator is TabNetClassifier)
    sizes = {"max_epochs": 12, "batch_size": 32, "virtual_batch_size": 16}
    model.fit(FEATURES, labels, eval_set=[(FEATURES, labels)], weights=balance, patience=0, **sizes)
    loaded = estimator()
    loaded.load_model(model.save_model(str(FOLDER / LIBRARY / "saved")))
    predict = "predict_proba" if balance else "predict"
    return {
        "losses": model.history["loss"],
        "importances": model.feature_importances_,
        "predictions": [getattr(each, predict)(FEATURES) for each in (model, loaded)],
    }


def leave(name, observations):
    (FOLDER / LIBRARY / name).write_bytes(pickle.dumps(observations))


(FOLDER / LIBRARY).mkdir()
for name in MODELS:
    leave(name, observe(name))
if LIBRARY != "torch":
    leave("regressor", fit_tabnet(TabNetRegressor, TARGET))
    leave("classifier", fit_tabnet(TabNetClassifier, TARGET[:, 0] > 0))
