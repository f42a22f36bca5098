"""XGBoost's global settings, which hold for the thread or asynchronous task that makes them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any

from .. import _native
from .._errors import Error, is_quiet

__all__ = ["build_info", "config_context", "get_config", "set_config"]

_ACCEPTED = {
    "nthread": range(2**31),
    "use_cuda_async_pool": range(2),
    "use_rmm": range(2),
    "verbosity": range(4),
}
_DEFAULTS = {"nthread": 0, "use_cuda_async_pool": False, "use_rmm": False, "verbosity": 1}

_settings: ContextVar[Mapping[str, Any]] = ContextVar("config", default=MappingProxyType(_DEFAULTS))


def get_config() -> dict[str, Any]:
    """A copy of the settings."""
    return dict(_settings.get())


def set_config(**new_config: Any) -> None:
    """Changes the settings that are not None. If one is refused, none changes.

    Args:
        verbosity: 0 silences warnings. 1 to 3 are alike, since nothing else is logged.
        nthread: The threads of each `DMatrix` and `Booster` made without a count of its own.
        use_rmm, use_cuda_async_pool: Kept, but no memory comes from either pool.
    """
    settings = get_config()
    for name, value in new_config.items():
        if name not in _ACCEPTED:
            raise Error(f"there is no global setting `{name}`; there are {', '.join(_ACCEPTED)}")
        if value is None:
            continue
        accepted = _ACCEPTED[name]
        if not hasattr(value, "__index__") or int(value) not in accepted:
            raise Error(f"`{name}` is a whole number from 0 to {accepted[-1]}, not {value!r}")
        settings[name] = type(_DEFAULTS[name])(value)
    _settings.set(settings)
    is_quiet.set(settings["verbosity"] == 0)


@contextmanager
def config_context(**new_config: Any) -> Iterator[None]:
    """As `set_config`, until the end of a `with` block, which restores every setting."""
    before = get_config()
    set_config(**new_config)
    try:
        yield
    finally:
        set_config(**before)


def build_info() -> dict[str, Any]:
    """XGBoost's facts about how it was built, as they apply here, and tensorwood's version."""
    return {
        "DEBUG": _native.IS_DEBUG_BUILD,
        "TENSORWOOD_VERSION": _native.__version__,
        "USE_CUDA": True,
        "USE_DLOPEN_NCCL": False,
        "USE_FEDERATED": False,
        "USE_NCCL": False,
        "USE_OPENMP": False,
        "USE_RMM": False,
        "libxgboost": _native.__file__,
    }
