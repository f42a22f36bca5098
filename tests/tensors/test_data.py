"""Data sets, samplers and the loader, against PyTorch's."""

import threading
from collections import OrderedDict, namedtuple

import numpy as np
import pytest
import torch

import tensorwood as tw
from tensorwood.utils import data

Pair = namedtuple("Pair", ["left", "right"])
ROWS = np.arange(30, dtype="float32").reshape(10, 3)


def describe(value):
    if hasattr(value, "numpy"):
        return str(value.numpy().dtype), value.tolist()
    if isinstance(value, dict):
        return type(value), {key: describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple) and not isinstance(value[0], str):
        return type(value), [describe(item) for item in value]
    return value if isinstance(value, str | int | float) else list(value)


def tensors(t):
    return t.utils.data.TensorDataset(t.tensor(ROWS), t.arange(10))


def doubled(t):
    class Doubled(t.utils.data.TensorDataset):
        def __getitem__(self, index):
            return self.tensors[0][index].sum() * 2

    return Doubled(t.tensor(ROWS))


def stream(t):
    class Stream(t.utils.data.IterableDataset):
        def __iter__(self):
            return iter(ROWS)

    return Stream()


DATASETS = {
    "tensors": tensors,
    "subset": lambda t: t.utils.data.Subset(
        t.utils.data.Subset(tensors(t), range(1, 9)), [7, -8, 2, 2, 5]
    ),
    "subclass": doubled,
    "joined": lambda t: tensors(t) + tensors(t),
    "stream": stream,
    "NumPy rows": lambda t: list(zip(ROWS, np.arange(10, dtype="int32"), strict=True)),
    "nested": lambda t: [OrderedDict(a=Pair(i, i / 2), b=[i > 2, str(i)]) for i in range(10)],
}


@pytest.mark.parametrize(
    "options", [{"batch_size": 4}, {"batch_size": 3, "drop_last": True}, {"batch_size": None}]
)
@pytest.mark.parametrize("name", DATASETS)
def test_batches_equal_pytorchs(name, options):
    ours, theirs = (t.utils.data.DataLoader(DATASETS[name](t), **options) for t in (tw, torch))
    assert list(map(describe, ours)) == list(map(describe, theirs))
    assert name == "stream" or len(ours) == len(theirs)


def test_shuffling_visits_all_in_a_fresh_but_repeatable_order():
    def epochs():
        loader = data.DataLoader(range(50), 50, True, generator=tw.Generator().manual_seed(1))
        return [next(iter(loader)).tolist() for _ in range(2)]

    first, second = epochs()
    assert first != second and sorted(first) == list(range(50)) and epochs() == [first, second]


def test_samplers():
    assert sorted(data.RandomSampler(range(3), num_samples=6)) == [0, 0, 1, 1, 2, 2]
    assert set(data.RandomSampler(range(3), True, 200)) == {0, 1, 2}
    assert sorted(data.SubsetRandomSampler([9, 4])) == [4, 9]
    assert set(data.WeightedRandomSampler(np.array([0, 1, 0, 2]), 200)) == {1, 3}


def test_random_split_shares_out_every_sample():
    parts = data.random_split(range(11), [0.5, 0.3, 0.2])
    assert [len(part) for part in parts] == [6, 3, 2]
    assert sorted(sample for part in parts for sample in part) == list(range(11))


def test_workers_run_together_and_deliver_in_order():
    together = threading.Barrier(3, timeout=30)

    class Slow(data.Dataset):
        def __getitem__(self, index):
            together.wait()
            return index, data.get_worker_info().id

        def __len__(self):
            return 9

    started = set()
    loader = data.DataLoader(Slow(), None, num_workers=3, worker_init_fn=started.add)
    assert list(loader) == [[i, i % 3] for i in range(9)]
    assert started == {0, 1, 2} and data.get_worker_info() is None


def test_workers_share_out_a_stream():
    class Sharded(data.IterableDataset):
        def __iter__(self):
            info = data.get_worker_info()
            return iter(range(info.id, 7, info.num_workers))

    batches = data.DataLoader(Sharded(), 2, num_workers=2)
    assert [batch.tolist() for batch in batches] == [[0, 2], [1, 3], [4, 6], [5]]


def test_a_workers_error_reaches_the_loop():
    with pytest.raises(ZeroDivisionError):
        list(data.DataLoader(range(9), num_workers=2, collate_fn=lambda batch: 1 / (batch[0] - 5)))


def test_refusals():
    for options in ({"batch_size": 0}, {"shuffle": True, "sampler": [0]}, {"num_workers": -1}):
        with pytest.raises(ValueError, match=next(iter(options))):
            data.DataLoader(range(3), **options)
    with pytest.raises(RuntimeError, match="pad"):
        data.default_collate([[1], [1, 2]])
    with pytest.raises(TypeError, match="collate_fn"):
        data.default_collate([None])


def test_a_worker_that_seeds_does_not_make_epochs_alike():
    loader = tw.utils.data.DataLoader(
        range(20), 20, shuffle=True, num_workers=2, worker_init_fn=tw.manual_seed
    )
    epochs = {(*batch.tolist(), tw.rand(1).item()) for _ in range(4) for batch in loader}
    assert len({epoch[:-1] for epoch in epochs}) == len({epoch[-1] for epoch in epochs}) == 4
