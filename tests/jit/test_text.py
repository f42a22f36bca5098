"""Strings, maps and lookup tables in scripted and saved programs."""

import pickle

import pytest

import tensorwood as tw
from tensorwood import Tensor, TensorKey, TensorMap


class Features(tw.nn.Module):
    def __init__(self):
        super().__init__()
        self.words = tw.lookup.Vocabulary(["oslo/1", "lima/2"], buckets=7)
        self.names = tw.lookup.Table([1, 2], ["one", "two"], "?")
        self.scales = TensorMap({"default": 2.0})
        self.home = TensorKey(["Oslo"])
        self.register_buffer("known", tw.tensor(["Oslo", " Lima"]))

    def forward(self, city: Tensor, zone: Tensor, scale: Tensor):
        tidy = tw.strings.lower(tw.strings.strip(city))
        crossed = tw.strings.join([tidy, tw.strings.as_string(zone)], "/")
        numbers = tw.strings.to_number(tw.strings.as_string(zone)) * self.scales[scale]
        return (
            self.words.lookup(crossed),
            tw.cat([self.names[zone], tidy[:1]]),
            numbers + tw.strings.length(city) + tw.strings.to_hash_bucket_fast(city, 5),
            (city[:, None] == self.known).any(1) & (city != "Rome"),
            tw.tensor(TensorKey(city[:1]) == self.home),
        )

    @tw.jit.export
    def learn(self, zone: Tensor, name: Tensor) -> int:
        self.names.insert(zone, name)
        self.names.remove(zone - 2)
        return len(self.names)


def every_form(make, tmp_path):
    tw.jit.save(tw.jit.script(make()), tmp_path / "program")
    scripted = tw.jit.script(make())
    return scripted, tw.jit.load(tmp_path / "program"), pickle.loads(pickle.dumps(scripted))


def test_a_module_of_tables_equals_eager(tmp_path):
    inputs = tw.tensor(["Oslo", " Lima", "Rome"]), tw.tensor([1, 2, 3]), tw.tensor("default")
    for program in every_form(Features, tmp_path):
        eager = Features()
        for _ in range(2):
            assert [x.tolist() for x in program(*inputs)] == [x.tolist() for x in eager(*inputs)]
            lesson = tw.tensor([3]), tw.tensor(["three"])
            assert program.learn(*lesson) == eager.learn(*lesson) == 2
        with pytest.raises(KeyError, match="other"):
            program(*inputs[:2], tw.tensor("other"))


def juggle(key: Tensor, value: Tensor):
    by_value, by_identity = TensorMap(), {key: value}
    by_value[key] = value * 2
    before = by_value.copy()
    by_value.insert(key.clone(), value * 3)
    total = by_value.lookup(key) + before[key]
    by_value.erase(key)
    return (
        total,
        before.stack_keys(),
        key.clone() in before,
        key.clone() in by_identity,
        len(by_value),
    )


def test_a_map_goes_by_value_and_a_dict_by_identity(tmp_path):
    tw.jit.save(tw.jit.script(juggle), tmp_path / "program")
    for program in (tw.jit.script(juggle), tw.jit.load(tmp_path / "program")):
        value = tw.tensor(1.0, requires_grad=True)
        total, keys, *facts = program(tw.tensor(["a", "b"]), value)
        total.backward()
        assert (value.grad.item(), keys.tolist(), facts) == (5, [["a", "b"]], [True, False, 0])
