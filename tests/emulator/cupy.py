"""Stands in for CuPy beside the emulated driver, whose device memory is the host's."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np

bool_ = np.bool_
cuda = SimpleNamespace(Device=nullcontext)


class ndarray(np.ndarray):
    @property
    def __cuda_array_interface__(self):
        return self.__array_interface__ | {"stream": 1}

    def __dlpack_device__(self):
        return (2, 0)

    def __dlpack__(self, stream):
        return np.asarray(self).__dlpack__()

    def get(self):
        return np.array(self)


def asarray(data):
    if isinstance(data, np.ndarray):
        return np.array(data).view(ndarray)
    interface = data.__cuda_array_interface__
    if 0 in interface["shape"]:
        return asarray(np.empty(interface["shape"], interface["typestr"]))
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=data)).view(ndarray)


def array(data, copy=True):
    return asarray(data).copy()


def empty(shape, dtype):
    return asarray(np.empty(shape, dtype))


def asnumpy(array):
    return np.array(array)


def asfortranarray(array):
    return np.asfortranarray(array).view(ndarray)


def broadcast_to(array, shape):
    return np.broadcast_to(array, shape).view(ndarray)
