"""Options that several tasks share."""

import codecs
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictInt, model_validator

from kentron.schemas.fields import (
    MAX_COLUMNS,
    Amount,
    ColumnKey,
    DatasetId,
    FailFast,
    NameOrPosition,
    NotBoolean,
    OneOrMany,
    Seconds,
    StrictSchema,
    with_pattern,
)

Missing = Literal["skip", "drop_rows", "drop_columns", "mean", "knn", "em", "error"]
Scale = Literal["none", "balanced", "zscore", "minmax", "robust"]
Transform = Literal["none", "log1p"]
Level = bool | Annotated[int, Field(ge=-(2**63), lt=2**63)] | float | str
WebhookUrl = Annotated[
    str,
    Field(max_length=2048),
    *with_pattern("https?://[!-~]+", "Input should be an http or https URL, in ASCII"),
]


def _text_encoding(name: str) -> str:
    try:
        b"    ".decode(name, "ignore")
    except LookupError, ValueError:
        raise ValueError("Input should name a text encoding, such as utf-8 or cp1252") from None
    return codecs.lookup(name).name


def _tab_by_name(delimiter: Any) -> Any:
    return "\t" if delimiter in ("\\t", "tab") else delimiter


def _digits_as_count(components: Any) -> Any:
    is_count = isinstance(components, str) and components.isdecimal() and len(components) < 10
    return int(components) if is_count else components


class Ordinal(StrictSchema):
    ordinal: Annotated[list[Level], FailFast, Field(min_length=1)]
    """The levels, lowest first."""


class Binary(StrictSchema):
    binary: Level
    """The value that means present."""


ColumnType = (
    Literal["ratio", "nominal", "ordinal", "binary", "latitude", "longitude"] | Ordinal | Binary
)


class ReadOptions(StrictSchema):
    """Each overrides what is read from the file itself."""

    delimiter: (
        Annotated[str, Field(pattern=r"^[\t !#-/:-@\[-`{-~]$"), BeforeValidator(_tab_by_name)]
        | None
    ) = None
    """One character. A space stands for any run of spaces and tabs."""
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    """Whether the table's first row holds the column names."""
    encoding: Annotated[str, AfterValidator(_text_encoding)] | None = None
    sheet: NameOrPosition | None = None
    """A workbook's sheet, by name or 0-based position."""
    na_values: Annotated[list[str | float], FailFast, OneOrMany] | None = None
    """The cells that mean missing, beside empty ones. Replaces NA, null and the other defaults."""


class JobOptions(ReadOptions):
    dataset: DatasetId | None = None
    """The id of an uploaded dataset, instead of `data` or `file`."""
    timeout: Seconds | None = None
    """Seconds that the job may run. Default and most: the server's limit."""
    keep_for: Seconds | None = None
    """Seconds to keep the finished job. Default: until it is deleted."""
    webhook: WebhookUrl | None = None
    """A URL that gets a POST when the job ends. The server must allow its host."""

    def source_job(self) -> str | None:
        """The job whose model this one needs."""
        return None

    def earlier_jobs(self) -> dict[str, str]:
        """The jobs whose labels and input this one needs, by option. It may then have no data."""
        return {}

    def second_dataset(self) -> str | None:
        return None

    def admits(self, name: str) -> bool:
        """Whether this option could be sent with these, as a finished job's `options` must be."""
        return name in type(self).model_fields


class TableOptions(JobOptions):
    """From a table to the matrix that a method works on."""

    input: Literal["pattern", "dissimilarity", "similarity"] | None = None
    """Default: `pattern`, unless the table looks like a proximity matrix, which is refused."""
    columns: Annotated[list[ColumnKey], FailFast, Field(min_length=1), OneOrMany] | None = None
    """By name or 0-based position. Default: numbers, booleans and answers, less identifiers."""
    exclude: Annotated[list[ColumnKey], FailFast, OneOrMany] | None = None
    types: Annotated[dict[str, ColumnType], FailFast] | None = None
    """Typing a column uses it. `ratio` takes its numbers as they are: no codes, and no place."""
    id_column: ColumnKey | None = None
    """Names the rows. Default: a leading column of distinct names or identifiers."""
    text: ColumnKey | None = None
    """A column of text that is no feature. It gives each cluster `words` and `typical_texts`."""
    column_weights: Annotated[dict[str, Amount], FailFast] | None = None
    """The factor on each column's term of the distance."""
    missing: Missing | None = None
    """What to do about gaps in the used columns. The default depends on the task."""
    impute_neighbors: Annotated[int, Field(ge=1, le=1000), NotBoolean] = 5
    transform: Transform | Annotated[dict[str, Transform], FailFast] | None = None
    """One for all numeric columns, or one for each column named."""
    scale: Scale | Annotated[dict[str, Scale], FailFast] | None = None
    """One for all columns, or one for each column named.

    Default: `balanced` for named measurements of very different spread, otherwise `none`.
    """
    components: (
        Annotated[
            Annotated[StrictInt, Field(ge=1, le=MAX_COLUMNS)] | Annotated[float, Field(gt=0, le=1)],
            NotBoolean,
            BeforeValidator(_digits_as_count),
        ]
        | None
    ) = None
    """PCA: a number of components, or a share of the variance."""
    seed: Annotated[int, Field(ge=0, lt=2**63), NotBoolean] = 0

    @model_validator(mode="after")
    def _pca_needs_complete_rows(self) -> Self:
        if self.components and self.missing == "skip":
            raise ValueError(
                "PCA cannot skip missing values: use missing=knn, em, mean or drop_rows"
            )
        return self


class PatternOptions(TableOptions):
    """For tasks that need coordinates."""

    @model_validator(mode="after")
    def _needs_coordinates(self) -> Self:
        if self.input not in (None, "pattern"):
            raise ValueError(
                "This task needs rows, not a proximity matrix: use `kmedoids`, `hierarchical`, "
                "`spectral` or `density`"
            )
        return self


class WeightedOptions(TableOptions):
    weights: Annotated[list[Amount], FailFast] | ColumnKey | None = None
    """One weight for each row, or the column that holds them."""
