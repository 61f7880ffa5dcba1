"""Typed access to the state that the server attaches to a request."""

from fastapi import Request

from kentron.jobs.service import Service


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def owner_of(request: Request) -> str:
    """Returns the owner whose jobs and datasets the request may see."""
    owner: str = request.scope["owner"]
    return owner
