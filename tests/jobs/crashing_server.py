"""The real server, which kills itself at the Nth start or end of a write after the first sync."""

import os
import signal
import sys
from itertools import count

from kentron.cli import app
from kentron.jobs.storage import blobs, database

fatal_boundary, boundaries = int(sys.argv.pop(1)), count(1)
armed = False


def boundary():
    if armed and next(boundaries) == fatal_boundary:
        os.kill(os.getpid(), signal.SIGKILL)


def guard(owner, name, arms=False):
    original = getattr(owner, name)

    def guarded(*arguments):
        global armed  # noqa: PLW0603
        armed |= arms
        boundary()
        value = original(*arguments)
        boundary()
        return value

    setattr(owner, name, guarded)


guard(blobs.Blobs, "sync", arms=True)
guard(database.Database, "_commit")
app()
