"""Typed access to the state that the server attaches to a request, and to its headers."""

from fastapi import Request

from kentron.errors import OptionError, listed, quoted
from kentron.jobs.service import Service

_MAX_KEY_CHARS = 255  # the width of the database's columns


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def owner_of(request: Request) -> str:
    """Returns the owner whose jobs and datasets the request may see."""
    owner: str = request.scope["owner"]
    return owner


def idempotency_key_of(request: Request) -> str | None:
    key = request.headers.get("idempotency-key")
    if key is not None and not 0 < len(key) <= _MAX_KEY_CHARS:
        raise OptionError(f"An Idempotency-Key must have 1 to {_MAX_KEY_CHARS} characters.")
    return key


def check_query(request: Request, *known: str, repeatable: str = "") -> None:
    """Refuse what FastAPI would ignore, since a misspelt filter would list everything."""
    for name in request.query_params:
        if name == repeatable:
            continue
        if name not in known:
            advice = f"Use {listed(known)}." if known else "This route takes none."
            raise OptionError(f"There is no parameter {quoted(name)}. {advice}")
        if len(request.query_params.getlist(name)) > 1:
            raise OptionError(f"`{name}` is given twice.")
