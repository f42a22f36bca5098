"""Finding the operation that made a gradient NaN. The mode holds for the whole process."""

from .._native import anomaly_mode, set_anomaly_mode


class set_detect_anomaly:
    """Turns anomaly mode on or off from the call on, or for a `with` block.

    In that mode, a node that fails in backward warns with the traceback of its forward call, and
    with `check_nan`, a gradient that holds a NaN is such a failure. It is slow.
    """

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._outer = anomaly_mode()
        set_anomaly_mode(check_nan if mode else None)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_exception: object) -> None:
        set_anomaly_mode(self._outer)


class detect_anomaly:
    """Anomaly mode, for a `with` block; see `set_detect_anomaly`."""

    def __init__(self, check_nan: bool = True) -> None:
        self.check_nan = check_nan

    def __enter__(self) -> None:
        self._setting = set_detect_anomaly(True, self.check_nan)

    def __exit__(self, *_exception: object) -> None:
        self._setting.__exit__()


def is_anomaly_enabled() -> bool:
    """Whether anomaly mode is on."""
    return anomaly_mode() is not None
