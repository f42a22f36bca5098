"""What a program asks before it chooses an accelerator. Tensors live on the CPU."""

from .cuda import device_count, is_available

__all__ = ["current_accelerator", "device_count", "is_available"]


def current_accelerator(check_available: bool = False) -> None:
    """None, as there is no accelerator."""
