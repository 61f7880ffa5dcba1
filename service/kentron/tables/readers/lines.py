"""Making the line ends and the spacing of delimited text uniform. Quoted cells stay as they are."""

import re
from collections.abc import Callable

from kentron.tables.inference.delimiter import Delimiter
from kentron.tables.inference.patterns import QUOTED_CELL

_QUOTED_CELL = re.compile(b"(%b)" % QUOTED_CELL)
_LONE_RETURN = re.compile(rb"\r(?!\n)")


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
        while mark * 2 in text:
            text = text.replace(mark * 2, mark)
        return text.replace(b"\n" + mark, b"\n").replace(mark + b"\n", b"\n").strip(mark)

    return _outside_quotes(text, collapse).removeprefix(b"# ") if delimiter.is_aligned else text


def _with_line_feeds(text: bytes) -> bytes:
    # Python's csv module writes CR CR LF on Windows, unless its file was opened with newline="".
    return text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _outside_quotes(text: bytes, edit: Callable[[bytes], bytes]) -> bytes:
    """Edit all but the quoted cells. NUL, which text never holds, stands in for each meanwhile."""
    if b'"' not in text:
        return edit(text)
    parts = _QUOTED_CELL.split(text)
    parts[::2] = edit(b"\0".join(parts[::2])).split(b"\0")
    return b"".join(parts)
