"""Reserves disk space for SQLite, because even deleting a job needs space in its log."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import sqlalchemy as sa

from kentron.jobs.storage.allocation import allocate

# SQLite reuses its log (4 MiB plus one commit) only after copying it all into the database, so
# the reserve must hold the log twice, with a margin.
RESERVED_BYTES = 16 << 20


class Reserve:
    def __init__(self, path: Path, engine: sa.Engine) -> None:
        self._path, self._engine = path, engine
        self._held = False

    def acquire(self) -> bool:
        """Reserve the space if it is not yet reserved. Returns False if the disk is too full."""
        if not self._held:
            self._shrink_database()
            with suppress(OSError), self._path.open("wb") as file:
                # A file system that compresses would give zeros no space.
                allocate(file, RESERVED_BYTES, os.urandom)
                self._held = True
            if not self._held:
                self._path.unlink(missing_ok=True)
        return self._held

    def release(self) -> bool:
        """Free the space. Returns whether it was reserved."""
        held, self._held = self._held, False
        self._path.unlink(missing_ok=True)
        return held

    def _shrink_database(self) -> None:
        """SQLite returns the space of deleted rows to the disk only at a checkpoint."""
        errors = sqlite3.Error, sa.exc.DBAPIError
        with suppress(*errors), closing(self._engine.raw_connection()) as connection:
            connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")
