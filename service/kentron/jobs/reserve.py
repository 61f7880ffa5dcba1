"""Disk space set aside, because even deleting a job needs room in the database's log."""

from contextlib import suppress
from pathlib import Path

_BYTES = 2 << 20


class Reserve:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._held = path.exists() and path.stat().st_size == _BYTES

    def hold(self) -> bool:
        """Whether the space is set aside, taking it back if it was released."""
        if not self._held:
            with suppress(OSError):
                self._held = self._path.write_bytes(bytes(_BYTES)) == _BYTES
            if not self._held:
                self._path.unlink(missing_ok=True)
        return self._held

    def release(self) -> bool:
        """Whether there was any to release."""
        held, self._held = self._held, False
        self._path.unlink(missing_ok=True)
        return held
