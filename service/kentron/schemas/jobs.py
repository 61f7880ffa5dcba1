"""Jobs, datasets and problems, as responses show them, and the options of a dataset."""

from datetime import datetime
from typing import Any, Literal

from kentron.schemas.fields import Schema, Seconds
from kentron.schemas.options import ReadOptions

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
# It gives the NumPy type of each inline per-row array, which JSON loses: "labels=<i4,data=<f8".
DTYPES_HEADER = "Kentron-Dtypes"


class Problem(Schema):
    """RFC 9457."""

    type: str
    title: str
    status: int
    detail: str
    instance: str | None = None
    """The job that failed, if there is one."""


class Progress(Schema):
    stage: str
    fraction: float


class Delivery(Schema):
    """Whether a job's `webhook` has been told that the job ended."""

    status: Literal["pending", "delivered", "failed"]
    attempts: int
    error: str | None = None
    """Why the last attempt failed."""
    next_attempt_at: datetime | None = None
    delivered_at: datetime | None = None


class Job[TaskResult](Schema):
    id: str
    task: str
    status: Status
    progress: Progress
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    options: dict[str, Any]
    """Once the job has succeeded, every default as it was resolved."""
    result: TaskResult | None
    error: Problem | None
    webhook: Delivery | None = None
    """Null if the job was given no `webhook`."""
    links: dict[str, str]


class JobSummary(Job[None]):
    """A job without its result."""


class JobPage(Schema):
    jobs: list[JobSummary]
    """Newest first."""
    next: str | None
    """The link to the following page."""


class Shape(Schema):
    rows: int
    columns: int
    column_names: list[str]
    column_kinds: list[str]


class Dataset(Shape):
    id: str
    bytes: int
    created_at: datetime
    expires_at: datetime | None = None


class DatasetPage(Schema):
    datasets: list[Dataset]
    """Newest first. A page of very wide datasets may hold fewer than `limit`."""
    next: str | None
    """The link to the following page."""


class DatasetOptions(ReadOptions):
    keep_for: Seconds | None = None
    """Seconds to keep the dataset. Default: until it is deleted."""
