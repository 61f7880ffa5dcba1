"""SQL that reads a table's cell as `predict` reads one: as a number, a category's code, or NULL.

Every cell is first cast to text, which is the one way to treat the types of all databases alike.
"""

import string
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from kentron.preprocessing.features import Feature
from kentron.preprocessing.preprocessor import Preprocessor
from kentron.sql import literal, number
from kentron.tables.inference.markers import marker_lists
from kentron.tables.inference.patterns import BOOLEANS
from kentron.tables.table import Column, ReaderOptions, level_key

UNREADABLE = 1e300  # stands for a cell that makes its row unusable, as any huge number does
_NUMBER_CHARACTERS = "0123456789-.e"
# Unicode's white space, which the reader strips. TRIM alone would leave a carriage return.
_SPACES = " \t\n\v\f\r\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def as_text(column: str) -> str:
    return f"LTRIM(RTRIM(CAST({column} AS TEXT), '{_SPACES}'), '{_SPACES}')"


def as_value(text: str, feature: Feature, steps: Preprocessor) -> str:
    """A number, or for a category that is written as text, its code."""
    if feature.is_category and not _is_numbered(feature):
        return _code_of_text(text, feature)
    markers, among_numbers = marker_lists(ReaderOptions(na_values=steps.na_values))
    cases = [f"LOWER({text}) IN ({_texts([*markers, *among_numbers, 'nan'])}) THEN NULL"]
    cases += [f"LOWER({text}) = '{word}' THEN {number(value)}" for word, value in BOOLEANS.items()]
    if feature.decimal == ",":
        text = f"REPLACE({text}, ',', '.')"
    cases.append(f"{_is_no_number(text)} THEN {number(UNREADABLE)}")
    return _case(cases, f"CAST({text} AS DOUBLE PRECISION)")


def _is_no_number(text: str) -> str:
    """SQLite would cast `30-40` to 30, and others would fail. Only LIKE is common to them."""
    plain = f"REPLACE(REPLACE(LOWER({text}), '+', '-'), 'e-', 'e')"
    misplaced = ("_%-%", "%.%.%", "%e%e%", "%e%.%", "%e")
    tests = [
        f"LTRIM({plain}, '{_NUMBER_CHARACTERS}') <> ''",
        f"SUBSTR(LTRIM({plain}, '-.'), 1, 1) IN ('', 'e')",
        *(f"{plain} LIKE '{pattern}'" for pattern in misplaced),
    ]
    return " OR ".join(tests)


def as_code(value: str, feature: Feature, no_values: tuple[list[float], list[float]]) -> str:
    """Remove the codes for no value, and find the level of a category that is a number."""
    if feature.is_category and not _is_numbered(feature):
        return value
    gaps, doubtful = no_values
    cases = [f"{value} IN ({_numbers(gaps)}) THEN NULL"] if gaps else []
    cases += [f"{value} IN ({_numbers(doubtful)}) THEN {number(UNREADABLE)}"] if doubtful else []
    if not feature.is_category:
        return _case(cases, value)
    cases.append(f"{value} = {number(UNREADABLE)} THEN {value}")
    levels = np.array(feature.levels, np.float64)
    codes, _ = feature.encode(Column("", True, "number", levels))
    if feature.type != "ordinal" or not (np.diff(levels) > 0).all():
        pairs = zip(levels.tolist(), codes.tolist(), strict=True)
        return _case([*cases, *(f"{value} = {number(v)} THEN {code:.0f}" for v, code in pairs)])
    # A new value ranks between its neighbours.
    cases.append(f"{value} <= {number(levels[0])} THEN 0")
    for rank, (low, high) in enumerate(pairwise(levels)):
        between = f"{rank} + ({value} - {number(low)}) / {number(high - low)}"
        cases.append(f"{value} < {number(high)} THEN {between}")
    return _case([*cases, f"{value} IS NOT NULL THEN {len(levels) - 1}"])


def _is_numbered(feature: Feature) -> bool:
    return feature.kind == "number" or (feature.kind is None and feature.numeric_levels)


def _code_of_text(text: str, feature: Feature) -> str:
    """Databases differ in what LOWER does beyond ASCII, so each likely spelling is listed."""
    known = feature.level_codes()
    wordings = {level: known.get(level_key(level)) for level in feature.levels} | known
    if feature.kind == "boolean":
        for word, digit in (("false", "0"), ("true", "1")):
            wordings[digit] = known.get(word)
    spellings: dict[int, set[str]] = {}
    for wording, code in (wordings | (feature.answers or {})).items():
        if code is not None:
            spellings.setdefault(code, set()).update(_spellings(wording))
    key = f"CASE WHEN LENGTH({text}) > 1 THEN LOWER({text}) ELSE {text} END"
    whens = (
        f"WHEN {literal(each)} THEN {code}"
        for code, own in spellings.items()
        for each in sorted(own)
    )
    return f"CASE {key} {' '.join(whens)} END"


def _spellings(wording: str) -> set[str]:
    whole = {f"{wording}.0"} if wording.removeprefix("-").isdecimal() else set()
    if len(wording) == 1:  # single letters keep their case
        return {wording} | whole
    cases = wording, wording.upper(), wording.capitalize(), wording.title()
    return {wording.lower(), *(each.translate(_ASCII_LOWER) for each in cases)} | whole


def _case(cases: list[str], otherwise: str = "NULL") -> str:
    return f"CASE WHEN {' WHEN '.join(cases)} ELSE {otherwise} END" if cases else otherwise


def _texts(values: Iterable[str]) -> str:
    return ", ".join(map(literal, dict.fromkeys(values)))


def _numbers(values: Iterable[float]) -> str:
    return ", ".join(map(number, values))
