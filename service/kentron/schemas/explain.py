from typing import Annotated, Literal

from pydantic import Field

from kentron.schemas.fields import Amount, ColumnKey, FailFast, NotBoolean, Schema
from kentron.schemas.models import JobOrModel, ModelReference
from kentron.schemas.options import JobOptions
from kentron.schemas.results import Result

MAX_RULES = 1000  # far more than anyone reads, and few enough to search in seconds

Verdict = Literal["real", "overlapping", "slice", "unstable", "too_small"]


class ExplainOptions(JobOptions):
    job: JobOrModel
    """A finished clustering job, or a model's name. With data, its model labels those rows.

    Without data, the job's own rows and labels are explained.

    `example` stands for the example job of `kmeans`.
    """
    max_rules: Annotated[int, Field(ge=1, le=MAX_RULES), NotBoolean] | None = None
    """Default: up to three for each cluster, as long as each puts 1% of the rows right."""
    refits: Annotated[int, Field(ge=0, le=1000), NotBoolean] = 20
    """How often to cluster resampled rows, for `stability`. 0 leaves that out."""
    weights: Annotated[list[Amount], FailFast] | ColumnKey | None = None
    """For the refits: one weight for each row, or the column that holds them. Default: the job's.
    """
    seed: Annotated[int, Field(ge=0, lt=2**63), NotBoolean] = 0

    def source_job(self) -> str | None:
        return None if self.job == "example" else self.job

    def earlier_jobs(self) -> dict[str, str]:
        return {} if ModelReference.parse(self.job) else {"job": self.job}


class Condition(Schema):
    """A value meets it if it passes each test that is not null."""

    column: str
    at_least: int | float | str | None = None
    """A number, or a date in ISO form."""
    below: int | float | str | None = None
    one_of: list[bool | int | float | str] | None = None
    """In each spelling that the table has. If it is empty, only a gap meets the condition."""
    none_of: list[bool | int | float | str] | None = None
    or_missing: bool = False
    """Whether a gap meets the condition."""


class Rule(Schema):
    cluster: int
    """-1 for noise."""
    conditions: list[Condition]
    """A row must meet them all. No row meets those of two rules."""
    text: str
    rows: int
    """How many meet the conditions."""
    precision: float
    """The share of those rows that are in the cluster."""
    coverage: float
    """The share of the cluster's rows that meet the conditions."""


class ClusterStability(Schema):
    cluster: int
    jaccard: float | None
    """The mean over the refits of its best overlap with a cluster; null if none had its rows."""
    verdict: Verdict
    """Only `real` says that the cluster is a group of its own."""
    text: str
    """The verdict as a sentence."""


class ExplainResult(Result):
    rows: int
    """How many were explained. The shares are of these."""
    rules: list[Rule]
    agreement: float
    """The share of the rows to which the rules give their own label."""
    sql: str | None
    """The rules as one CASE expression; null, with a notice, if SQL cannot hold a value."""
    importance: dict[str, float]
    """Each used column's share in deciding the clusters, the largest first."""
    stability: list[ClusterStability] | None
    """Null if no refit was made."""
