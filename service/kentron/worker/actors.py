"""What a call needs from the cluster that it runs on. `kentron.dask_worker` provides it."""

from collections.abc import Callable
from typing import Any, Protocol

from kentron.worker.files import CallFiles

READING_MEMORY_FACTOR = 8  # times a partition's size, while it is parsed and prepared


class ActorGroup(Protocol):
    """Objects that live on the cluster's workers. One that dies with its worker is made again."""

    def map[Answer](
        self, method: Callable[..., Answer], *arguments: Any, replay: bool = False
    ) -> list[Answer]:
        """Call `method(object, *arguments)` on each, and return the answers or the first error.

        With `replay`, the call is repeated on any object that replaces a lost one.
        """


class Cluster(Protocol):
    partition_bytes: int

    def start(self, make: Callable[[CallFiles, int], object], count: int) -> ActorGroup:
        """Each object is made from the call's files and its own number."""

    def close(self) -> None:
        """Release the objects, and delete the files that they wrote."""
