from typing import Literal

from kentron.schemas.fields import Identifier, RowFlags, RowIntegers, RowNumbers
from kentron.schemas.options import JobOptions
from kentron.schemas.results import Result


class PredictOptions(JobOptions):
    job: Identifier | Literal["example"]
    """A finished clustering job. The new rows are prepared as its rows were.

    `example` stands for the example job of `kmeans`.
    """

    def source_job(self) -> str | None:
        return None if self.job == "example" else self.job


class PredictResult(Result):
    labels: RowIntegers = None
    """-1 for a row left out, whose distance is null, and for noise, which has a distance."""
    distances: RowNumbers = None
    """To the cluster, in the prepared space."""
    unusual: RowFlags = None
    """Whether a row is farther than 99% of the training rows, or is noise."""
    unseen_categories: dict[str, list[str]]
    """Values that training never saw, by column. They count as gaps."""
