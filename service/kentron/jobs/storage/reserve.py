"""Disk space set aside, because even deleting a job needs room in the database's log."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import sqlalchemy as sa

# SQLite reuses its log, of 4 MiB and a commit, only after copying all of it into the database.
RESERVED_BYTES = 16 << 20


class Reserve:
    def __init__(self, path: Path, engine: sa.Engine) -> None:
        self._path, self._engine = path, engine
        self._held = False

    def hold(self) -> bool:
        """Whether the space is set aside, taking it back if it was released."""
        if not self._held:
            self._shrink_database()
            with suppress(OSError), self._path.open("wb") as file:
                os.posix_fallocate(file.fileno(), 0, RESERVED_BYTES)
                self._held = True
            if not self._held:
                self._path.unlink(missing_ok=True)
        return self._held

    def release(self) -> bool:
        """Whether there was any to release."""
        held, self._held = self._held, False
        self._path.unlink(missing_ok=True)
        return held

    def _shrink_database(self) -> None:
        """The room of deleted rows goes back to the disk only at a checkpoint."""
        with (
            suppress(sqlite3.Error, sa.exc.DBAPIError),
            closing(self._engine.raw_connection()) as connection,
        ):
            connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")
