"""Kentron: clustering over HTTP."""

from typing import TYPE_CHECKING, Any

from kentron.errors import KentronError

if TYPE_CHECKING:
    from kentron.client import Client

__all__ = ["Client", "KentronError"]


def __getattr__(name: str) -> Any:
    # On demand, so that the server and its workers do not load an HTTP client.
    if name != "Client":
        raise AttributeError(name)
    from kentron.client import Client

    return Client
