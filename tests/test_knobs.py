"""Knobs."""

import itertools
import threading

import pytest

from tensorwood import knobs


@pytest.fixture(autouse=True)
def _registered():
    knobs.register("test_depth", 0, "An integer.")
    knobs.register("test_flag", False, "A switch.")
    knobs.register("test_mode", "slow", "A choice.", choices=["slow", "fast"])


@pytest.mark.parametrize("order", list(itertools.permutations([1, 2, 3])))
def test_the_newest_live_patch_wins(order):
    guards = {value: knobs.patch("test_depth", value) for value in (1, 2, 3)}
    for value in order:
        assert knobs.get("test_depth") == max(guards)
        guards.pop(value).restore()
    assert knobs.get("test_depth") == 0


def test_a_guard_ends_with_its_block_even_on_an_error():
    def fail():
        with knobs.patch("test_flag", True):
            raise RuntimeError(knobs.get("test_flag"))

    with pytest.raises(RuntimeError, match="True"):
        fail()
    assert knobs.get("test_flag") is False


def test_a_guard_ends_on_any_thread_and_only_once():
    outer, inner = knobs.patch("test_depth", 1), knobs.patch("test_depth", 2)
    thread = threading.Thread(target=inner.restore)
    thread.start()
    thread.join()
    inner.restore()
    assert knobs.get("test_depth") == 1
    del outer
    assert knobs.get("test_depth") == 0


@pytest.mark.parametrize(
    ("name", "value", "error", "message"),
    [
        ("thraeds", 1, KeyError, "did you mean `threads`"),
        ("threads", True, TypeError, "integer"),
        ("threads", 1.0, TypeError, "float"),
        ("threads", -1, ValueError, "from 0"),
        ("test_flag", 1, TypeError, "true or false"),
        ("test_mode", "other", ValueError, "fast"),
    ],
)
def test_a_bad_patch_changes_nothing(name, value, error, message):
    before = knobs.describe()
    with pytest.raises(error, match=message):
        knobs.patch(name, value)
    assert knobs.describe() == before


def test_describe():
    with knobs.patch("test_mode", "fast"):
        knob = knobs.describe()["test_mode"]
    assert knob == ("fast", "slow", 'one of "slow", "fast"', "A choice.")


def test_a_name_is_not_registered_twice_over():
    with pytest.raises(ValueError, match="exists"):
        knobs.register("threads", True, "")


def test_the_environment_gives_the_first_value(child):
    code = """
        tw.knobs.register("mine", False, "")
        assert (tw.knobs.get("threads"), tw.knobs.get("mine")) == (3, True)
    """
    child(code, TENSORWOOD_THREADS="3", TENSORWOOD_MINE="1")
