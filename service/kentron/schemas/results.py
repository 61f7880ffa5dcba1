"""Results that several tasks share."""

from typing import Any, Literal

from pydantic import Field

from kentron.schemas.fields import Cells, Integers, RowIntegers, RowTexts, Schema

Structure = Literal["clear", "weak", "none"]


class Notice(Schema):
    """A decision that was made about the data, or a trait of it that may mislead."""

    code: str
    message: str


class Result(Schema):
    columns: list[str]
    """The columns used."""
    ignored: dict[str, str]
    """Each other column, and the reason."""
    notices: list[Notice]
    row_names: RowTexts = None

    _job_id: str  # these have no defaults, which pydantic would copy for every result
    _model: Any  # in the library: the fitted model, in its stored format
    _id_column: str | None  # in the library: the column of `row_names`

    @property
    def job_id(self) -> str:
        """In the client: the job that this came from, for `predict`, `init` and downloads."""
        return getattr(self, "_job_id", "")


class Trait(Schema):
    """A column that sets a cluster apart."""

    column: str
    center: float
    """The cluster's mean, in the user's units."""
    overall: float
    deviation: float
    """From `overall` to `center`, in standard deviations of the column after any transform."""


class Category(Schema):
    value: str
    share: float
    """Of the cluster's rows."""
    overall_share: float


class ClusterProfile(Schema):
    cluster: int
    size: int
    share: float
    typical_row: int
    """0-based."""
    typical_name: str | None = None
    distinguishing: list[Trait] = Field(default_factory=list)
    categories: dict[str, list[Category]] = Field(default_factory=dict)
    """The top categories of each text column, used or not."""
    means: dict[str, float | None] = Field(default_factory=dict)
    """Of the cluster's rows as they were sent, in each named numeric column, used or not.

    Weighted, and without gaps. null where there is no value."""
    medians: dict[str, float | None] = Field(default_factory=dict)
    """Likewise."""
    words: list[str] = Field(default_factory=list)
    """With `text`: the words that set the cluster apart, best first."""
    typical_texts: list[str] = Field(default_factory=list)
    """With `text`: those of the rows nearest to the cluster's middle."""
    description: str
    """One line, which no other cluster has."""


class ClusteringResult(Result):
    k: int
    labels: RowIntegers = None
    """One for each input row, in order; -1 for a row left out or, in `density`, for noise."""
    sizes: Integers = None
    centers: Cells = None
    """In the user's units, one value for each of `columns`. A category shows its commonest level.
    """
    profile: list[ClusterProfile]
    structure: Structure | None = None
    """If k was chosen: valleys part the clusters, or they overlap, or the rows are like noise."""
    evidence: str | None = None
    """The reason for `structure`, as a sentence."""
    alternatives: list[int] = Field(default_factory=list)
    """If k was chosen: others that are worth a look, the best first."""
