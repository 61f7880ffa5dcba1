"""Pieces of delimited text. The head of the file settles the dialect for all of them.

A piece holds the records that begin in its span. A line break ends a record only after an even
number of quotes, so the quotes of every span are counted before any is read.
"""

import codecs
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from kentron.algorithms.arrays import Indices
from kentron.errors import IndivisibleError, quoted
from kentron.tables.inference.cells import typed_table
from kentron.tables.readers.delimited import (
    Dialect,
    cells_needed,
    find_dialect,
    parse_cells,
    parse_rows,
    single_spaced,
    tidied,
)
from kentron.tables.readers.formats import looks_like_json
from kentron.tables.readers.sheets import columns_in_use, is_filled
from kentron.tables.readers.unpacking import as_utf8
from kentron.tables.splitting.plan import StoredFile, even_spans
from kentron.tables.table import Notices, ReaderOptions, Table

_HEAD_BYTES = 2 << 20
_LONGEST_RECORD = 2 << 20
_QUOTE, _LINE_BREAK = b'"\n'
_STRAY_QUOTE = "the file's records cannot be told apart by its line breaks and quotes"


class TextSplitPlan(NamedTuple):
    spans: list[range]
    dialect: Dialect
    needed: int  # cells in a row
    used: list[int]  # columns
    notices: Notices  # about the head
    in_quotes: frozenset[int] = frozenset()  # the ends of spans that are inside a quoted cell

    def count_quotes(self, source: StoredFile, number: int) -> int:
        content = source.read(self.spans[number].start, self.spans[number].stop)
        return int(np.count_nonzero(np.frombuffer(content, np.uint8) == _QUOTE))

    def counted(self, quotes: list[int]) -> "TextSplitPlan":
        """With each span's `count_quotes`."""
        ends = zip(self.spans, accumulate(quotes), strict=True)
        if sum(quotes) % 2:
            raise IndivisibleError(_STRAY_QUOTE)
        return self._replace(in_quotes=frozenset(span.stop for span, seen in ends if seen % 2))

    def read(self, source: StoredFile, span: range, options: ReaderOptions) -> Table | None:
        start, stop = (self._record_from(source, edge) for edge in (span.start, span.stop))
        if start == stop:
            return None
        text = tidied(as_utf8(bytes(source.read(start, stop)), options.encoding))
        text = single_spaced(text) if self.dialect.delimiter == " " else text
        notices = Notices()
        frame = parse_rows(text, 0, self.dialect, notices, self.needed, stop == source.size)
        if not frame.height:
            return None
        for at in set(range(frame.width)) - set(self.used):
            if is_filled(frame[:, at]).any():
                raise IndivisibleError(f"column {quoted(at)} has no name, and at first no values")
        names = self.dialect.column_names()
        return typed_table(frame[:, self.used], [names[at] for at in self.used], options, notices)

    def _record_from(self, source: StoredFile, edge: int) -> int:
        """Where the first record that begins after `edge` does."""
        if edge in (self.spans[0].start, source.size):
            return edge
        window = source.read(edge, edge + _LONGEST_RECORD)
        if len(ends := _record_ends(window, edge in self.in_quotes)):
            return edge + int(ends[0])
        if edge + len(window) < source.size:
            raise IndivisibleError(_STRAY_QUOTE)
        return source.size


def cut_text(source: StoredFile, options: ReaderOptions, partition_bytes: int) -> TextSplitPlan:
    head = bytes(source.read(0, _HEAD_BYTES))
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in head:
        raise IndivisibleError("UTF-16 text can only be read whole")
    if looks_like_json(head.removeprefix(codecs.BOM_UTF8)):
        raise IndivisibleError("JSON can only be read whole")
    head = head[: _record_ends(head, False).max(initial=0)]
    if not head or head.count(b"\r") > head.count(b"\r\n"):
        raise IndivisibleError(_STRAY_QUOTE)
    notices = Notices()
    text, start, dialect = find_dialect(tidied(as_utf8(head, options.encoding)), options, notices)
    frame = parse_cells(text, start, dialect)
    # `start` is in the tidied text, which has the file's lines of data, but not its bytes.
    lines = head.splitlines(keepends=True)
    first = sum(map(len, lines[: len(lines) - text.count(b"\n", start)]))
    as_numbers = source.size * 8 * frame.height * frame.width / len(head)
    return TextSplitPlan(
        even_spans(first, source.size, max(source.size, as_numbers) / partition_bytes),
        dialect,
        cells_needed(frame, dialect),
        columns_in_use(frame, dialect.column_names(), notices),
        notices,
    )


def _record_ends(content: bytes | memoryview, in_quotes: bool) -> Indices:
    characters = np.frombuffer(content, np.uint8)
    breaks = np.flatnonzero(characters == _LINE_BREAK)
    quotes_before = np.flatnonzero(characters == _QUOTE).searchsorted(breaks) + in_quotes
    ends: Indices = breaks[quotes_before % 2 == 0] + 1
    return ends
