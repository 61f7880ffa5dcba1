from kentron.schemas.fields import RowFlags, RowIntegers, RowNumbers, RowTexts
from kentron.schemas.models import JobOrModel
from kentron.schemas.options import JobOptions
from kentron.schemas.results import Result


class PredictOptions(JobOptions):
    job: JobOrModel
    """A finished clustering job, or a model's name. The new rows are prepared as its rows were.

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
    names: RowTexts = None
    """Each row's cluster by its name, if the model has `cluster_names`."""
    unusual_share: float | None = None
    """Of the rows that could be used. In training it was 1%, and any noise."""
    shares: list[float] | None = None
    """Each cluster's share of those rows."""
    training_shares: list[float] | None = None
    """The same among the training rows, if the model has kept it."""
    unseen_categories: dict[str, list[str]]
    """Values that training never saw, by column. They count as gaps."""
