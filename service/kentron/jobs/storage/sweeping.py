"""Deletes expired jobs, and blobs that a crash left behind."""

import asyncio
import logging
from itertools import count

from kentron.errors import KentronError
from kentron.jobs.storage import store
from kentron.jobs.storage.blobs import Blobs
from kentron.jobs.storage.database import Database
from kentron.settings import Settings

_INTERVAL_SECONDS = 30  # only delays freeing space: queries already hide expired jobs
_ROUNDS_BETWEEN_LISTINGS = 120  # an hour, because listing a bucket is slow and costs money
_BATCH_JOBS = 200  # per transaction, so that other writes are not held up for long
_MAX_UPLOAD_SECONDS = 24 * 3600  # a younger blob may belong to an upload in progress

log = logging.getLogger(__name__)


async def sweep_forever(database: Database, blobs: Blobs, settings: Settings) -> None:
    for round_ in count():
        try:
            await _sweep_jobs(database, blobs)
            if round_ % _ROUNDS_BETWEEN_LISTINGS == 0:
                min_age = max(_MAX_UPLOAD_SECONDS, 2 * settings.max_job_seconds)
                await sweep_blobs(database, blobs, min_age)
        except OSError, KentronError:
            log.exception("The sweep failed")
        await asyncio.sleep(_INTERVAL_SECONDS)


async def sweep_blobs(database: Database, blobs: Blobs, min_age: float) -> None:
    """Delete the blobs that no row refers to and that are at least `min_age` seconds old."""
    if old := await asyncio.to_thread(blobs.older_than, min_age):
        await blobs.discard(await database.read(store.unreferenced, old))


async def _sweep_jobs(database: Database, blobs: Blobs) -> None:
    deleted = _BATCH_JOBS
    while deleted == _BATCH_JOBS:
        deleted, freed = await database.write(store.delete_expired, _BATCH_JOBS, essential=True)
        await blobs.discard(freed)
