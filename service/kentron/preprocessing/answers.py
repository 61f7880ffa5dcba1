"""Recognising survey answers, such as Yes and No or Likert items, and their order."""

import re
from functools import cache
from itertools import product
from typing import NamedTuple

from kentron.tables.table import Column

# A scale lists its steps, lowest first. A step lists its wordings, the usual one first.
_Steps = list[list[str]]

_OPPOSITES = (
    "disagree > agree",
    "dissatisfied|unsatisfied|not satisfied > satisfied",
    "unlikely|not likely > likely",
    "unimportant|not important > important",
    "difficult|hard > easy",
    "poor|bad > good",
    "unhappy > happy",
    "negative > positive",
    "disapprove > approve",
    "oppose > support|favor|favour",
    "dislike > like",
    "uncomfortable > comfortable",
    "ineffective > effective",
    "unhelpful > helpful",
    "unfavorable|unfavourable > favorable|favourable",
    "untrue|false > true",
    "inaccurate > accurate",
    "worse > better",
)
_STRONG = ("very", "strongly", "extremely", "completely", "totally", "highly", "definitely", "much")
_MILD = ("somewhat", "slightly", "a little", "tend to", "partly", "partially", "rather", "fairly")
_MEDIUM = ("moderately", "mostly", "quite")
_NEUTRAL = ("neutral", "neither", "undecided", "average", "fair", "ok", "okay", "about the same")
_QUALITIES = (
    "important|satisfied|likely|useful|helpful|interested|confident|concerned|familiar|effective|"
    "often|well|happy|worried|comfortable|difficult|easy|relevant|true"
)
_SCALES = (
    "no|n|false|nein|non > yes|y|true|ja|oui|si|sí",
    "no > maybe|perhaps|sometimes|somewhat|partly|partially > yes",
    "never > rarely|seldom|hardly ever|almost never > sometimes|occasionally > "
    "often|frequently|usually|most of the time > always|very often|almost always|all the time",
    "never > almost never|very rarely|hardly ever > rarely|seldom > occasionally > sometimes > "
    "often|frequently|fairly often > very often|very frequently|usually|most of the time > "
    "almost always > always|all the time|every time",
    "never|none of the time > a little of the time > sometimes|some of the time > "
    "about half the time > most of the time > always|all of the time",
    "never > yearly|annually > monthly > weekly > daily",
    "never > rarely|less often > yearly|annually|once a year > quarterly|a few times a year > "
    "monthly|once a month > a few times a month|several times a month|fortnightly > "
    "weekly|once a week > a few times a week|several times a week > daily|every day|once a day",
    "not at all > several days > more than half the days > nearly every day",
    "poor|bad > fair|average > good > very good > excellent",
    "very poor|very bad|terrible > poor|bad > fair|average|neutral|acceptable|ok|okay > good > "
    "excellent|very good|great",
    "very poor|very bad|terrible > poor|bad > below average > fair|average|neutral|acceptable > "
    "above average > good > very good > excellent > outstanding",
    "low > medium|moderate|average > high",
    "very low|none > low > medium|moderate|average > high > very high",
    "none|absent > mild|slight > moderate > severe > very severe|extreme",
    "not at all|none > a little|a little bit|slightly|very little > "
    "somewhat|moderately|some|a moderate amount > a lot|quite a bit|quite a lot|very|much > "
    "extremely|very much|a great deal|completely",
    "definitely not|definitely no > probably not|probably no > maybe|possibly|might or might not > "
    "probably|probably yes > definitely|definitely yes",
)
_NON_ANSWERS = (  # the empty key is that of a dash
    "dont know|do not know|i dont know|not sure|unsure|no opinion|no answer|no response|unknown|"
    "not applicable|does not apply|n/a|prefer not to say|prefer not to answer|refused|skipped|"
    "cant say|"
)
_CLASS_LABELS = (
    {"good", "bad"},
    {"positive", "negative"},
)  # alone, these are outcomes, not answers
_NUMBERING = re.compile(r"^\(?\d+[ .:=)-]+(?=\D)|\(\d+\)$")  # as in "5 - Agree" or "Agree (5)"
_SEPARATORS = re.compile(r"[\s_.,()-]+")


class AnswerScale(NamedTuple):
    levels: list[str]  # every step, lowest first, spelled as in the column if it occurs there
    ranks: dict[str, int | None]  # by `answer_key`; None for a reply such as "Don't know"
    has_non_answers: bool


def answer_key(text: str) -> str:
    """Stored models hold these keys, so a text's key must never change."""
    text = _NUMBERING.sub("", text.strip().casefold().replace("'", "").replace("\u2019", ""))
    return _SEPARATORS.sub(" ", text).strip()


def answer_scale(column: Column) -> AnswerScale | None:
    """The scale that has all of a named text column's values, on at least two steps.

    Of several, it is the one that tells the most values apart, and then the first.
    """
    if not (column.named and column.kind == "text" and _starts_with_answer(column)):
        return None
    spellings = {answer_key(level): level for level in column.categories.levels}
    non_answers = dict.fromkeys(_NON_ANSWERS.split("|"))
    keys = spellings.keys() - non_answers.keys()
    fitting = [ranks for ranks in _scales() if keys <= ranks.keys()]
    ranks = max(fitting, key=lambda ranks: len({ranks[key] for key in keys}), default={})
    if not ranks or len({ranks[key] for key in keys}) < 2 or keys in _CLASS_LABELS:
        return None
    usual = {rank: key.capitalize() for key, rank in reversed(ranks.items())}
    seen = {ranks[key]: spellings[key] for key in reversed(ranks) if key in keys}
    levels = [seen.get(rank, usual[rank]) for rank in range(len(usual))]
    return AnswerScale(levels, non_answers | ranks, len(keys) < len(spellings))


def _starts_with_answer(column: Column) -> bool:
    """This spares free text the cost of being grouped into categories."""
    assert column.cells is not None
    key = answer_key(str(column.cells[column.cells.is_not_null().arg_max() or 0]))
    return key in _NON_ANSWERS.split("|") or any(key in ranks for ranks in _scales())


@cache
def _scales() -> list[dict[str, int]]:
    scales = list(map(_steps, _SCALES))
    bipolar = [scale for pair in _OPPOSITES for scale in _bipolar(*_steps(pair))]
    unipolar = [scale for quality in _QUALITIES.split("|") for scale in _unipolar(quality)]
    return [
        {wording: rank for rank, step in enumerate(steps) for wording in step}
        for steps in [*scales, *bipolar, *unipolar]
    ]


def _steps(text: str) -> _Steps:
    return [step.split("|") for step in text.split(" > ")]


def _bipolar(against: list[str], in_favour: list[str]) -> list[_Steps]:
    """The scales of 5, 7 and 9 steps between two opposites."""
    strong = ("strongly", *_STRONG) if "agree" in in_favour else _STRONG
    halves: list[list[tuple[str, ...]]] = [  # the degrees of each step, from the middle outward
        [("", *_MILD, *_MEDIUM), strong],
        [_MILD, ("", *_MEDIUM), strong],
        [_MILD, ("", *_MEDIUM), ("very", "strongly"), ("extremely", "completely", "very strongly")],
    ]
    middle = list(_NEUTRAL)
    for low, high in product(against, in_favour):
        for word in ("nor", "or"):
            middle += [f"neither {high} {word} {low}", f"neither {low} {word} {high}"]
    scales = []
    for half in halves:
        lower, upper = ([_worded(each, pole) for each in half] for pole in (against, in_favour))
        scales.append([*reversed(lower), middle, *upper])
    return scales


def _unipolar(quality: str) -> list[_Steps]:
    """The scales from none of a quality to its utmost. The bare word is a step in the longer."""
    lower: list[tuple[str, ...]] = [
        ("not at all", "not"),
        ("slightly", "not very", "not so", "not too", "a little"),
        ("moderately", "somewhat", "fairly"),
    ]
    upper: list[tuple[str, ...]] = [("very",), ("extremely", "completely")]
    scales = [*lower, *upper], [*lower, ("", "quite"), *upper]
    return [[_worded(degrees, [quality]) for degrees in scale] for scale in scales]


def _worded(degrees: tuple[str, ...], words: list[str]) -> list[str]:
    """Each word with each degree, before it and after it: "strongly agree", "agree strongly"."""
    pairs = list(product(degrees, words))
    return [" ".join(pair).strip() for pair in [*pairs, *(pair[::-1] for pair in pairs)]]
