"""The rows that release 0.1.0 wrote come through the migrations, on SQLite and PostgreSQL."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext

from kentron.jobs.storage import dialects
from kentron.jobs.storage.database import Database
from kentron.jobs.storage.schema import metadata
from kentron.settings import Settings
from tests.server import Server, until
from tests.stored import folders

RELEASE, REVISION = Path(__file__).parent / "0.1.0", "0002"


def read_rows(engine, tables):
    with engine.connect() as connection:
        return {
            table: connection.execute(table.select().order_by(*table.primary_key)).mappings().all()
            for table in tables
        }


@pytest.fixture
def released(tmp_path):
    """The release's rows by table. Its data folder is in `tmp_path`."""
    folders.restore_data(RELEASE, tmp_path / "data")
    engine, tables = dialects.sqlite_engine(tmp_path / "data/kentron.sqlite"), sa.MetaData()
    tables.reflect(engine, only=lambda name, _: name != "alembic_version")
    yield read_rows(engine, tables.sorted_tables)
    engine.dispose()


@pytest.fixture
def released_on_postgres(postgres, released):
    """The URL of a database with the release's schema and rows."""
    url, config = postgres.new_database(), Config()
    config.set_main_option("script_location", "kentron.jobs.storage:migrations")
    engine = dialects.postgresql_engine(url)
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, REVISION)
        for table, rows in released.items():
            connection.execute(table.delete())
            connection.execute(table.insert(), rows)
    engine.dispose()
    return url


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def test_migrating_gives_the_declared_schema_and_changes_no_row(request, tmp_path, released, kind):
    url = request.getfixturevalue("released_on_postgres") if kind == "postgresql" else None
    with closing(Database(Settings(data_dir=tmp_path / "data", database_url=url))) as database:
        for table, rows in read_rows(database.engine, released).items():
            assert {tuple(row.values()) for row in rows} == {
                tuple(row.values()) for row in released[table]
            }
        with database.engine.connect() as connection:
            assert compare_metadata(MigrationContext.configure(connection), metadata) == []


@pytest.mark.slow
def test_migrating_survives_a_deadlock_with_a_running_replica(released_on_postgres):
    with ThreadPoolExecutor(1) as thread, psycopg.connect(released_on_postgres) as replica:
        replica.execute("SET deadlock_timeout = '60s'")  # so that the migration is the victim
        replica.execute("SELECT count(*) FROM jobs")
        opening = thread.submit(Database, Settings(database_url=released_on_postgres))
        until(lambda: replica.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchall())
        replica.execute("SELECT count(*) FROM datasets")
    with closing(opening.result()) as database:
        assert sa.inspect(database.engine).has_table("tenants")


@pytest.mark.slow
def test_a_server_on_postgresql_lists_and_serves_them(tmp_path, released_on_postgres):
    answers, storage = folders.read_answers(RELEASE), tmp_path / "storage"
    shutil.copytree(RELEASE / "blobs", storage)
    settings = {"database_url": released_on_postgres, "storage_url": storage, "workers": 1}
    with Server(tmp_path / "replica", tenant_keys="keyless:read:key", **settings) as server:
        server.http.headers["Authorization"] = "Bearer key"
        datasets = server.http.get("/v1/datasets").json()["datasets"]
        for stored in answers["datasets"].values():
            assert stored | {"expires_at": None} in datasets
        listed = {job["id"] for job in server.http.get("/v1/jobs?limit=1000").json()["jobs"]}
        for stored in answers["finished"].values():
            assert stored["id"] in listed
            job = server.http.get(f"/v1/jobs/{stored['id']}").json()
            assert folders.array_digests(server, job) == stored["arrays"]
