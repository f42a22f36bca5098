"""A small, thread-safe machine-learning runtime for people who model tables.

Tensors, autograd and networks are here under PyTorch's names, and boosted trees in `boost` under
XGBoost's.
"""

# Many names here hide Python's own, such as `int` and `sum`, so this file holds no other code.

import importlib as _importlib
import typing as _typing
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

from . import boost as boost
from . import knobs as knobs
from ._errors import Error as Error
from ._install import install_as as install_as
from ._limits import finfo as finfo
from ._limits import iinfo as iinfo
from ._maps import TensorKey as TensorKey
from ._maps import TensorMap as TensorMap
from ._native import Generator as Generator
from ._native import Tensor as Tensor
from ._native import __version__ as __version__
from ._native import as_tensor as as_tensor
from ._native import asarray as asarray
from ._native import from_dlpack as from_dlpack
from ._native import from_numpy as from_numpy
from ._native import get_default_dtype as get_default_dtype
from ._native import is_grad_enabled as is_grad_enabled
from ._native import is_inference_mode_enabled as is_inference_mode_enabled
from ._native import set_default_dtype as set_default_dtype
from ._native import set_printoptions as set_printoptions
from ._native import tensor as tensor
from ._ops import *
from ._runtime import *
from ._size import Size as Size
from ._typed import *
from .autograd.anomaly_mode import is_anomaly_enabled as is_anomaly_enabled
from .autograd.grad_mode import enable_grad as enable_grad
from .autograd.grad_mode import inference_mode as inference_mode
from .autograd.grad_mode import no_grad as no_grad
from .autograd.grad_mode import set_grad_enabled as set_grad_enabled
from .random import default_generator as default_generator
from .random import get_rng_state as get_rng_state
from .random import initial_seed as initial_seed
from .random import manual_seed as manual_seed
from .random import seed as seed
from .random import set_rng_state as set_rng_state
from .serialization import load as load
from .serialization import save as save

newaxis = None

# These are imported when they are first used, which keeps `import tensorwood` quick.
_SUBMODULES = (
    "_C",
    "accelerator",
    "autograd",
    "backends",
    "cuda",
    "jit",
    "linalg",
    "lookup",
    "nn",
    "optim",
    "return_types",
    "safetensors",
    "special",
    "strings",
    "testing",
    "types",
    "utils",
)

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *(name for name in _SUBMODULES if name not in globals())]

else:
    from . import _C as _C
    from . import accelerator as accelerator
    from . import autograd as autograd
    from . import backends as backends
    from . import cuda as cuda
    from . import jit as jit
    from . import linalg as linalg
    from . import lookup as lookup
    from . import nn as nn
    from . import optim as optim
    from . import return_types as return_types
    from . import safetensors as safetensors
    from . import special as special
    from . import strings as strings
    from . import testing as testing
    from . import types as types
    from . import utils as utils
