"""What a program asks before it chooses a GPU. Tensors live on the CPU, so there is never one."""


def is_available() -> bool:
    """False, even where boosting can use a GPU."""
    return False


is_initialized = is_bf16_supported = is_available


def device_count() -> int:
    """Zero."""
    return 0


def manual_seed_all(seed: int) -> None:
    """Seeds the generator of every GPU, of which there are none."""


manual_seed = manual_seed_all


def empty_cache() -> None:
    """Frees the spare memory of every GPU, of which there are none."""
