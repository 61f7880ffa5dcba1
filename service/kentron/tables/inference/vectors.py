"""Splitting a column of equally long lists of numbers, such as embeddings, into columns."""

import re

import polars as pl

from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import quoted
from kentron.tables.inference.patterns import MISSING, MISSING_NUMBERS
from kentron.tables.known import KnownTable
from kentron.tables.table import Notices, check_width

_NUMPY_SCALAR = r"np\.[a-z]+\d+\(|\)"  # a list of NumPy's scalars prints as [np.float32(0.1), ...]
_VECTOR = re.compile(r"\s*\[\s*(?:[-+.\d]|np\.|nan).*\]\s*", re.DOTALL | re.IGNORECASE)
_ENTRY_NAME = re.compile(r"(.+)_(\d{1,4})")
_HEAD_ROWS = 100  # enough to find a vector, even if many cells are missing
_BYTES_PER_ENTRY = 40  # a 16-byte string view, and a float64 in the list, its column and the matrix


def expand_vectors(
    name: str, cells: pl.Series, notices: Notices, known_length: int = 0
) -> list[tuple[str, pl.Series]]:
    """The column's entries as named columns, or the column itself if it holds no such lists.

    A model's vectors have their `known_length` even if no cell, or not every cell, shows it.
    """
    entries = _entries(name, cells, Notices() if known_length else notices)
    if len(entries) < known_length and (cells.dtype == pl.String or _is_numeric_list(cells)):
        entries = _known_entries(cells, known_length)
    return [(name and f"{name}_{i}", entry) for i, entry in enumerate(entries)] or [(name, cells)]


def known_lengths(known: KnownTable | None, names: list[str]) -> dict[str, int]:
    """How many entries a model needs of each vector, judging by its columns that `names` lack."""
    lengths: dict[str, int] = {}
    for column in {each.name for each in known.columns} - set(names) if known else ():
        if entry := _ENTRY_NAME.fullmatch(column):
            lengths[entry[1]] = max(lengths.get(entry[1], 0), int(entry[2]) + 1)
    return lengths


def _is_numeric_list(cells: pl.Series) -> bool:
    return isinstance(cells.dtype, pl.List | pl.Array) and cells.dtype.inner.is_numeric()


def _entries(name: str, cells: pl.Series, notices: Notices) -> list[pl.Series]:
    lists = _parse_lists(name, cells, notices) if cells.dtype == pl.String else cells
    if not _is_numeric_list(lists):
        return []
    lists = lists.arr.to_list() if isinstance(lists.dtype, pl.Array) else lists
    lengths = lists.list.len().drop_nulls().unique()
    if len(lengths) != 1 or not lengths[0]:
        return []
    check_width(lengths[0])
    return lists.list.to_array(lengths[0]).arr.to_struct().struct.unnest().get_columns()


def _known_entries(cells: pl.Series, length: int) -> list[pl.Series]:
    """The entries as text. A cell of another length stands for each, and so cannot be read."""
    _require_memory(length, cells)
    if _is_numeric_list(cells):
        entries = cells.cast(pl.List(pl.String)).list.eval(pl.element().fill_null("null"))
        cells = "[" + entries.list.join(" ") + "]"
    texts = cells.cast(pl.String).str.strip_chars().replace("[]", None)
    entries = _split(texts, has_scalars=True)
    fits = (entries.list.len() == length).fill_null(False)
    return [entries.list.get(i, null_on_oob=True).zip_with(fits, texts) for i in range(length)]


def _split(texts: pl.Series, has_scalars: bool) -> pl.Series:
    inner = texts.str.strip_prefix("[").str.strip_suffix("]")
    inner = inner.str.replace_all(_NUMPY_SCALAR, "") if has_scalars else inner
    return inner.str.extract_all(r"[^\s,]+")


def _require_memory(length: int, cells: pl.Series) -> None:
    require_memory(_BYTES_PER_ENTRY * length * len(cells), "Reading these vectors", "Send .npy.")


def _parse_lists(name: str, cells: pl.Series, notices: Notices) -> pl.Series:
    """Parse texts such as [0.1, 0.2] or [0.1 0.2]. Any other column is returned as it is."""
    markers = ["", "[]", *MISSING, *MISSING_NUMBERS]
    head = (cell for cell in cells.head(_HEAD_ROWS) if cell and cell.strip().lower() not in markers)
    first = next(head, "")
    if not _VECTOR.fullmatch(first) or (length := len(first.replace(",", " ").split())) < 2:
        return cells
    _require_memory(length, cells)
    texts = cells.str.strip_chars()
    texts = texts.set(texts.str.head(20).str.to_lowercase().is_in(markers).fill_null(False), None)
    entries = _split(texts, has_scalars="np." in first)
    lists = entries.cast(pl.List(pl.Float64), strict=False)
    unread = entries.explode().filter(lists.explode().is_null()).drop_nulls()
    if (unread == "...").any():
        problem = "were shortened with '...' when they were written"
    elif not unread.str.to_lowercase().is_in(markers).all():
        problem = "hold more than numbers"
    elif lists.list.len().drop_nulls().n_unique() > 1:
        problem = "differ in length"
    else:
        return lists
    notices.add("vectors", f"The lists in column {quoted(name)} {problem}, so they stay text.")
    return cells
