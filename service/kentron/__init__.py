"""Kentron: clustering, as a library (`kentron.kmeans(rows, k=3)`) and as a service (`Client`)."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kentron.errors import KentronError

if TYPE_CHECKING:
    from kentron.client import Client
    from kentron.library import (
        bhc,
        elbow,
        hierarchical,
        kmeans,
        kmedoids,
        mixture,
        predict,
        preprocess,
        proximity,
        spectral,
    )

__all__ = [
    "Client",
    "KentronError",
    "bhc",
    "elbow",
    "hierarchical",
    "kmeans",
    "kmedoids",
    "mixture",
    "predict",
    "preprocess",
    "proximity",
    "spectral",
]


if not TYPE_CHECKING:  # otherwise a type checker would accept any name

    def __getattr__(name: str) -> Any:
        """Import on first use, so that a client does not load numba, nor a worker httpx."""
        if name == "estimators":
            return import_module("kentron.estimators")
        if name not in __all__:
            raise AttributeError(f"module 'kentron' has no attribute {name!r}")
        return getattr(
            import_module("kentron.client" if name == "Client" else "kentron.library"), name
        )


def __dir__() -> list[str]:
    return [*globals(), *__all__]
