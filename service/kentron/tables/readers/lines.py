"""Making the line ends and the spacing of delimited text uniform. Quoted cells stay as they are."""

import re
from collections.abc import Callable

import numpy as np

from kentron.tables.inference.delimiter import Delimiter
from kentron.tables.inference.patterns import QUOTED_CELL

_QUOTED_CELL = re.compile(b"(%b)" % QUOTED_CELL)
_LONE_RETURN = re.compile(rb"\r(?!\n)")
_BLOCK_BYTES = 1 << 18  # fits the processor's cache


def normalize_line_ends(text: bytes) -> bytes:
    """Convert CR line ends to LF. Parsers read CRLF themselves."""
    if b"\r" not in text or not _LONE_RETURN.search(text):
        return text
    return _outside_quotes(text, _with_line_feeds)


def collapse_runs(text: bytes, delimiter: Delimiter) -> bytes:
    """Leave one delimiter between cells, and none at the ends of a line, if the text is aligned."""
    mark = delimiter.character.encode()

    def collapse(text: bytes) -> bytes:
        text = _with_line_feeds(text).replace(b"\t", mark)
        if not _has_adjacent_blanks(text):  # one quick pass instead of three slow ones
            return text.strip(mark)
        while mark * 2 in text:
            text = text.replace(mark * 2, mark)
        return text.replace(b"\n" + mark, b"\n").replace(mark + b"\n", b"\n").strip(mark)

    return _outside_quotes(text, collapse).removeprefix(b"# ") if delimiter.is_aligned else text


def _has_adjacent_blanks(text: bytes) -> bool:
    characters = np.frombuffer(text, np.uint8)
    starts = range(0, len(text), _BLOCK_BYTES)
    blocks = (characters[start : start + _BLOCK_BYTES + 1] for start in starts)
    return any(np.maximum(block[1:], block[:-1]).min(initial=255) <= ord(" ") for block in blocks)


def _with_line_feeds(text: bytes) -> bytes:
    if b"\r" not in text:  # finding one byte is far faster than finding two
        return text
    # Python's csv module writes CR CR LF on Windows, unless its file was opened with newline="".
    return text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _outside_quotes(text: bytes, edit: Callable[[bytes], bytes]) -> bytes:
    """Edit all but the quoted cells. NUL, which text never holds, stands in for each meanwhile."""
    if b'"' not in text:
        return edit(text)
    parts = _QUOTED_CELL.split(text)
    parts[::2] = edit(b"\0".join(parts[::2])).split(b"\0")
    return b"".join(parts)
