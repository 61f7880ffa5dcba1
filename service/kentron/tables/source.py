from typing import NamedTuple

from kentron.algorithms.arrays import Indices
from kentron.tables.inference.identifiers import Identifiers
from kentron.tables.table import Table


class TableSample(NamedTuple):
    table: Table
    rows: Indices  # of the whole
    identity: Identifiers
    mixed: list[str]  # columns that the pieces read as different kinds of thing
    faulty: list[str]
