"""The wrapper that older PyTorch code puts around tensors."""

from .._native import Tensor


def Variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    """A leaf that shares the memory of `data`."""
    return data.detach().requires_grad_(requires_grad)
