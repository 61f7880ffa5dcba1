import asyncio
from contextlib import closing

import pytest

from kentron.jobs.storage.database import Database
from kentron.settings import Settings


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def database(request, tmp_path):
    is_shared = request.param == "postgresql"
    url = request.getfixturevalue("postgres").new_database() if is_shared else None
    with closing(Database(Settings(data_dir=tmp_path, database_url=url))) as opened:
        yield opened


@pytest.fixture
def do(database):
    """Runs `operation(connection, *arguments)` as one write."""

    def do(operation, *arguments):
        async def write():
            return await database.write(operation, *arguments)

        return asyncio.run(write())

    return do
