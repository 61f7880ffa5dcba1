"""Field types and the base class that the schemas share."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Self, get_args, get_origin

import orjson
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import CoreSchema, ErrorDetails, core_schema

from kentron.errors import OptionError, nearest_hint, quoted

MAX_COLUMNS = 65_536  # well above the widest embeddings and gene tables
MAX_CLUSTERS = 65_536  # so that a label fits 16 bits


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number, not true or false")
    return value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


def refers_to(*kinds: str) -> Any:
    """Says in the contract what an option names, so that a form can offer the choices."""
    return Field(json_schema_extra={"x-refers-to": list(kinds)})


NotBoolean = BeforeValidator(_not_boolean)
FailFast = Field(fail_fast=True)  # otherwise each bad entry of a long list costs a report
OneOrMany = BeforeValidator(_as_list)
# The schemas' aliases are plain assignments, since pydantic would name a `type` in the contract.
Count = Annotated[int, Field(ge=1, le=1_000_000), NotBoolean]
ClusterCount = Annotated[int, Field(ge=1, le=MAX_CLUSTERS), NotBoolean]
Amount = Annotated[float, Field(ge=0)]
Seconds = Annotated[float, Field(gt=0, le=1e9), NotBoolean]
Identifier = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
NameOrPosition = Annotated[
    Annotated[str, Field(max_length=10_000)] | Annotated[int, Field(ge=0, le=MAX_COLUMNS)],
    NotBoolean,
]
ColumnKey = Annotated[NameOrPosition, refers_to("column")]
DatasetId = Annotated[Identifier, refers_to("dataset")]
JobId = Annotated[Identifier, refers_to("job")]

# The options whose names say little to someone who fills in a form.
_TITLES = {
    "k": "Number of clusters",
    "k_min": "Fewest clusters",
    "k_max": "Most clusters",
    "r": "Minkowski order",
    "eps": "Radius",
    "init": "Start from",
    "job": "Job or model",
    "max_iter": "Most iterations",
    "tol": "Tolerance",
    "na_values": "Cells that mean missing",
}


def _title(name: str, _: object) -> str:
    return _TITLES.get(name) or name.replace("_", " ").capitalize()


def with_pattern(pattern: str, message: str) -> tuple[Any, ...]:
    """Annotations for a text that must match. The error says so in words, not as the pattern."""

    def check(value: Any) -> Any:
        if isinstance(value, str) and not re.fullmatch(pattern, value):
            raise ValueError(message)
        return value

    return Field(pattern=f"^(?:{pattern})$"), BeforeValidator(check)


@dataclass(frozen=True)
class Array:
    """Marks a result field that is stored as a file, has a link, and is inline only if small."""

    item: tuple[str, ...]  # the JSON types of its entries
    depth: tuple[int, ...] = (1,)  # how many axes it may have
    per_row: bool = False  # it grows with the input, so `inline=false` leaves it out

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> CoreSchema:
        return core_schema.any_schema()

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        item: dict[str, Any] = {"type": list(self.item)}
        shapes = {1: {"type": "array", "items": item}}
        shapes[2] = {"type": "array", "items": shapes[1]}
        shapes[3] = {"type": "array", "items": shapes[2]}
        return {"anyOf": [*(shapes[depth] for depth in self.depth), {"type": "null"}]}


# Each holds a NumPy array, or nested lists where there is text.
Integers = Annotated[Any, Array(("integer",))]
Numbers = Annotated[Any, Array(("number",))]
Cells = Annotated[Any, Array(("number", "string", "null"), (2,))]
RowIntegers = Annotated[Any, Array(("integer",), per_row=True)]
RowNumbers = Annotated[Any, Array(("number", "null"), per_row=True)]
RowFlags = Annotated[Any, Array(("boolean",), per_row=True)]
RowTexts = Annotated[Any, Array(("string", "null"), per_row=True)]
RowMatrix = Annotated[Any, Array(("number", "null"), (2,), per_row=True)]


class _Repeated(list[Any]):
    """The values of a field that was given several times, which is how a form sends a list."""


def _takes_list(annotation: Any) -> bool:
    origin = get_origin(annotation)
    return origin is list or (origin is not dict and any(map(_takes_list, get_args(annotation))))


class Schema(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class StrictSchema(Schema):
    """The base of what callers send. Unknown fields are refused."""

    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, frozen=True, field_title_generator=_title
    )

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        """Validate the options. A value of null counts as leaving the option out."""
        if unknown := next((name for name in values if name not in cls.model_fields), None):
            raise OptionError(
                f"Unknown option {quoted(unknown)}. {nearest_hint(unknown, cls.model_fields)}"
            )
        for name, value in values.items():
            if type(value) is _Repeated and not _takes_list(cls.model_fields[name].annotation):
                raise OptionError(f"Option `{name}` is given twice, but takes one value.")
        try:
            return cls.model_validate(
                {name: value for name, value in values.items() if value is not None}
            )
        except ValidationError as error:
            raise OptionError(explain(error.errors(include_url=False))) from None


def explain(errors: list[ErrorDetails]) -> str:
    """One sentence for each invalid option. Of a union's errors, the deepest is the most apt."""
    deepest: dict[object, ErrorDetails] = {}
    for error in sorted(errors[:100], key=lambda error: -len(error["loc"])):
        deepest.setdefault(error["loc"][:1], error)
    sentences = []
    for error in list(deepest.values())[:5]:
        name, *inner = error["loc"] or ("",)
        message = error["msg"].removeprefix("Value error, ").rstrip(".")
        if name:
            place = "".join(f"[{step}]" for step in inner if isinstance(step, int))
            given = error["input"]
            shown = f" (got {quoted(given)})" if isinstance(given, str | int | float) else ""
            sentences.append(f"Option `{name}{place}`: {message}{shown}.")
        else:
            sentences.append(f"{message}.")
    return " ".join(sentences)


@cache
def array_fields(schema: type[Schema]) -> dict[str, Array]:
    fields = schema.model_fields.items()
    return {
        name: mark for name, field in fields for mark in field.metadata if isinstance(mark, Array)
    }


def options_from_text(
    fields: Iterable[tuple[str, str | bytes | bytearray]], known: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Parse the fields of a form, a query or a command line, and add them to those `known`.

    Lists and objects come as JSON. A list can also come as a field for each of its entries.
    """
    options = dict(known or {})
    for name, value in fields:
        if not value:
            continue
        if known and name in known:
            raise OptionError(f"Option {quoted(name)} is given twice: in the body and the query.")
        try:
            text = value if isinstance(value, str) else value.decode()
            parsed = orjson.loads(text) if text.lstrip().startswith(("[", "{")) else text
        except (orjson.JSONDecodeError, UnicodeDecodeError) as error:
            raise OptionError(
                f"Option {quoted(name)} is not valid JSON or UTF-8: {error}."
            ) from None
        if name not in options:
            options[name] = parsed
        elif isinstance(options[name], _Repeated):
            options[name].append(parsed)
        else:
            options[name] = _Repeated([options[name], parsed])
    return options
