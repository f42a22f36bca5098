"""What introduces the workers of a job to each other."""

from .. import _native
from .._errors import Error
from ._signatures import allow_positional

__all__ = ["RabitTracker"]


class RabitTracker:
    """Serves one job, for as long as this object is kept. See `collective` for the workers' side.

    Args:
        host_ip: The one address to listen at; by default the loopback.
        sortby: Whether ranks follow the workers' "host", or their `dmlc_task_id` ("task").
        timeout: The seconds that the workers have to join; 0 stands for 1800.
    """

    @allow_positional
    def __init__(
        self,
        n_workers: int,
        host_ip: str | None = None,
        port: int = 0,
        *,
        sortby: str = "host",
        timeout: int = 0,
    ) -> None:
        if sortby not in ("host", "task"):
            raise Error(f'`sortby` is "host" or "task", not {sortby!r}')
        self._tracker = _native.Tracker(n_workers, (host_ip, port), sortby == "task", [], timeout)

    def start(self) -> None:
        """Does nothing more, since a tracker runs from when it is made."""

    def worker_args(self) -> dict[str, str | int]:
        """What each worker passes to `collective.init`. It holds the job's secret token."""
        return worker_args(self._tracker)

    def wait_for(self, timeout: int | None = None) -> None:
        """Returns once every worker has left. It raises if the job fails or the seconds pass."""
        self._tracker.wait(timeout or None)

    def free(self) -> None:
        """Stops listening, and ends the job if it is still running."""
        self._tracker.abort("the tracker was freed before the job ended")


def worker_args(tracker: _native.Tracker) -> dict[str, str | int]:
    host, port, token = tracker.invitation()
    return {"dmlc_tracker_uri": host, "dmlc_tracker_port": port, "dmlc_token": token}
