"""Finds the options in a JSON body. The data beside them is skipped over, not parsed."""

import mmap
import re
from codecs import BOM_UTF8
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from kentron.errors import MalformedRequestError, TooLargeError, json_errors

MAX_OPTION_BYTES = 64 << 20  # options are parsed on the server's side, unlike the data
_MAX_INDENT_BYTES = 256 << 10  # of white space before an object, which bounds the time to skip it
_MAX_MEMBERS = 1000  # far more than any task has options, so these include an unknown one
_OBJECT = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?=\{)")  # what may precede a JSON object
_UTF16_OBJECT = {  # Windows PowerShell writes its files so
    "utf-16-le": re.compile(rb"(?:\xff\xfe)?(?:\s\0)*(?=\{\0)"),
    "utf-16-be": re.compile(rb"(?:\xfe\xff)?(?:\0\s)*(?=\0\{)"),
}
_PANDAS_MEMBERS = {"data", "columns", "index", "name", "schema"}
_TEXT, _TEXTS, _ROWS = re.compile(rb'"'), re.compile(rb'\[\s*"'), re.compile(rb"\[\s*\[")
_DATA_FIRST, _AFTER_LIST = re.compile(rb'\{\s*"data"\s*:\s*\['), re.compile(rb'\]\s*,\s*"')
_NAN_STAND_IN = b"-0.0E-000"  # valid both as a number and inside a string, and written by nobody
_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class JsonBody(NamedTuple):
    options: dict[str, bytes]  # each as JSON text, for `decode_option`
    has_data: bool


def is_object(body: bytes | memoryview) -> bool:
    head = body[:_MAX_INDENT_BYTES]
    return bool(_OBJECT.match(head)) or any(start.match(head) for start in _UTF16_OBJECT.values())


def has_only_data(body: bytes) -> bool:
    """A quick test for `{"data": [...]}`. Any further member would follow a bracket and a comma."""
    return bool(_DATA_FIRST.match(body)) and not _AFTER_LIST.search(body)


def split_json(body: bytes | memoryview, may_be_file: bool = False) -> JsonBody:
    """Split a body that `is_object`. If it `may_be_file`, and looks like one, it is all data."""
    try:
        with json_errors("The body", MalformedRequestError):
            members = _members(_as_utf8(body))
    except MalformedRequestError:
        if not may_be_file:
            raise
        return JsonBody({}, True)  # it may be JSON Lines, and otherwise its reader will object
    if may_be_file and not _is_request(members):
        return JsonBody({}, True)
    data = members.pop("data", None)
    if sum(map(len, members.values())) + sum(map(len, members)) > MAX_OPTION_BYTES:
        raise TooLargeError(
            f"The options take over {MAX_OPTION_BYTES >> 20} MiB. Put the rows under `data`, "
            "with any weights as a column."
        )
    options = {name: bytes(value) for name, value in islice(members.items(), _MAX_MEMBERS)}
    return JsonBody(options, data is not None and data != msgspec.Raw(b"null"))


def split_json_file(path: Path, may_be_file: bool) -> JsonBody:
    with path.open("rb") as file:
        body = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    return split_json(body, may_be_file)


def decode_option(text: bytes) -> Any:
    with json_errors("The body", MalformedRequestError):
        return msgspec.json.decode(text.replace(_NAN_STAND_IN, b"NaN"))


def _as_utf8(body: bytes | memoryview) -> bytes | memoryview:
    if body[:2] == b'{"':  # as nearly every body begins
        return body
    for encoding, pattern in _UTF16_OBJECT.items():
        if start := pattern.match(body[:_MAX_INDENT_BYTES]):
            return str(body[start.end() :], encoding).encode()
    return body[len(BOM_UTF8) :] if bytes(body[: len(BOM_UTF8)]) == BOM_UTF8 else body


def _members(body: bytes | memoryview) -> dict[str, msgspec.Raw]:
    try:
        return _decode_members(body)
    except msgspec.DecodeError as error:
        if "invalid character" not in str(error):
            raise
    # Python writes NaN for a missing value, which is not JSON.
    return _decode_members(bytes(body).replace(b"NaN", _NAN_STAND_IN))


def _is_request(members: dict[str, msgspec.Raw]) -> bool:
    """Tell a request from a table that is stored as an object: of columns, or as pandas does it."""
    if "data" not in members:
        return "dataset" in members and bool(_TEXT.match(members["dataset"]))
    if not members.keys() <= _PANDAS_MEMBERS:
        return True
    if members.keys() != {"data", "columns"}:
        return False
    return not (_TEXTS.match(members["columns"]) and _ROWS.match(members["data"]))  # their names
