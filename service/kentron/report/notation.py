"""How numbers and users' text are written, so that neither misleads."""

import json
import math
import re
from collections.abc import Sequence

import numpy as np
from markupsafe import Markup, escape
from numpy.typing import ArrayLike

UNKNOWN = "n/a"

_MAX_NAME = 300  # characters; a survey's longest question fits, and a pasted document does not
_PLAIN = 1e-5, 1e15  # other magnitudes get an exponent
_ROUNDING_ERROR = 1e-14  # as a share of the largest value
# XML forbids most of these, and the others would reverse the text that follows them.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_RTL = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"  # Hebrew, Arabic and the scripts between them
_RTL_RUN = re.compile(f"([{_RTL}](?:[{_RTL}\\d_ .\\-\u200c\u200d]*[{_RTL}])?)")
_OPTION = re.compile(r"`([a-z_]+)`")


def numbers_apart(values: ArrayLike, digits: int = 3) -> list[str]:
    """Write numbers to one precision: `digits`, or as many more as tell different ones apart."""
    given = np.asarray(values, np.float64)
    known = given[np.isfinite(given)]
    largest = float(np.abs(known).max(initial=0))
    error = largest * _ROUNDING_ERROR
    given = np.where(np.abs(given) <= error, 0, given)
    sizes = np.abs(known[np.abs(known) > error])
    usual = float(np.sort(sizes)[len(sizes) // 2]) if len(sizes) else 1
    marks = np.unique(np.append(given[np.isfinite(given)], 0))  # only zero is written as 0
    marks = marks[np.append(True, marks[1:] > marks[:-1] + error)].tolist()
    is_whole, comma = (known == np.rint(known)).all(), "," * (largest >= 10_000)  # not in a year
    for count in range(digits, 40):
        decimals = 0 if is_whole else max(0, count - 1 - math.floor(math.log10(usual)))
        is_plain = _PLAIN[0] < usual and largest < _PLAIN[1]
        style = f"z{comma}.{decimals}f" if is_plain else f"z.{count}g"
        if len({format(mark, style) for mark in marks}) == len(marks):
            break
    return [format(value, style) if math.isfinite(value) else UNKNOWN for value in given.tolist()]


def dates_apart(days: ArrayLike) -> list[str]:
    """Write days since 1970 as dates, with the time if that is all that tells two apart."""
    given = np.asarray(days, np.float64)
    times = np.rint(given * 86_400).astype("datetime64[s]")
    for unit in ("D", "m", "s"):
        texts = np.datetime_as_string(times, unit)
        if len(set(texts)) == len(set(times.astype(str))):
            break
    return [text.replace("NaT", UNKNOWN).replace("T", " ") for text in texts.tolist()]


def column_title(name: str) -> str:
    """A column that has no name is known by its position."""
    return f"column {name}" if name.isdecimal() and len(name) < 4 else name


def row_title(row: int) -> str:
    """As messages count: from 1."""
    return f"row {row + 1:,}"


def plain(text: object, length: int = _MAX_NAME) -> str:
    """A longer text loses its middle, since names that begin alike differ at the end."""
    whole = _CONTROLS.sub(" ", str(text))
    return whole if len(whole) <= length else f"{whole[: length // 2]}…{whole[1 - length // 2 :]}"


def setting_text(value: object) -> str:
    """An option's value, as a form takes it."""
    return plain(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def isolated(text: str) -> str:
    """For an image: a right-to-left name keeps its own direction, and leaves its neighbours'."""
    return f"\u2068{text}\u2069" if _RTL_RUN.search(text) else text


def name_html(name: object) -> Markup:
    return Markup(f"<bdi>{escape(plain(name))}</bdi>")


def prose_html(sentence: str, names: Sequence[str] = ()) -> Markup:
    """An English sentence that may quote right-to-left text, such as one of the `names`.

    Left alone, a number after such text would jump to its other side.
    """
    text = _CONTROLS.sub(" ", sentence)
    quoted = [name for name in names if name in text] if _RTL_RUN.search(text) else []
    quoted = sorted(filter(_RTL_RUN.search, quoted), key=len, reverse=True)
    pieces = re.split(f"({'|'.join([*map(re.escape, quoted), _RTL_RUN.pattern[1:-1]])})", text)
    return Markup().join(
        name_html(piece) if at % 2 else Markup(_OPTION.sub(r"<code>\1</code>", escape(piece)))
        for at, piece in enumerate(pieces)
    )
