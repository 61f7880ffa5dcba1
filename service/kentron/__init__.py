"""Kentron: clustering, as a library (`kentron.kmeans(rows, k=3)`) and as a service (`Client`)."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kentron.errors import KentronError as KentronError

if TYPE_CHECKING:
    from kentron.client import Client as Client
    from kentron.library import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        """Import on first use, so that a client does not load numba, nor a worker httpx."""
        if name == "estimators":
            return import_module("kentron.estimators")
        if name == "__all__":
            tasks = import_module("kentron.schemas.registry").TASKS
            return ["Client", "KentronError", "load_model", "save_model", *tasks]
        if name.startswith("_") or name not in __getattr__("__all__"):
            raise AttributeError(f"module 'kentron' has no attribute {name!r}")
        return getattr(
            import_module(f"kentron.{'client' if name == 'Client' else 'library'}"), name
        )

    def __dir__() -> list[str]:
        return [*globals(), *__getattr__("__all__")]
