"""Splitting a column of equally long lists of numbers, such as embeddings, into columns."""

import re

import polars as pl

from kentron.algorithms.runtime.memory import require_memory
from kentron.errors import quoted
from kentron.tables.inference.patterns import MISSING, MISSING_NUMBERS
from kentron.tables.table import Notices, check_width

_NUMPY_SCALAR = r"np\.[a-z]+\d+\(|\)"  # a list of NumPy's scalars prints as [np.float32(0.1), ...]
_VECTOR = re.compile(r"\s*\[\s*(?:[-+.\d]|np\.|nan).*\]\s*", re.DOTALL | re.IGNORECASE)
_HEAD_ROWS = 100  # enough to find a vector, even if many cells are missing
_BYTES_PER_ENTRY = 40  # a 16-byte string view, and a float64 in the list, its column and the matrix


def expand_vectors(name: str, cells: pl.Series, notices: Notices) -> list[tuple[str, pl.Series]]:
    """The column's entries as named columns, or the column itself if it holds no such lists."""
    lists = _parse_lists(name, cells, notices) if cells.dtype == pl.String else cells
    if not isinstance(lists.dtype, pl.List | pl.Array) or not lists.dtype.inner.is_numeric():
        return [(name, cells)]
    lists = lists.arr.to_list() if isinstance(lists.dtype, pl.Array) else lists
    lengths = lists.list.len().drop_nulls().unique()
    if len(lengths) != 1 or not lengths[0]:
        return [(name, cells)]
    check_width(lengths[0])
    fields = lists.list.to_array(lengths[0]).arr.to_struct().struct.unnest()
    return [(name and f"{name}_{i}", field) for i, field in enumerate(fields)]


def _parse_lists(name: str, cells: pl.Series, notices: Notices) -> pl.Series:
    """Parse texts such as [0.1, 0.2] or [0.1 0.2]. Any other column is returned as it is."""
    markers = ["", "[]", *MISSING, *MISSING_NUMBERS]
    head = (cell for cell in cells.head(_HEAD_ROWS) if cell and cell.strip().lower() not in markers)
    first = next(head, "")
    if not _VECTOR.fullmatch(first) or (length := len(first.replace(",", " ").split())) < 2:
        return cells
    require_memory(_BYTES_PER_ENTRY * length * len(cells), "Reading these vectors", "Send .npy.")
    texts = cells.str.strip_chars()
    texts = texts.set(texts.str.head(20).str.to_lowercase().is_in(markers).fill_null(False), None)
    inner = texts.str.strip_prefix("[").str.strip_suffix("]")
    if "np." in first:
        inner = inner.str.replace_all(_NUMPY_SCALAR, "")
    entries = inner.str.extract_all(r"[^\s,]+")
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
