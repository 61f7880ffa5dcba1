"""Reads pages of an owner's jobs and datasets, newest first, without visiting the other rows."""

import time
from functools import cache
from itertools import accumulate, product
from typing import Any, get_args

import sqlalchemy as sa

from kentron.jobs.storage.schema import Dataset, Job, datasets, is_alive, jobs
from kentron.schemas.jobs import Status
from kentron.schemas.registry import TASKS

_AFTER_EVERY_ID = "g"  # ids are hexadecimal
_PAGE_CHARS = 4 << 20  # bounds a page of wide datasets, whose column names can take 1 MB each

_OWNER, _BEFORE = sa.bindparam("owner", type_=sa.String), sa.bindparam("before", type_=sa.String)
_LIMIT = sa.bindparam("limit", type_=sa.Integer)


def list_jobs(
    connection: sa.Connection, owner: str, filters: dict[str, str], before: str | None, limit: int
) -> list[Job]:
    """Returns jobs without their results. `filters` may hold a `status` and a `task`."""
    query = _job_page(filters.get("status"), filters.get("task"))
    rows = connection.execute(query, _bounds(owner, before, limit))
    return [Job(**row._asdict()) for row in rows]


def list_datasets(
    connection: sa.Connection, owner: str, before: str | None, limit: int
) -> tuple[list[Dataset], bool]:
    """Returns at most `limit` datasets, and whether there are older ones."""
    mine = datasets.c.owner == _OWNER, datasets.c.id < _BEFORE, is_alive(datasets)
    newest = datasets.select().where(*mine).order_by(datasets.c.id.desc()).limit(_LIMIT)
    lengths_only = newest.with_only_columns(sa.func.length(datasets.c.description))
    lengths = connection.scalars(lengths_only, _bounds(owner, before, limit + 1)).all()
    fitting = max(1, sum(total <= _PAGE_CHARS for total in accumulate(lengths[:limit])))
    rows = connection.execute(newest, _bounds(owner, before, fitting))
    return [Dataset(**row._asdict()) for row in rows], len(lengths) > fitting


def _bounds(owner: str, before: str | None, limit: int) -> dict[str, Any]:
    return {"owner": owner, "before": before or _AFTER_EVERY_ID, "limit": limit, "now": time.time()}


@cache
def _job_page(status: str | None, task: str | None) -> sa.Select[Any]:
    """Merge the newest ids of each matching group, so that one index serves every filter.

    An index for each combination of filters would slow the writing of every job.
    """
    groups = product([status] if status else get_args(Status), [task] if task else TASKS)
    merged = sa.union_all(*(_newest_in_group(*group) for group in groups)).subquery()
    page = sa.select(merged.c.id).order_by(merged.c.id.desc()).limit(_LIMIT)
    without_result = sa.select(*(column for column in jobs.c if column.name != "result"))
    return without_result.where(jobs.c.id.in_(page)).order_by(jobs.c.id.desc())


def _newest_in_group(status: str, task: str) -> sa.Select[Any]:
    # The task is matched as a range, and sorted by, so that only `jobs_by_group` gives the order.
    # PostgreSQL would otherwise walk the primary key for a group that it wrongly thinks common.
    in_range = jobs.c.task >= task, sa.tuple_(jobs.c.task, jobs.c.id) < sa.tuple_(task, _BEFORE)
    group = sa.select(jobs.c.id).filter_by(status=status, owner=_OWNER).where(*in_range)
    newest = group.where(is_alive(jobs)).order_by(jobs.c.task.desc(), jobs.c.id.desc())
    return newest.limit(_LIMIT).subquery().select()
