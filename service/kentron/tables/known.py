"""What a model knows of its training table, so that a reader infers none of it from new rows."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

type Kind = Literal["number", "boolean", "text", "date", "nested", "empty"]


class KnownColumn(Protocol):
    name: str
    kind: Kind | None  # None in a model of format 1, which leaves it to be inferred
    decimal: str | None  # None if the training table showed no decimal mark
    day_first: bool | None  # None if its dates did not show whether 01/02 is in February
    levels: list[str]


class KnownTable(NamedTuple):
    columns: Sequence[KnownColumn]  # those that the model uses
    by_position: bool  # the columns had no names, so each one's name is its position
    width: int  # with the columns that were not used
    na_values: list[str | float] | None
    vectors: dict[str, int]  # the length of each named column that became one for each entry

    def lengths(self) -> dict[str, int]:
        """How many entries each named column holds, or 0 for single values."""
        singles = () if self.by_position else (each.name for each in self.columns if each.kind)
        return dict.fromkeys(singles, 0) | self.vectors

    def is_header(self, row: list[str]) -> bool:
        """Whether a row names all the columns. A batch may be too short to give other evidence."""
        cells = {" ".join(cell.split()).casefold() for cell in row}
        for name, length in self.vectors.items():
            if name.casefold() in cells:
                cells.update(f"{name.casefold()}_{i}" for i in range(length))
        return not self.by_position and all(c.name.casefold() in cells for c in self.columns)

    @property
    def has_text(self) -> bool:
        return any(column.kind == "text" for column in self.columns)

    @property
    def has_decimal_commas(self) -> bool:
        return any(column.decimal == "," for column in self.columns)
