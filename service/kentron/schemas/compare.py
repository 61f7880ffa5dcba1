from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

from kentron.schemas.fields import Array, ColumnKey, JobId, Schema
from kentron.schemas.options import JobOptions
from kentron.schemas.results import Result

Group = int | str  # a cluster's number, or a class as it is written


class CompareOptions(JobOptions):
    job: JobId | Literal["example"]
    """A finished job that has labels. `example` stands for the example job of `kmeans`."""
    other: JobId | None = None
    """A second such job, such as a later one."""
    classes: ColumnKey | None = None
    """Instead of `other`: a column of known classes, in the data or else in the job's own input."""
    id_column: ColumnKey | None = None
    """The column of ids in the data, and in a job that named no rows. Default: as in `job`."""
    match: Literal["id", "position"] | None = None
    """How rows are paired. Default: by id if both sides have ids."""
    unlabelled: Literal["keep", "drop"] = "keep"
    """Rows with the label -1 count as one more cluster, as in scikit-learn, or are only counted."""

    def earlier_jobs(self) -> dict[str, str]:
        named = {"job": self.job, "other": self.other}
        return {option: id_ for option, id_ in named.items() if id_ and id_ != "example"}

    @model_validator(mode="after")
    def _has_one_other_side(self) -> Self:
        if (self.other is None) == (self.classes is None):
            raise ValueError("Give either `other`, a second job, or `classes`, a column")
        return self


class RowCounts(Schema):
    compared: int
    only_in_job: int
    """With those whose known class is missing."""
    only_in_other: int
    unlabelled: int
    """The rows on both sides that have the label -1 on either."""


class Match(Schema):
    cluster: int
    other: Group
    rows: int
    """How many are in both."""
    jaccard: float
    """Those as a share of the compared rows that are in either."""


class Split(Schema):
    cluster: int
    into: list[Group]


class Merge(Schema):
    clusters: list[int]
    into: Group


class CompareResult(Result):
    rows: RowCounts
    adjusted_rand: float
    """1 for the same groups, and about 0 for unrelated ones."""
    adjusted_mutual_information: float
    normalized_mutual_information: float
    mutual_information: float
    """In nats."""
    clusters: list[int]
    """Those of `job`: one for each row of `contingency`."""
    others: list[Group]
    """The clusters of `other`, or the classes: one for each column of `contingency`."""
    contingency: Annotated[Any, Array(("integer",), (2,))] = None
    matching: list[Match]
    """The one-to-one pairs that have the most rows in common."""
    matched_share: float
    """The share of the compared rows that are in those pairs, or have -1 on both sides."""
    split: list[Split]
    merged: list[Merge]
    appeared: list[Group]
    vanished: list[int]
