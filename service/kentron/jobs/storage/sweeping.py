"""Removing jobs that have expired, and blobs that a crash left behind."""

import asyncio
import logging
from functools import partial
from itertools import count

from kentron.errors import KentronError
from kentron.jobs.storage import store
from kentron.jobs.storage.blobs import Blobs
from kentron.jobs.storage.database import Database
from kentron.settings import Settings

_PAUSE_SECONDS = 30
_ROUNDS_BETWEEN_LISTINGS = 120  # listing a bucket is slow, and is charged for
_BATCH = 200
_LONGEST_UPLOAD_SECONDS = 24 * 3600

log = logging.getLogger(__name__)


async def sweep_for_ever(database: Database, blobs: Blobs, settings: Settings) -> None:
    for round_ in count():
        try:
            await _sweep_jobs(database, blobs)
            if round_ % _ROUNDS_BETWEEN_LISTINGS == 0:
                age = max(_LONGEST_UPLOAD_SECONDS, 2 * settings.max_job_seconds)
                await sweep_blobs(database, blobs, age)
        except (OSError, KentronError):
            log.exception("The sweep failed")
        await asyncio.sleep(_PAUSE_SECONDS)


async def sweep_blobs(database: Database, blobs: Blobs, age: float) -> None:
    """Delete blobs that no row names, and that are too old to belong to work in progress."""
    if old := await asyncio.to_thread(blobs.older_than, age):
        await blobs.discard(await database.read(partial(store.unheld, blobs=old)))


async def _sweep_jobs(database: Database, blobs: Blobs) -> None:
    removed = _BATCH
    while removed == _BATCH:
        removal = partial(store.remove_expired, most=_BATCH)
        removed, freed = await database.write(removal, frees_room=True)
        await blobs.discard(freed)
