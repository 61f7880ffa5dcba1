"""Patterns for the ways in which people write numbers, dates and missing values."""

import re

MISSING = ("na", "n/a", "nan", "null", "?", "#n/a")
# These mean missing only among numbers, since None or a dash may also be a category.
MISSING_NUMBERS = (
    *("<na>", "none", "nil", "\\n", "n.a.", "missing"),  # pandas, Python, databases and people
    *(":", ".", "..", "...", "-", "--", "\u2013", "\u2014"),  # statistical offices, SAS and Stata
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!", "#error!"),
    *("#getting_data", "#field!", "#blocked!", "#connect!", "#busy!", "#unknown!"),
)
YEARS = range(1800, 2200)  # integers that are plausible as the name of a year's column
# A quote opens a cell only after a delimiter or a line break, or where it is doubled.
QUOTED_CELL = rb'"(?<![^\s,;|"]")[^"]*"'
BOOLEANS = {"false": 0.0, "true": 1.0}
GROUPING = "[' \u00a0\u202f\u2019]"  # the apostrophes and spaces that group digits
_SYMBOL = "[$€£¥₹%]|[\\s\u00a0\u202f]"  # currency and percent signs, and the spaces beside them


def number_pattern(decimal: str) -> str:
    """A pattern for a plain or grouped number, valid in both Python's `re` and polars."""
    point, other = (r"\.", ",") if decimal == "." else (",", r"\.")
    indian = rf"[1-9]\d?(?:{other}\d\d)+{other}\d{{3}}"  # such as 12,34,567
    grouped = rf"[1-9]\d{{0,2}}(?:(?:{other}|{GROUPING})\d{{3}})+|{indian}"
    return rf"^[+-]?(?:(?:{grouped}|\d+)(?:{point}\d*)?|{point}\d+)(?:[eE][+-]?\d+)?$"


# Applied in order, these substitutions turn a cell such as ($5) into one for `number_pattern`.
CLEANUP_RULES = (
    ("\u2212", "-"),
    (r"^\((.*)\)$", r"-\1"),
    (rf"^([+-]?)(?:{_SYMBOL})+", r"\1"),
    (rf"(?:{_SYMBOL})+$", ""),
    (r"^([\d.,]+)-$", r"-\1"),  # as accounting systems write it
)

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = (
    r"(?i)^(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
    rf"|\d\d?[ -]{_MONTH}[ -]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:[ T].*)?$"
)

_KEYWORD = "(?i:^(?:true|false|[+-]?inf(?:inity)?)$)"
_VALUE = re.compile("|".join([number_pattern("."), number_pattern(","), _KEYWORD]))


def is_value(cell: str) -> bool:
    """Whether a stripped cell is a number or a boolean."""
    if len(cell) > 400:  # the largest float64 has 309 digits; the limit bounds backtracking
        return False
    if _VALUE.match(cell):
        return True
    for pattern, replacement in CLEANUP_RULES:
        cell = re.sub(pattern, replacement, cell)
    return bool(_VALUE.match(cell))
