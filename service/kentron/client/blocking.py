"""The blocking client runs the same coroutines as the asynchronous one.

On a `BlockingConnection` they never suspend, so they need no event loop, and may be called from any
thread, also from one that runs a loop.
"""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import suppress
from functools import wraps
from typing import Any, Concatenate, cast


class Blocking[Wrapped]:
    """The blocking face of an asynchronous object."""

    def __init__(self, wrapped: Wrapped) -> None:
        self._wrapped = wrapped


def run[Value](coroutine: Coroutine[Any, Any, Value]) -> Value:
    try:
        coroutine.send(None)
    except StopIteration as end:
        return cast(Value, end.value)
    raise RuntimeError("A blocking call waited for an event loop.")


def iterate[Item](items: AsyncIterator[Item]) -> Iterator[Item]:
    async def step() -> Item:
        return await anext(items)

    with suppress(StopAsyncIteration):
        while True:
            yield run(step())


def blocking[Wrapped, **Arguments, Value](
    method: Callable[Concatenate[Wrapped, Arguments], Coroutine[Any, Any, Value]],
) -> Callable[Concatenate[Blocking[Wrapped], Arguments], Value]:
    """A method of the wrapped object as a blocking one, with the same signature."""

    @wraps(method)
    def call(
        self: Blocking[Wrapped], /, *args: Arguments.args, **keywords: Arguments.kwargs
    ) -> Value:
        return run(method(self._wrapped, *args, **keywords))

    return call
