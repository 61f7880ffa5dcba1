"""Named models: what makes a version, what responses show, and what `assign` takes and gives."""

import re
from datetime import datetime
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field

from kentron.schemas.fields import (
    MAX_CLUSTERS,
    Count,
    FailFast,
    Identifier,
    RowFlags,
    RowIntegers,
    RowNumbers,
    RowTexts,
    Schema,
    StrictSchema,
    refers_to,
    with_pattern,
)
from kentron.schemas.options import ReadOptions
from kentron.schemas.results import Notice

MAX_ASSIGN_ROWS, MAX_ASSIGN_BYTES = 10_000, 16 << 20  # a larger batch would hold up the others
USE_PREDICT = "Use `predict`, with the model's name as `job`."
CLUSTER_NAMES = "model/cluster_names.json"  # the part in which a version keeps them

_NAME = "[A-Za-z][A-Za-z0-9_.-]{0,63}"
_NAME_RULE = "a letter, then up to 63 letters, digits, dots, hyphens and underscores"


class ModelReference(NamedTuple):
    """`segments` follows the model's current version, and `segments@3` stays with version 3."""

    name: str
    version: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Returns None for a job's id."""
        if len(text) == 32 and not text.strip("0123456789abcdef"):
            return None
        name, _, version = text.partition("@")
        return cls(name, int(version) if version else None)

    def __str__(self) -> str:
        return f"{self.name}@{self.version}" if self.version else self.name


def _not_reserved(name: str) -> str:
    if name == "example" or not ModelReference.parse(name):
        raise ValueError("A model's name cannot be `example`, or look like a job's id")
    return name


def _without_version(name: Any) -> Any:
    if isinstance(name, str) and re.fullmatch(f"{_NAME}@[0-9]+", name):
        raise ValueError("Give the name alone here, and the number as `version`")
    return name


ModelName = Annotated[
    str,
    *with_pattern(_NAME, f"A model's name is {_NAME_RULE}"),
    BeforeValidator(_without_version),
    AfterValidator(_not_reserved),
]
JobOrModel = Annotated[
    str,
    *with_pattern(
        f"[0-9a-f]{{32}}|{_NAME}(@[1-9][0-9]{{0,8}})?",
        "Input should be a job's id, or a model as `name` or `name@version`",
    ),
    refers_to("job", "model"),
]
ClusterNames = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=200)]],
    FailFast,
    Field(max_length=MAX_CLUSTERS),
]


class NewVersion(StrictSchema):
    job: JobOrModel
    """A clustering job that has succeeded, or a model, whose version is then copied."""
    cluster_names: ClusterNames | None = None
    """One for each cluster, in order. Default: those of the model that was copied or refitted."""


class Rollback(StrictSchema):
    version: Count | None = None
    """Default: the one that the current one replaced."""


class ModelFacts(Schema):
    task: str
    """The method that fitted it."""
    k: int
    columns: list[str]
    cluster_names: list[str] | None = None


class ModelVersion(ModelFacts):
    version: int
    created_at: datetime
    job: Identifier | None
    """The job that fitted it, which may be gone. An imported version has none."""
    previous: int | None
    """The version that it replaced, to which a rollback returns."""


class ModelSummary(ModelVersion):
    """A model, with the fields of its current version."""

    name: str
    links: dict[str, str]


class NamedModel(ModelSummary):
    versions: list[ModelVersion]
    """Newest first."""


class ModelPage(Schema):
    models: list[ModelSummary]
    """In the order of their names."""
    next: str | None
    """The link to the following page."""


class AssignOptions(ReadOptions):
    version: Count | None = None
    """Default: the model's current one."""


class Assignment(Schema):
    labels: RowIntegers = None
    distances: RowNumbers = None
    """To the cluster, in the prepared space."""
    unusual: RowFlags = None
    """Whether a row is farther than 99% of the training rows."""
    names: RowTexts = None
    """Each row's cluster by its name, if the version has `cluster_names`."""
    notices: list[Notice]
    version: int | None = None
    """The version that answered. A model that was loaded from a file has none."""
