"""Validates a request's options, away from the event loop if they are long."""

import asyncio
from typing import Any, NamedTuple

import orjson

from kentron.api.child_process import ChildProcesses
from kentron.api.json_body import decode_option
from kentron.schemas.fields import options_from_text
from kentron.schemas.options import JobOptions

_MAX_SHOWN_BYTES = 16 << 10  # keeps long options, such as weights, out of every job response
_LOOP_BYTES = 4 << 10  # validated in about a millisecond at worst
# Within both of these, no step of validation holds the interpreter's lock for 100 ms.
_THREAD_BYTES, _THREAD_WORK = 8 << 20, 300_000
# Each value follows one of these signs. A member can become a model, which costs far more.
_WORK_BY_SIGN = {b",": 1, b"[": 2, b":": 32}
_children = ChildProcesses(at_a_time=1)  # the longest options take over a gigabyte once parsed


class RawOptions(NamedTuple):
    """Options as they were sent."""

    members: dict[str, bytes]  # of a JSON body
    fields: list[tuple[str, bytes | bytearray]]  # of the query and the form

    def texts(self) -> list[bytes | bytearray]:
        return [*self.members.values(), *(value for _, value in self.fields)]

    def decode(self) -> dict[str, Any]:
        members = {name: decode_option(text) for name, text in self.members.items()}
        return options_from_text(self.fields, members)


class CheckedOptions(NamedTuple):
    """What the server needs of a job's options. Long lists appear only as text, in `given`."""

    given: bytes  # as JSON, for the worker
    shown: dict[str, Any]  # with the defaults, for responses
    webhook: str | None  # in neither of those, since a URL may hold a secret
    dataset: str | None
    second_dataset: str | None
    source_job: str | None
    earlier_jobs: dict[str, str]


async def check_options(schema: type[JobOptions], raw: RawOptions) -> CheckedOptions:
    texts = raw.texts()
    size = sum(map(len, texts))
    if size <= _LOOP_BYTES:
        return _check(schema, raw)
    if size <= _THREAD_BYTES and sum(map(_work, texts)) <= _THREAD_WORK:
        return await asyncio.to_thread(_check, schema, raw)
    return await _children.run(_check, schema, raw)


def _work(text: bytes | bytearray) -> int:
    return sum(text.count(sign) * work for sign, work in _WORK_BY_SIGN.items())


def _check(schema: type[JobOptions], raw: RawOptions) -> CheckedOptions:
    options = schema.parse(raw.decode())
    given = options.model_dump_json(exclude_unset=True, exclude={"webhook"}).encode()
    shown = options.model_dump(exclude={"webhook"})
    if len(given) > _MAX_SHOWN_BYTES:
        shown = {name: _abridged(value) for name, value in shown.items()}
    inputs = options.dataset, options.second_dataset(), options.source_job()
    return CheckedOptions(given, shown, options.webhook, *inputs, options.earlier_jobs())


def _abridged(value: Any) -> Any:
    size = len(orjson.dumps(value))
    return f"({size:,} bytes, not shown)" if size > _MAX_SHOWN_BYTES else value
