"""Making sure that the storage is this database's.

With another's, the sweep would delete blobs that it knows nothing of, and replicas would each miss
the others' files.
"""

import sqlalchemy as sa

from kentron.errors import SetupError, UnavailableError
from kentron.jobs.storage.blobs import Blobs
from kentron.jobs.storage.schema import identity


def pair(connection: sa.Connection, blobs: Blobs, storage: str) -> str:
    """Returns the database's id."""
    database, paired = connection.execute(identity.select().with_for_update()).one()
    blobs.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    try:
        if not (owner := blobs.owner()) and not paired:
            blobs.claim(owner := database)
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
