"""Finding the table in a grid of cells: below any title, its header, and above any footnotes."""

import re
from typing import NamedTuple

from kentron.errors import DataError, counted, listed, quoted
from kentron.tables.inference.body import Body, Row
from kentron.tables.inference.header import judge_row
from kentron.tables.table import Notices, ReaderOptions

HEAD_ROWS = 100  # the rows examined; titles and the header must lie in the first half
TAIL_ROWS = 40  # room for 20 footnotes, each below an empty row
_PLACEHOLDER = re.compile(r"Unnamed: \d+|__index_level_\d+__")


class Layout(NamedTuple):
    first_row: int  # the index of the first row below the header or the titles
    header: Row | None  # as it is written
    width: int
    body: Body


def find_layout(head: list[Row], options: ReaderOptions, notices: Notices) -> Layout:
    rows = {i: row for i, row in enumerate(map(_stripped, head)) if any(row)}
    if not rows:
        raise DataError("The data has no rows.")
    body = Body(list(rows.values()), options)
    top, has_header = _find_top(rows, body, options, notices)
    if titles := [row for i, row in rows.items() if i < top]:
        notices.add("title_rows", f"Skipped {_describe(titles, 'above')}.")
    if not has_header:
        if options.header is None:
            message = "The first row was read as data. If it is a header, set header=true."
            notices.add("no_header", message)
        return Layout(top if titles else 0, None, body.width, body)
    # NumPy writes its header as a comment.
    header = body.aligned([head[top][0].removeprefix("# "), *head[top][1:]])
    return Layout(top + 1, header, len(header), body)


def count_footer_rows(tail: list[Row], body: Body, notices: Notices) -> int:
    """How many of a table's last rows are footnotes, or the empty rows around them."""
    rows = list(map(_stripped, tail))
    end = len(rows)
    while end and (not any(rows[end - 1]) or body.is_note(rows[end - 1], is_set_off=True)):
        end -= 1
    while end < len(rows) and any(rows[end]) and not body.is_note(rows[end], is_set_off=False):
        end += 1
    if not (notes := [row for row in rows[end:] if any(row)]):
        return 0
    notices.add("footnotes", f"Skipped {_describe(notes, 'below')}.")
    return len(rows) - end


def clean_name(name: str) -> str:
    """Collapse whitespace, and drop the names that pandas invents for an unnamed index."""
    name = " ".join(name.split())
    return "" if _PLACEHOLDER.fullmatch(name) else name


def _find_top(
    rows: dict[int, Row], body: Body, options: ReaderOptions, notices: Notices
) -> tuple[int, bool]:
    """The index of the table's first row, and whether that row is a header."""
    has_header, known = options.header, options.known
    if known and has_header is not False and known.is_header(rows[top := min(rows)]):
        return top, True
    inside = [i for i, row in rows.items() if not body.is_outside(row)] or list(rows)
    if (header := _text_above_numbers(rows, inside, body)) is not None:
        return header, has_header is not False
    inside = [i for i in inside if not body.is_note(rows[i], is_set_off=False)] or inside
    if has_header:
        return inside[0], True
    first = next((i for i in inside if not body.is_sparse(rows[i])), inside[0])
    if has_header is None:
        below = [row for i, row in rows.items() if i > first and len(row) >= body.width]
        row = body.aligned(rows[first])
        verdict = judge_row(row, below, body)
        if known and known.by_position and (verdict == "ambiguous" or not body.numeric):
            verdict = "data"  # as in training, which had no header
        subject = f"The first row ({listed(rows[first], 4)})"
        if verdict == "ambiguous":
            raise DataError(f"{subject} could be column names or data. Set `header`.")
        if verdict == "header":
            notices.add("header", f"{subject} was read as a header. If not, set header=false.")
            return first, True
    # Without a header, a row above the first full one is a title only if it reads like one.
    for i in reversed([i for i in rows if i < first]):
        if body.is_note(rows[i], is_set_off=i + 1 not in rows):
            break
        first = i
    return first, False


def _text_above_numbers(rows: dict[int, Row], inside: list[int], body: Body) -> int | None:
    """The last row that has mostly text in the numeric columns, above the first row of numbers."""
    found = []
    for i in inside if body.numeric else ():
        numbers, texts = body.numbers_and_texts(body.aligned(rows[i]))
        is_wide = 2 * (texts + len(numbers)) >= len(body.numeric)
        if texts > len(numbers) and (is_wide or rows[i][0]):
            found.append(i)
        elif numbers and (found or not body.is_sparse(rows[i])):
            break
    if not found:
        return None
    header = found[-1]
    above = rows[header - 1] if header - 1 in found else []
    is_remark = bool(above) and (above[0].startswith("#") or body.is_sparse(above))
    if len(above) == len(rows[header]) > 1 and not is_remark:
        raise DataError(
            f"There are two rows of text above the numbers: row {header} ({listed(above, 4)}) "
            f"and row {header + 1} ({listed(rows[header], 4)}). One may be a units row or a "
            "second header. Keep only the one with the column names."
        )
    return header


def _stripped(row: Row) -> Row:
    return [cell.strip() for cell in row]


def _describe(notes: list[Row], side: str) -> str:
    text = quoted(next(filter(None, notes[0])))
    return f"{counted(len(notes), 'row')} {side} the table, from {text} on"
