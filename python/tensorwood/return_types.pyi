# Written by tests/tensors/write_stubs.py.

from typing import NamedTuple

from ._native import Tensor
