"""Splitting a column of equally long lists of numbers, such as embeddings, into columns."""

import re

import polars as pl

from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import quoted
from kentron.tables.inference.patterns import MISSING, MISSING_NUMBERS
from kentron.tables.table import Notices, check_width

_NUMPY_SCALAR = r"np\.[a-z]+\d+\(|\)"  # a list of NumPy's scalars prints as [np.float32(0.1), ...]
_VECTOR = re.compile(r"\s*\[\s*(?:[-+.\d]|np\.|nan).*\]\s*", re.DOTALL | re.IGNORECASE)
_MARKERS = ["", "[]", *MISSING, *MISSING_NUMBERS]
_HEAD_ROWS = 100  # enough to find a vector, even if many cells are missing
_BYTES_PER_ENTRY = 40  # a 16-byte string view, and a float64 in the list, its column and the matrix


def expand_vectors(
    name: str, cells: pl.Series, notices: Notices, known_length: int | None = None
) -> list[tuple[str, pl.Series]]:
    """The column's entries as named columns, or the column itself if it holds no such lists.

    A model's column has its `known_length` whatever the cells show. That is 0 for single values.
    """
    if known_length == 0:
        return [(name, _as_text(cells) if _is_numeric_list(cells) else cells)]
    entries = _entries(name, cells, Notices() if known_length else notices)
    is_opaque = cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object)
    if known_length and len(entries) != known_length and (_is_numeric_list(cells) or not is_opaque):
        entries = _known_entries(cells, known_length)
    return [(name and f"{name}_{i}", entry) for i, entry in enumerate(entries)] or [(name, cells)]


def _as_text(cells: pl.Series) -> pl.Series:
    if not _is_numeric_list(cells):
        return cells.cast(pl.String)
    entries = cells.cast(pl.List(pl.String)).list.eval(pl.element().fill_null("null"))
    return "[" + entries.list.join(" ") + "]"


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
    texts = _present(_as_text(cells))
    entries = _split(texts, has_scalars=True)
    fits = (entries.list.len() == length).fill_null(False)
    unfit = texts.zip_with(texts.str.starts_with("[").fill_null(False), "[" + texts + "]")
    return [entries.list.get(i, null_on_oob=True).zip_with(fits, unfit) for i in range(length)]


def _present(cells: pl.Series) -> pl.Series:
    texts = cells.str.strip_chars()
    return texts.set(texts.str.head(20).str.to_lowercase().is_in(_MARKERS).fill_null(False), None)


def _split(texts: pl.Series, has_scalars: bool) -> pl.Series:
    inner = texts.str.strip_prefix("[").str.strip_suffix("]")
    inner = inner.str.replace_all(_NUMPY_SCALAR, "") if has_scalars else inner
    return inner.str.extract_all(r"[^\s,]+")


def _require_memory(length: int, cells: pl.Series) -> None:
    require_memory(_BYTES_PER_ENTRY * length * len(cells), "Reading these vectors", "Send .npy.")


def _parse_lists(name: str, cells: pl.Series, notices: Notices) -> pl.Series:
    """Parse texts such as [0.1, 0.2] or [0.1 0.2]. Any other column is returned as it is."""
    head = (
        cell for cell in cells.head(_HEAD_ROWS) if cell and cell.strip().lower() not in _MARKERS
    )
    first = next(head, "")
    if not _VECTOR.fullmatch(first) or (length := len(first.replace(",", " ").split())) < 2:
        return cells
    _require_memory(length, cells)
    entries = _split(_present(cells), has_scalars="np." in first)
    lists = entries.cast(pl.List(pl.Float64), strict=False)
    unread = entries.explode().filter(lists.explode().is_null()).drop_nulls()
    if (unread == "...").any():
        problem = "were shortened with '...' when they were written"
    elif not unread.str.to_lowercase().is_in(_MARKERS).all():
        problem = "hold more than numbers"
    elif lists.list.len().drop_nulls().n_unique() > 1:
        problem = "differ in length"
    else:
        return lists
    notices.add("vectors", f"The lists in column {quoted(name)} {problem}, so they stay text.")
    return cells
