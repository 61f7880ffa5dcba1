"""The ways to reach PostgreSQL: through a pooler, among several hosts, and in other encodings."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from kentron.errors import SetupError
from kentron.jobs.storage.database import Database
from kentron.settings import Settings
from tests import backends
from tests.conftest import need
from tests.server import Server, free_port

IDLE_LIMIT = "SHOW idle_in_transaction_session_timeout"


@pytest.fixture(scope="module")
def pgbouncer(request, postgres):
    need(request, backends.find_pgbouncer(), "PgBouncer is not installed")
    with backends.PgBouncer(postgres) as running:
        yield running


def opened(url):
    return closing(Database(Settings(database_url=url)))


def ask(database, query):
    with database.engine.begin() as connection:
        return connection.exec_driver_sql(query).scalar()


@pytest.mark.slow
def test_jobs_run_through_pgbouncer_in_transaction_mode(pgbouncer, tmp_path):
    url = pgbouncer.new_database()
    with Server(tmp_path, database_url=url, workers=1, tenant_keys="sales:write:key") as server:
        server.http.headers["Authorization"] = "Bearer key"

        def round_trip(_):
            path = server.job("kmeans", data=[1, 2, 9], k=2)["links"]["self"]
            reads = [server.http.get(target) for target in (path, "/v1/jobs", "/v1/datasets")]
            return {response.is_success for response in (*reads, server.http.delete(path))}

        with ThreadPoolExecutor(4) as clients:
            assert list(clients.map(round_trip, range(40))) == [{True}] * 40
    assert '"level":"error"' not in server.log.read_text()


@pytest.mark.slow
def test_a_poolers_sessions_get_the_idle_limit_and_keep_no_state(pgbouncer):
    with opened(url := pgbouncer.new_database()) as database:
        assert {ask(database, IDLE_LIMIT) for _ in range(10)} == {"30s"}
        assert ask(database, "SELECT count(*) FROM pg_prepared_statements") == 0
    with psycopg.connect(url, autocommit=True) as other_program:
        assert {other_program.execute(IDLE_LIMIT).fetchone() for _ in range(4)} == {("0",)}


@pytest.mark.slow
def test_a_direct_connection_keeps_its_prepared_statements(postgres):
    with opened(postgres.new_database()) as database:
        assert ask(database, IDLE_LIMIT) == "30s"
        assert {ask(database, "SELECT 2") for _ in range(10)} == {2}
        assert ask(database, "SELECT count(*) FROM pg_prepared_statements") > 0


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_that_is_not_utf8_is_refused_at_the_start(postgres, encoding):
    with pytest.raises(SetupError, match=f"is {encoding}, and Kentron needs UTF8"):
        opened(postgres.new_database(encoding))


@pytest.mark.slow
def test_the_environments_client_encoding_is_overridden(postgres, monkeypatch):
    url = postgres.new_database()
    monkeypatch.setenv("PGCLIENTENCODING", "LATIN1")
    with opened(url) as database:
        assert ask(database, "SELECT 'цена€'") == "цена€"


@pytest.mark.slow
@pytest.mark.parametrize(
    "form",
    ["postgres://kentron:a/b,c@{0},{1}/{2}", "postgresql://kentron@/{2}?host={0}&host={1}"],
)
def test_the_first_host_that_answers_is_used(postgres, form):
    name = postgres.new_database().rpartition("/")[2]
    with opened(
        form.format(f"127.0.0.1:{free_port()}", f"127.0.0.1:{postgres.port}", name)
    ) as database:
        assert ask(database, "SELECT current_database()") == name


@pytest.mark.slow
def test_a_listed_host_that_takes_no_writes_is_passed_over(postgres):
    with backends.Postgres() as standby:
        with psycopg.connect(standby.new_database(), autocommit=True) as connection:
            name = connection.info.dbname
            connection.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        with psycopg.connect(postgres.new_database(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        hosts = f"127.0.0.1:{standby.port},127.0.0.1:{postgres.port}"
        with opened(f"postgresql://kentron@{hosts}/{name}") as database:
            assert ask(database, "SELECT inet_server_port()") == postgres.port


@pytest.mark.parametrize(
    "rest",
    [
        "kentron:secret/db",
        "kentron:a@secret@127.0.0.1/db",
        "kentron:a@secret@127.0.0.1,127.0.0.1/db",
        "kentron:secret@127.0.0.1:x,127.0.0.1/db",
        "kentron:secret@[::1,127.0.0.1/db",
    ],
)
def test_a_malformed_url_is_explained_without_its_password(rest):
    with pytest.raises(SetupError, match="KENTRON_DATABASE_URL should be like") as raised:
        opened(f"postgresql://{rest}")
    assert "secret" not in str(raised.value)
