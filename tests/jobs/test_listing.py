"""Pages of jobs and datasets, on both SQLite and PostgreSQL."""

import random
from itertools import product
from typing import get_args

import pytest
import sqlalchemy as sa
from msgspec.structs import asdict

from kentron.jobs.storage import listing, schema, store
from kentron.schemas.jobs import Status
from kentron.schemas.registry import TASKS
from tests.jobs.rows import new_dataset, new_job

FILTERS = [
    {name: value for name, value in (("status", status), ("task", task)) if value}
    for status, task in product([None, "succeeded", "failed"], [None, "kmeans", "elbow"])
]


def insert(connection, jobs):
    connection.execute(schema.jobs.insert(), list(map(asdict, jobs)))


def test_pages_hold_the_matching_jobs_of_one_owner_newest_first(do):
    pick = random.Random(0).choice
    jobs = [
        new_job(
            owner=pick("ab"),
            task=pick([*TASKS, *["kmeans"] * 5]),
            status=pick(get_args(Status)),
            expires_at=pick([None, 1, 1e10]),
        )
        for _ in range(300)
    ]
    do(insert, jobs)
    alive = [job for job in jobs if job.owner == "a" and job.expires_at != 1]
    for filters in FILTERS:
        found, before = [], None
        while page := do(listing.list_jobs, "a", filters, before, 20):
            found, before = found + page, page[-1].id
        matching = [job for job in alive if filters.items() <= asdict(job).items()]
        assert found == sorted(matching, key=lambda job: job.id, reverse=True)


def work_of_listing(connection, filters, before):
    """SQLite's count of its instructions in 25s, or PostgreSQL's of the rows that it touched."""
    if connection.dialect.name == "sqlite":
        steps, driver = [], connection.connection.driver_connection
        driver.set_progress_handler(lambda: steps.append(None), 25)
        listing.list_jobs(connection, "a", filters, before, 10)
        driver.set_progress_handler(None, 0)
        return len(steps)
    touched = sa.text(
        "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relname ~ '^jobs'"
    )
    earlier = connection.scalar(touched)
    listing.list_jobs(connection, "a", filters, before, 10)
    return connection.scalar(touched) - earlier


@pytest.mark.slow
def test_a_page_costs_little_however_many_jobs_there_are(do):
    """Each owner, task and status is common, but owner "a" has only one of the combinations."""
    kinds = [("a", "kmeans", "succeeded"), ("b", "elbow", "failed")] * 15_000
    jobs = [new_job(owner=owner, task=task, status=status) for owner, task, status in kinds]
    do(insert, jobs)
    do(lambda connection: connection.exec_driver_sql("ANALYZE").close())
    for filters, before in product(FILTERS, [None, jobs[2000].id]):
        assert do(work_of_listing, filters, before) < 1000, filters


def test_a_page_of_datasets_is_bounded_by_count_and_by_size(do, monkeypatch):
    kinds = [{}, {}, {"owner": "b"}, {"expires_at": 1}, {}]
    oldest, middle, _, _, newest = (
        do(store.insert_dataset, new_dataset(**kind), {}) for kind in kinds
    )
    assert do(listing.list_datasets, "", None, 3) == ([newest, middle, oldest], False)
    assert do(listing.list_datasets, "", None, 2) == ([newest, middle], True)
    assert do(listing.list_datasets, "", middle.id, 2) == ([oldest], False)
    assert do(listing.list_datasets, "c", None, 2) == ([], False)
    monkeypatch.setattr(listing, "_PAGE_CHARS", 1)
    assert do(listing.list_datasets, "", None, 3) == ([newest], True)
