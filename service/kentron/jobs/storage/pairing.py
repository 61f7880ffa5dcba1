"""Checks that the blob storage belongs to this database.

With another database's storage, the sweep would delete that database's blobs as unreferenced.
Replicas with different storages could not read each other's files.
"""

import sqlalchemy as sa

from kentron.errors import SetupError, UnavailableError
from kentron.jobs.storage.blobs import Blobs
from kentron.jobs.storage.schema import identity


def pair(connection: sa.Connection, blobs: Blobs, storage: str) -> str:
    """Pair the two on first use, and check the pairing after that. Returns the database's id."""
    database, paired = connection.execute(identity.select().with_for_update()).one()
    blobs.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    try:
        if not (owner := blobs.owner()) and not paired:
            blobs.set_owner(owner := database)
    except (UnavailableError, FileNotFoundError) as error:
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise SetupError(
            f"{storage} cannot be used. Check that the bucket exists, and the AWS_* variables. "
            f"{cause}"
        ) from None
    if not owner:
        raise SetupError(
            f"This database's files are not in {storage}. Give every replica the same "
            "KENTRON_STORAGE_URL. To move the storage, copy all its files."
        )
    if owner != database:
        raise SetupError(
            f"{storage} holds the files of another Kentron database. Servers that share a storage "
            "need the same KENTRON_DATABASE_URL; a new database needs a new storage."
        )
    connection.execute(identity.update().values(paired=True))
    return str(database)
