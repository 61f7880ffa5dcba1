"""Kentron: clustering, as a library (`kentron.kmeans(rows, k=3)`) and as a service (`Client`)."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from kentron.errors import KentronError as KentronError

if TYPE_CHECKING:
    from kentron.client import AsyncClient as AsyncClient
    from kentron.client import Client as Client
    from kentron.library import *  # noqa: F403
else:
    _CLIENTS = ["AsyncClient", "Client"]

    def _library_names() -> list[str]:
        return ["load_model", "save_model", *import_module("kentron.schemas.registry").TASKS]

    def _has_library() -> bool:
        """The distribution `kentron-client` has this file too, but only the clients."""
        return find_spec("kentron.library") is not None

    def __getattr__(name: str) -> Any:
        """Import on first use, so that a client does not load numba, nor a worker httpx."""
        if name in _CLIENTS:
            return getattr(import_module("kentron.client"), name)
        if name == "__all__":
            return [*_CLIENTS, "KentronError", *(_library_names() if _has_library() else [])]
        if name.startswith("_") or (name != "estimators" and name not in _library_names()):
            raise AttributeError(f"module 'kentron' has no attribute {name!r}")
        if not _has_library():
            raise AttributeError(
                f"kentron.{name} computes in this process, but only `kentron-client` is installed. "
                "Call a server with `Client`, or install Kentron itself instead."
            )
        if name == "estimators":
            return import_module("kentron.estimators")
        return getattr(import_module("kentron.library"), name)

    def __dir__() -> list[str]:
        return [*globals(), *__getattr__("__all__")]
