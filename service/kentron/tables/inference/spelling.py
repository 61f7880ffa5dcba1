"""How people spell numbers, dates and missing values."""

import re

MISSING = ("na", "n/a", "nan", "null", "?", "#n/a")
BOOLEANS = {"false": 0.0, "true": 1.0}

# Currency, percent signs, and the spaces and apostrophes that group digits.
DECORATION = "[$€£¥₹%]|[\\s\u00a0\u202f]"
GROUPING = "[' \u00a0\u202f\u2019]"


def number_pattern(decimal: str) -> str:
    """A plain or grouped number, for Python's `re` and for polars."""
    point, other = (r"\.", ",") if decimal == "." else (",", r"\.")
    grouped = (
        rf"[1-9]\d{{0,2}}(?:(?:{other}|{GROUPING})\d{{3}})+|[1-9]\d?(?:{other}\d\d)+{other}\d{{3}}"
    )
    return rf"^[+-]?(?:(?:{grouped}|\d+)(?:{point}\d*)?|{point}\d+)(?:[eE][+-]?\d+)?$"


# Applied in turn, they leave what `number_pattern` describes. \N stands for group N.
UNDRESSING = (
    ("\u2212", "-"),
    (r"^\((.*)\)$", r"-\1"),
    (rf"^([+-]?)(?:{DECORATION})+", r"\1"),
    (rf"(?:{DECORATION})+$", ""),
)

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = (
    r"(?i)^(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
    rf"|\d\d?[ -]{_MONTH}[ -]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:[ T].*)?$"
)

_VALUE = re.compile(
    "|".join([number_pattern("."), number_pattern(","), "(?i:^(?:true|false|[+-]?inf(?:inity)?)$)"])
)


def is_value(cell: str) -> bool:
    """Whether a stripped cell is a number or a boolean."""
    if len(cell) > 400:
        return False
    if _VALUE.match(cell):
        return True
    for pattern, replacement in UNDRESSING:
        cell = re.sub(pattern, replacement, cell)
    return bool(_VALUE.match(cell))
