"""A page of 50 among a million jobs"""

from contextlib import closing
from functools import partial
from itertools import product

import sqlalchemy as sa

from benchmarks.harness import duration, header, row
from kentron.jobs.storage.database import Database
from kentron.jobs.storage.listing import list_jobs
from kentron.settings import Settings
from tests.backends import Postgres, find_postgres

# Owner "a" has nine jobs in ten, most of them k-means that succeeded. Ids have 32 digits.
_FILL = """
WITH RECURSIVE numbers(n) AS (SELECT 1000000 UNION ALL SELECT n + 1 FROM numbers WHERE n < 1999999)
INSERT INTO jobs (id, owner, task, status, small, timeout, attempt, crashes, created_at, options)
SELECT n || '0000000000000000000000000',
    CASE n % 10 WHEN 0 THEN 'b' ELSE 'a' END,
    CASE n % 7 WHEN 0 THEN 'elbow' WHEN 1 THEN 'predict' ELSE 'kmeans' END,
    CASE n % 101 WHEN 0 THEN 'failed' WHEN 1 THEN 'cancelled' ELSE 'succeeded' END,
    true, 1, 1, 0, n, :options
FROM numbers
"""
_FILTERS = {
    "None": [{}],
    "`status`": [{"status": status} for status in ("succeeded", "failed", "queued")],
    "`task`": [{"task": task} for task in ("kmeans", "elbow", "bhc")],
    "Both": [
        {"status": status, "task": task}
        for status, task in product(("succeeded", "failed"), ("kmeans", "bhc"))
    ],
}


def fill(database):
    with database.engine.begin() as connection:
        connection.execute(sa.text(_FILL), {"options": " " * 500})  # as long as real options
        if database.is_shared:
            connection.execute(sa.text("ANALYZE"))  # as autovacuum soon would


def slowest_page(bench, database, filters):
    """Among first and late pages, for a large, a small and an empty tenant."""
    with database.engine.connect() as connection:
        cases = product("abc", filters, [None, "101" + "0" * 29])
        calls = [partial(list_jobs, connection, *case, 51) for case in cases]
        return max(bench.time(call, warm_up=True)[0] for call in calls)


def run(bench):
    urls = {"SQLite": None}
    if find_postgres():
        urls["PostgreSQL"] = bench.enter_context(Postgres()).new_database()
    header("Filter", *_FILTERS)
    for name, url in urls.items():
        with closing(Database(Settings(data_dir=bench.folder(), database_url=url))) as database:
            fill(database)
            row(name, *(duration(slowest_page(bench, database, f)) for f in _FILTERS.values()))
