"""Work whose memory would not fit is refused before it starts."""

from kentron.algorithms.execution import memory_limit
from kentron.errors import TooLargeError


def require_memory(size: float, work: str, alternative: str) -> None:
    if size > memory_limit():
        raise TooLargeError(
            f"{work} needs about {_spelt(size)} of memory, and a job may use "
            f"{_spelt(memory_limit())}. {alternative}"
        )


def _spelt(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"
