"""Drops work whose caller has gone."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from fastapi import Request
from starlette.requests import ClientDisconnect


async def while_connected[Value](request: Request, work: Coroutine[Any, Any, Value]) -> Value:
    """Await the work, but cancel it if the caller hangs up."""

    async def hang_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    working, listening = asyncio.create_task(work), asyncio.create_task(hang_up())
    try:
        await asyncio.wait([working, listening], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            working.cancel()
            await asyncio.wait([working])  # so that it is done with its files before they go
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        listening.cancel()
