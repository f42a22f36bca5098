"""Arrays on a GPU, and finding NVIDIA's compiler library."""

import ctypes
import functools
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ._native import DeviceTable

# DLPack's numbers for a GPU's own memory, and for managed memory.
_CUDA_DEVICE_TYPES = (2, 13)


@functools.cache
def load_compiler() -> None:
    """Loads NVRTC if pip has installed it, since pip's folders are not on the library path."""
    spec = find_spec("nvidia")
    folders = (spec and spec.submodule_search_locations) or ()
    found = [path for folder in folders for path in Path(folder).glob("*/lib/libnvrtc.so.*")]
    if found:
        newest = max(found, key=lambda path: path.name)
        for library in [*newest.parent.glob("libnvrtc-builtins.so.*"), newest]:
            ctypes.CDLL(str(library))


def to_device_table(data: Any) -> DeviceTable | None:
    """`data` where it lies, if that is on a GPU."""
    if (interface := getattr(data, "__cuda_array_interface__", None)) is not None:
        load_compiler()
        return DeviceTable.from_interface(data, interface)
    if hasattr(data, "__dlpack_device__") and data.__dlpack_device__()[0] in _CUDA_DEVICE_TYPES:
        load_compiler()
        return DeviceTable.from_dlpack(data)
    return None


class DeviceArray:
    """Finished float32 predictions on a GPU, which other libraries can take without a copy."""

    def __init__(self, table: DeviceTable) -> None:
        self._table = table
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": tuple(table.shape),
            "typestr": "<f4",
            "data": (table.address if all(table.shape) else 0, False),
        }


def adopt(table: DeviceTable, like: object) -> Any:
    """Predictions as a PyTorch tensor if `like` is one, or else as CuPy's if that is in use."""
    array = DeviceArray(table)
    if (torch := sys.modules.get("torch")) and isinstance(like, torch.Tensor):
        return torch.as_tensor(array, device=f"cuda:{table.ordinal}")
    if cupy := sys.modules.get("cupy"):
        with cupy.cuda.Device(table.ordinal):
            return cupy.asarray(array)
    return array
