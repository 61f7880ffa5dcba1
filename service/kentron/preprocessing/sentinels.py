"""Finding sentinels: numbers such as -999 that a named column uses for "no value".

A sentinel is a conventional code that lies apart from the column's ordinary values. A certain one
becomes a gap, and a doubtful one is refused.
"""

from collections import Counter
from collections.abc import Iterator
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np

from kentron.algorithms.arrays import Flags, Floats
from kentron.algorithms.matrix.columns import ColumnStats
from kentron.errors import DataError, counted, quoted
from kentron.preprocessing.features import Feature, numbers_of
from kentron.preprocessing.prepared import Prepared
from kentron.preprocessing.preprocessor import Preprocessor
from kentron.schemas.options import ColumnType
from kentron.tables.source import Partition
from kentron.tables.table import Table, level_text

_NINES = [float("9" * digits + end) for digits in range(2, 11) for end in ("", ".9", ".99")]
# The fill values of well logs, of integer types, of climate models and of rasters.
_FILL_VALUES = [-999.25, -32768, -32767, -(2**31), 2**31 - 1, 1e20, -1e20, 1e30, -1e30]
_FILL_VALUES += [9.969209968386869e36, 9.96921e36, -3.4028234663852886e38, -3.4028235e38]
_STRONG = {*_NINES, *(-code for code in _NINES), *_FILL_VALUES}
# Surveys number their kinds of non-answer, such as 97, 98 and 99. These are also ordinary numbers,
# so one that occurs once and has no strong code beside it is taken as it is.
_SURVEY = [77, 88, 97, 98, 777, 888, 997, 998, 7777, 8888, 9997, 9998]
_WEAK = {*_SURVEY, *(-code for code in _SURVEY), 32767, 65535, 9, -1, -7, -8, -9}
# Maps each code to itself, and also from the slightly different number that float32 holds for it.
_CODES = {float(np.float32(code)): float(code) for code in _STRONG if not 1e5 < abs(code) < 1e11}
_CODES |= {float(code): float(code) for code in _STRONG | _WEAK}
STRONG_VALUES = np.array([value for value, code in _CODES.items() if code in _STRONG])

_MIN_ORDINARY = 6  # fewer values do not show a column's range
_MIN_SCALE_ANSWERS = 20  # in fewer, a count may skip from 5 to 9 by chance
_MAX_RATING = 10  # the top of the longest usual rating scale
_SHORT_SCALE = 5  # the top of a scale that is short enough for 9 to be its code
_APART = 2  # a code is suspect from this many times the ordinary values' magnitude
_FAR_BELOW, _FAR_ABOVE = 10, 100  # certain from here; more above, as amounts have long upper tails
_WIDE_TABLE, _MIN_REPEATS_IF_WIDE = 100, 3  # among more columns, some maximum is 99 by chance
_HEAD_ROWS = 200  # enough to rule out most columns without scanning them

# These policies act on the gaps that the file has, so the user must say that codes are such.
_STRICT_POLICIES = ("error", "drop_columns")

_Verdict = Literal["certain", "doubtful"]


class _Ordinary(NamedTuple):
    """A column's values that are not among the codes."""

    size: int
    low: float
    high: float
    is_whole: bool
    end_in_nine: bool = False  # as prices do, among which 999 is just another


class NewCode(NamedTuple):
    """A code that training never saw, in one column of new rows."""

    column: int
    text: str
    rows: Flags
    is_certain: bool  # otherwise training would have refused it


class _Survey(NamedTuple):
    codes: Counter[float]
    ordinary: _Ordinary


def find_sentinels(
    prepared: Prepared, declared: list[ColumnType | None], stats: ColumnStats
) -> bool:
    """Give the features their sentinels, and return whether there are new ones."""
    preprocessor, table, columns = prepared.preprocessor, prepared.sample, prepared.args.columns
    if preprocessor.by_position or table.na_values == []:
        return False
    features = preprocessor.features
    eligible = [
        at
        for at, (feature, kind) in enumerate(zip(features, declared, strict=True))
        if kind in (None, "latitude", "longitude", "ordinal")
        and table.columns[columns[at]].named
        and (feature.type == "ratio" or feature.is_coordinate or _is_ranked_number(feature))
    ]
    preprocessor.ordinary = ordinaries = _first_ordinaries(prepared, eligible, stats)
    if not (suspects := _suspects(prepared, eligible, ordinaries)):
        return False
    parts = prepared.source.map(_survey, [columns[at] for at in suspects])
    found: set[float] = set()
    for at, *surveys in zip(suspects, *parts, strict=True):
        survey = reduce(_merged, surveys)
        verdicts, ordinary = _judge(survey, is_wide=len(features) > _WIDE_TABLE)
        ordinaries[at] = ordinary
        if verdicts:
            cells = sum(survey.codes[code] for code in verdicts)
            _report(prepared, features[at], verdicts, cells, ordinary)
            _add(features[at], {*verdicts, *(_CODES[code] for code in verdicts)})
            found |= verdicts.keys()
    for at in eligible if found else ():  # new rows may use the table's codes in any column
        if not features[at].is_category:
            ordinary = _Ordinary(*ordinaries[at].tolist())
            _add(features[at], {code for code in found if _verdict(code, ordinary) == "certain"})
    return bool(found)


def find_new_codes(
    table: Table, preprocessor: Preprocessor, columns: list[int]
) -> Iterator[NewCode]:
    """Judge each of new rows' codes as training would, had it been the only one among its rows."""
    if preprocessor.ordinary is None or table.na_values == []:
        return
    is_wide, rows = len(columns) > _WIDE_TABLE, preprocessor.ordinary.tolist()
    for feature, at, row in zip(preprocessor.features, columns, rows, strict=True):
        numbers, ordinary = table.columns[at].numbers, _Ordinary(*row)
        if numbers is None or not ordinary.size:
            continue
        is_outside = numbers < min(ordinary.low, 0)
        if not is_wide:
            is_outside |= numbers > max(ordinary.high, 0)
        if not len(outside := numbers[is_outside]):
            continue
        for code in np.unique(outside[np.isin(outside, STRONG_VALUES)]).tolist():
            if _CODES[code] not in feature.sentinels and (verdict := _verdict(code, ordinary)):
                is_certain = verdict == "certain" and preprocessor.missing not in _STRICT_POLICIES
                yield NewCode(at, level_text(_CODES[code]), numbers == code, is_certain)


def _first_ordinaries(prepared: Prepared, eligible: list[int], stats: ColumnStats) -> Floats:
    """An `_Ordinary` for each feature, as if it had no codes. It is zeros unless `eligible`."""
    sizes, features = prepared.source.height - stats.missing, prepared.preprocessor.features
    ordinaries = np.zeros((len(features), len(_Ordinary._fields)))
    ordinaries[eligible, :4] = np.c_[sizes, stats.low, stats.high, stats.is_integer][eligible]
    for at in eligible:
        if levels := features[at].levels:  # the statistics are those of the ranks
            ordinaries[at] = _describe(np.array(levels, float), sizes[at])
    return ordinaries


def _add(feature: Feature, codes: set[float]) -> None:
    feature.sentinels = tuple(sorted({*feature.sentinels, *codes}))
    feature.levels = [level for level in feature.levels if float(level) not in codes]


def _is_ranked_number(feature: Feature) -> bool:
    return feature.type == "ordinal" and feature.numeric_levels


def _suspects(prepared: Prepared, eligible: list[int], ordinaries: Floats) -> list[int]:
    """The features that end in a code, less those whose first rows have ordinary values near it.

    Those that may be prices are included, since only their survey can tell `predict` so.
    """
    ends = ordinaries[:, 1:3]
    lows, highs = ends.T.tolist()
    may_be_prices = (_end_in_nine(ends[:, 0]) & _end_in_nine(ends[:, 1])).tolist()
    suspects = []
    for at in eligible:
        low, high = lows[at], highs[at]
        is_low = low in _CODES and (low < -1 or (low == -1 and high > 1))  # -1, 0, 1 is a scale
        is_high = high in _CODES and high > 0
        if may_be_prices[at]:
            suspects.append(at)
        elif is_low or is_high:
            numbers = numbers_of(prepared.sample.columns[prepared.args.columns[at]])
            head = numbers[:_HEAD_ROWS].tolist()
            below = 0 if low == -1 else low / _APART
            above = max(high / _APART, _SHORT_SCALE)
            if (is_low and not any(value <= below and value not in _CODES for value in head)) or (
                is_high and not any(value > above and value not in _CODES for value in head)
            ):
                suspects.append(at)
    return suspects


def _survey(partition: Partition, columns: list[int]) -> list[_Survey]:
    table, surveys = partition.table(), []
    for column in columns:
        numbers = numbers_of(table.columns[column])
        values, counts = np.unique(numbers[~np.isnan(numbers)].astype(float), return_counts=True)
        is_code = np.isin(values, list(_CODES))
        codes = Counter(dict(zip(values[is_code].tolist(), counts[is_code].tolist(), strict=True)))
        surveys.append(_Survey(codes, _describe(values[~is_code], int(counts[~is_code].sum()))))
    return surveys


@np.errstate(invalid="ignore")  # an infinite value is refused later
def _describe(values: Floats, size: int) -> _Ordinary:
    low, high = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
    is_whole, end_in_nine = (values % 1 == 0).all(), _end_in_nine(values).all()
    return _Ordinary(size, low, high, bool(is_whole), bool(end_in_nine))


@np.errstate(invalid="ignore")  # the ends of a column without values are infinite
def _end_in_nine(values: Floats) -> Flags:
    return np.asarray((values % 10 == 9) | (np.abs(values % 1 - 0.99) <= 1e-3))


def _merged(one: _Survey, other: _Survey) -> _Survey:
    return _Survey(one.codes + other.codes, _joined(one.ordinary, other.ordinary))


def _joined(one: _Ordinary, other: _Ordinary) -> _Ordinary:
    _, lows, highs, are_whole, end_in_nine = zip(one, other, strict=True)
    return _Ordinary(one.size + other.size, min(lows), max(highs), all(are_whole), all(end_in_nine))


def _judge(survey: _Survey, is_wide: bool) -> tuple[dict[float, _Verdict], _Ordinary]:
    """Judge the codes from the smallest outward. One that is no sentinel is an ordinary value."""
    codes, ordinary = survey
    verdicts: dict[float, _Verdict] = {}
    for code in sorted(codes, key=abs):
        is_backed = any(_CODES[other] in _STRONG and 0.5 < other / code < 2 for other in codes)
        needed = _MIN_REPEATS_IF_WIDE if is_wide and code > 0 else 1 if is_backed else 2
        if codes[code] >= needed and (verdict := _verdict(code, ordinary)):
            verdicts[code] = verdict if is_backed else "doubtful"
        else:
            ordinary = _joined(ordinary, _describe(np.array([code]), codes[code]))
    return verdicts, ordinary


def _verdict(code: float, ordinary: _Ordinary) -> _Verdict | None:
    """Whether the code is a sentinel among these values. None means that it is real."""
    size, low, high, is_whole, end_in_nine = ordinary
    magnitude = max(high, -low)
    if not size:  # the column probably has no values at all
        return "doubtful" if code < -9 else None
    if code < -9:
        if (low >= 0 and size >= _MIN_ORDINARY) or code < -_FAR_BELOW * magnitude:
            return "certain"
        return "doubtful" if code < -_APART * magnitude or code < _FAR_BELOW * low < 0 else None
    if size < _MIN_ORDINARY or low == high:
        return None
    if code < 0:  # a single digit is suspect as the only negative value, with room above it
        return "doubtful" if low >= 0 and low - code > max(1, (high - low) / 4) else None
    if code == 9:
        is_scale = (low, high) == (0, 1) or (low == 1 and high <= _SHORT_SCALE)
        return "doubtful" if is_whole and is_scale and size >= _MIN_SCALE_ANSWERS else None
    if (is_whole and magnitude <= _MAX_RATING) or code > _FAR_ABOVE * magnitude:
        return "certain"
    return "doubtful" if code > _APART * magnitude and not end_in_nine else None


def _report(
    prepared: Prepared,
    feature: Feature,
    verdicts: dict[float, _Verdict],
    cells: int,
    ordinary: _Ordinary,
) -> None:
    """Add the notice that a feature's codes become gaps, or refuse the table."""
    codes = ", ".join(level_text(_CODES[code]) for code in sorted(verdicts))
    others = f"apart from its other values ({ordinary.low:g} to {ordinary.high:g})"
    others = others if ordinary.size else "and no other value"
    found = f"Column {quoted(feature.name)} has {codes} in {counted(cells, 'cell')}, {others}"
    kind = '{"ordinal": [...]}' if feature.is_category else "ratio"
    keep = f"give the column the type {kind} in `types`"
    is_strict = prepared.preprocessor.missing in _STRICT_POLICIES
    doubtful = {code for code, verdict in verdicts.items() if verdict == "doubtful"}
    if is_strict or doubtful.difference(feature.sentinels):  # a refit inherits its sentinels
        advice = f"If that means no value, list it in `na_values`. If it is real, {keep}."
        raise DataError(f"{found}. {advice}")
    message = f"{found}: read as a code for no value, and so as a gap. To keep it, {keep}."
    prepared.notices.add("missing_codes", message)
