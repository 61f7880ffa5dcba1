"""Deletes expired jobs and datasets, and blobs that a crash or a refused delete left behind."""

import asyncio
import logging
from itertools import count

import sqlalchemy as sa

from kentron.errors import KentronError
from kentron.jobs.storage import holders, store
from kentron.jobs.storage.blobs import Blobs
from kentron.jobs.storage.database import Database
from kentron.jobs.storage.schema import EXPIRING
from kentron.settings import Settings

_INTERVAL_SECONDS = 30  # only delays freeing space: queries already hide what has expired
_ROUNDS_BETWEEN_LISTINGS = 120  # an hour, because listing a bucket is slow and costs money
_BATCH_ROWS = 200  # per transaction, so that other writes are not held up for long
_MAX_UPLOAD_SECONDS = 24 * 3600  # a younger blob may belong to an upload in progress

log = logging.getLogger(__name__)


async def sweep_forever(database: Database, blobs: Blobs, settings: Settings) -> None:
    for round_ in count():
        try:
            await blobs.retry_deletes()
            for table in EXPIRING:
                await _sweep_expired(database, blobs, table)
            if round_ % _ROUNDS_BETWEEN_LISTINGS == 0:
                min_age = max(_MAX_UPLOAD_SECONDS, 2 * settings.max_job_seconds)
                await sweep_blobs(database, blobs, min_age)
        except OSError, KentronError, sa.exc.SQLAlchemyError:
            log.exception("The sweep failed")
        await asyncio.sleep(_INTERVAL_SECONDS)


async def sweep_blobs(database: Database, blobs: Blobs, min_age: float) -> None:
    """Delete the blobs that no row refers to and that are at least `min_age` seconds old."""
    if old := await asyncio.to_thread(blobs.older_than, min_age):
        await blobs.discard(await database.read(holders.unreferenced, old) - set(blobs.undeleted))


async def _sweep_expired(database: Database, blobs: Blobs, table: sa.Table) -> None:
    deleted = _BATCH_ROWS
    while deleted == _BATCH_ROWS:
        deleted, freed = await database.write(
            store.delete_expired, table, _BATCH_ROWS, essential=True
        )
        await blobs.discard(freed)
