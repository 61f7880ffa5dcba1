"""POST /v1/models/{name}/assign, the one route that is called thousands of times a second."""

import re
from functools import lru_cache

import orjson
from fastapi import APIRouter, FastAPI, Request, Response
from pydantic import TypeAdapter, ValidationError
from starlette.types import Receive, Scope, Send

from kentron.api.context import owner_of, service_of
from kentron.api.contract import assign_operation
from kentron.api.options import RawOptions
from kentron.api.problems import respond_to_error
from kentron.api.uploads import query_fields, read_body, split_in_memory
from kentron.errors import OptionError, TooLargeError
from kentron.schemas.fields import explain
from kentron.schemas.models import (
    MAX_ASSIGN_BYTES,
    USE_PREDICT,
    Assignment,
    AssignOptions,
    ModelName,
    ModelReference,
)

ASSIGN_PATH = re.compile("/v1/models/([^/]+)/assign")

_MAX_OPTION_BYTES = 128 << 10  # these are validated on the event loop, in up to 50 ms
_NAME = TypeAdapter[str](ModelName)

router = APIRouter(tags=["Models"])


@router.post(
    "/v1/models/{name}/assign", response_model=Assignment, openapi_extra=assign_operation()
)
async def assign(request: Request, name: str) -> Response:
    """Label rows at once, as `predict` would. Nothing is stored."""
    reference, reading = _reference(name), b""
    try:
        body = await read_body(request, MAX_ASSIGN_BYTES)
    except TooLargeError:
        limit = f"`assign` takes at most {MAX_ASSIGN_BYTES >> 20} MiB."
        raise TooLargeError(f"{limit} {USE_PREDICT}") from None
    members, has_data = await split_in_memory(body)
    if not has_data:
        raise OptionError('There is no data. Send {"data": [rows or records]}, or a .npy file.')
    if members or request.scope["query_string"]:
        raw = RawOptions(members, query_fields(request))
        if sum(map(len, raw.texts())) > _MAX_OPTION_BYTES:
            raise TooLargeError("The options are too long. Put the rows under `data`.")
        options = AssignOptions.parse(raw.decode())
        reference = ModelReference(name, options.version)
        if given := options.model_dump(exclude_unset=True, exclude={"version"}):
            reading = orjson.dumps(given)
    answer = await service_of(request).serving.assign(owner_of(request), reference, body, reading)
    return Response(answer, media_type="application/json")


class WithDirectAssign:
    """Calls `assign` without FastAPI's router and layers, which would double a call's time."""

    def __init__(self, app: FastAPI) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_post = scope.get("method") == "POST"
        if not (match := is_post and ASSIGN_PATH.fullmatch(scope["path"], len(scope["root_path"]))):
            return await self._app(scope, receive, send)
        scope["app"], scope["route"] = self._app, router.routes[0]
        request = Request(scope, receive)
        try:
            response = await assign(request, match[1])
        except Exception as error:  # noqa: BLE001 (it is answered, and logged if unexpected)
            response = await respond_to_error(request, error)
        return await response(scope, receive, send)


@lru_cache(1024)
def _reference(name: str) -> ModelReference:
    try:
        return ModelReference(_NAME.validate_python(name))
    except ValidationError as error:
        raise OptionError(explain(error.errors())) from None
