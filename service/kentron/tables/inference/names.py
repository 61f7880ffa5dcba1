"""What a column's name suggests about its role. Only `id` settles it without the values."""

import re
from functools import lru_cache

from kentron.schemas.fields import MAX_COLUMNS

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|#")  # splits CustomerID into Customer and ID
_MAX_NAME_LENGTH = 100  # of a longer name, only the end is read
_COUNT = re.compile(r"[1-9]\d*")

_ENTITY = (
    "account|acct|applicant|article|booking|card|case|claim|client|company|contract|cust|customer|"
    "device|emp|employee|event|film|invoice|item|loan|member|movie|order|participant|passenger|"
    "patient|person|photo|player|policy|product|receipt|record|respondent|roll|row|sample|seq|"
    "serial|session|shop|sl|sr|staff|store|student|subject|supplier|ticket|tracking|transaction|"
    "user|vendor|video"
)
_NUMBER = "(?:no|nr|nbr|num|number|code|key|#)"
_WORD_IN_ID = "(?:ac|a|b|flu|gr|hum|hybr|lip|liqu|m|o|rap|sol|turb|val|cov)id"  # acid, paid, bid
_QUANTITY = "(?:atomic|copy|mach|mass|reynolds|total|wave) "  # "mass number" is a measurement

# Each pattern is searched for in a name's lower-case words, joined by single spaces.
_HINTS = {
    "id": rf"\b(?:id|uuid|guid|identifier)\b|\b(?:{_ENTITY})id$",
    "entity number": rf"\b(?:{_ENTITY}) ?{_NUMBER}$",
    "number": (
        rf"^(?!.*{_QUANTITY})(?:.* )?{_NUMBER}$|^(?!.*{_WORD_IN_ID}$).*id$"
        r"|^(?:row|row ?names?|obs|seq|serial|sno)$"
    ),
    "phone": (
        r"(?:phone|\b(?:tel|fax|mobile|contact|ssn|isbn|ean|upc|imei|sku|barcode))"
        rf"(?: ?{_NUMBER})?(?: \d+)?$"
    ),
    "postal": r"(?:\b(?:zip|postal|plz|cep|fips)|(?:zip|post|postal|pin) ?code)(?: \d+)?$",
    "index": r"^(?:(?:df|old|orig|original|row) ?)?(?:index|idx)(?: [xy]| \d+)?$|^level 0$",
    "blank": r"^unnamed 0\b",  # Unnamed: 0.1 is the index of a data frame that was saved again
    "date": (
        r"^(?!.*(?:\bto ?|\bup|candi|man)date$).*date(?: \d+)?$|^date\b"
        r"|\b(?:dob|birthday|date ?time|time ?stamp|datum|fecha)$|ed (?:at|on)$"
    ),
    "event": r"^(?:day|week|month|period)$|\b(?:born|created|updated|joined|hired|signup|dt)$",
    "cluster": r"^cluster(?: \d+)?$",
    "rank": r"\b(?:rank|ranking|age)\b",  # measurements that may well be consecutive
}
_PATTERNS = {hint: re.compile(pattern) for hint, pattern in _HINTS.items()}
_R_INDEX = re.compile(r"X(?:\.\d+)?|\.\.\.1")  # what R calls a first column without a name


def words(name: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(name)]


def hints(name: str) -> frozenset[str]:
    # The many numbered names of a wide table share one answer.
    return _hints(_COUNT.sub("1", name[-_MAX_NAME_LENGTH:]))


@lru_cache(MAX_COLUMNS)
def _hints(name: str) -> frozenset[str]:
    text = " ".join(words(name))
    found = {hint for hint, pattern in _PATTERNS.items() if pattern.search(text)}
    return frozenset(found | {"r index"} if _R_INDEX.fullmatch(name) else found)
