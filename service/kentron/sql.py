"""Writes names and values as SQL text that SQLite, DuckDB and PostgreSQL read alike."""

import math

from kentron.errors import DataError, quoted


def identifier(name: str) -> str:
    return _enclosed(name, '"')


def literal(value: str | float | bool) -> str:
    """A float has an exponent and a cast, since a bare decimal would be an exact number."""
    if isinstance(value, str):
        return _enclosed(value, "'")
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int):
        return str(value)
    return f"CAST({_digits(value)} AS DOUBLE PRECISION)"


def number(value: float) -> str:
    """A shorter literal, for use beside a float. The brackets keep a - from starting a comment."""
    return f"({_digits(value)})" if math.copysign(1, value) < 0 else _digits(value)


def _digits(value: float) -> str:
    if not math.isfinite(value):
        raise DataError(f"SQL has no literal for {value}.")
    digits = repr(float(value))
    return digits if "e" in digits else f"{digits}e0"


def _enclosed(text: str, quote: str) -> str:
    if "\0" in text:
        raise DataError(f"SQL cannot hold the NUL character in {quoted(text)}.")
    return quote + text.replace(quote, quote * 2) + quote
