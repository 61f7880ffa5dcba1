"""Partitions of delimited text. The start of the file determines the dialect for all of them.

A partition holds the records that begin in its span. A line break ends a record only after an even
number of quotes, so the quotes in every span are counted before any partition is read.
"""

import codecs
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Indices
from kentron.errors import IndivisibleError, quoted
from kentron.tables.readers import delimited
from kentron.tables.readers.formats import text_format
from kentron.tables.readers.lines import collapse_runs, normalize_line_ends
from kentron.tables.readers.sheets import Sheet, is_filled, unused_columns
from kentron.tables.readers.triangles import may_be_triangle
from kentron.tables.readers.unpacking import as_utf8
from kentron.tables.splitting.plan import StoredFile, even_spans
from kentron.tables.table import Notices, ReaderOptions, Table

_HEAD_BYTES = 2 << 20  # twice the bytes in which `find_dialect` looks for the header
_MAX_RECORD_BYTES = 2 << 20  # bounds the fetch that looks for the end of a record
_QUOTE, _LINE_BREAK = b'"\n'
_NO_BOUNDARIES = "the file's records cannot be told apart by its line breaks and quotes"


class TextSplitPlan(NamedTuple):
    spans: list[range]
    dialect: delimited.Dialect
    min_cells: int  # the cells that every row must have
    unused: set[int]  # the columns that have no name, and no value in the file's head
    notices: Notices  # the notices from reading the file's head
    in_quotes: frozenset[int] = frozenset()  # the ends of spans that are inside a quoted cell

    def count_quotes(self, source: StoredFile, partition: int) -> int:
        content = source.read(self.spans[partition].start, self.spans[partition].stop)
        return int(np.count_nonzero(np.frombuffer(content, np.uint8) == _QUOTE))

    def with_quote_counts(self, quotes: list[int]) -> TextSplitPlan:
        """Complete the plan with each partition's `count_quotes`."""
        if sum(quotes) % 2:
            raise IndivisibleError(_NO_BOUNDARIES)
        ends = zip(self.spans, accumulate(quotes), strict=True)
        return self._replace(in_quotes=frozenset(span.stop for span, seen in ends if seen % 2))

    def read(self, source: StoredFile, span: range, options: ReaderOptions) -> Table | None:
        start, stop = (self._next_record(source, edge) for edge in (span.start, span.stop))
        if start == stop:
            return None
        text = normalize_line_ends(as_utf8(bytes(source.read(start, stop)), options.encoding))
        text = collapse_runs(text, self.dialect.delimiter)
        notices, is_last = Notices(), stop == source.size
        sheet = delimited.parse_rows(text, 0, self.dialect, notices, self.min_cells, is_last)
        if not sheet.has_rows():  # no table could carry its empty rows or its footnotes
            raise IndivisibleError("a part of the file holds only empty rows or footnotes")
        for i in self.unused:
            if is_filled(sheet.frame[:, i]).any():
                raise IndivisibleError(f"column {quoted(i)} has no name, and at first no values")
        return sheet.table(options, notices, self.unused)

    def _next_record(self, source: StoredFile, edge: int) -> int:
        """The byte offset of the first record that begins after `edge`."""
        if edge in (self.spans[0].start, source.size):
            return edge
        window = source.read(edge, edge + _MAX_RECORD_BYTES)
        if len(ends := _record_ends(window, edge in self.in_quotes)):
            return edge + int(ends[0])
        if edge + len(window) < source.size:
            raise IndivisibleError(_NO_BOUNDARIES)
        return source.size


def plan_text_split(source: StoredFile, options: ReaderOptions, span_bytes: int) -> TextSplitPlan:
    head = bytes(source.read(0, _HEAD_BYTES))
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in head:
        raise IndivisibleError("UTF-16 text can only be read whole")
    if (format := text_format(head.removeprefix(codecs.BOM_UTF8))) != "delimited":
        raise IndivisibleError(f"{format} can only be read whole")
    head = head[: _record_ends(head, False).max(initial=0)]
    if not head or head.count(b"\r") > head.count(b"\r\n"):
        raise IndivisibleError(_NO_BOUNDARIES)
    utf8, notices = as_utf8(head, options.encoding), Notices()
    if may_be_triangle(utf8):
        raise IndivisibleError("a triangular matrix can only be read whole")
    text, is_plain = normalize_line_ends(utf8), len(utf8) == len(head)
    text, start, dialect = delimited.find_dialect(text, options, notices, is_plain)
    sheet = Sheet(frame := delimited.parse_cells(text, start, dialect), dialect.layout.header, None)
    # `start` is an offset into the normalized text, so the file's own is found by counting lines.
    lines = head.splitlines(keepends=True)
    data_start = sum(map(len, lines[: len(lines) - text.count(b"\n", start)]))
    parsed_bytes = source.size * 8 * frame.height * frame.width / len(head)
    spans = even_spans(data_start, source.size, max(source.size, parsed_bytes) / span_bytes)
    unused = unused_columns(sheet, notices)
    return TextSplitPlan(spans, dialect, delimited.required_cells(sheet), unused, notices)


def _record_ends(content: bytes | memoryview, in_quotes: bool) -> Indices:
    """The offsets that follow the line breaks outside quotes. `in_quotes` is the initial state."""
    characters = np.frombuffer(content, np.uint8)
    breaks = np.flatnonzero(characters == _LINE_BREAK)
    quotes_before = np.flatnonzero(characters == _QUOTE).searchsorted(breaks) + in_quotes
    ends: Indices = breaks[quotes_before % 2 == 0] + 1
    return ends
