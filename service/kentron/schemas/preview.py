"""A look at a dataset before any job: its columns, and what a job would make of them."""

from kentron.schemas.fields import Schema
from kentron.schemas.jobs import Problem
from kentron.schemas.metrics import MetricOptions
from kentron.schemas.options import WeightedOptions
from kentron.schemas.results import Notice


class PreviewOptions(MetricOptions, WeightedOptions):
    pass


class ColumnPreview(Schema):
    name: str
    kind: str
    """What its cells hold: number, boolean, date, text, nested or empty."""
    missing: int
    first_values: list[str | None]
    """Those of the first ten rows, as they were understood. Long ones are cut."""
    used: bool | None = None
    """null if there is a `problem`."""
    type: str | None = None
    """If it is used: how, in the words of the option `types`."""
    reason: str | None = None
    """If it is not: why."""


class Preview(Schema):
    rows: int
    columns: list[ColumnPreview]
    notices: list[Notice]
    problem: Problem | None = None
    """Why a job with these options would fail on these columns."""
