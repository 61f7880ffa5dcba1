"""The parts of the OpenAPI contract that FastAPI cannot see, because uploads bypass its parser."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from kentron.schemas.jobs import DatasetOptions, Problem
from kentron.schemas.models import AssignOptions
from kentron.schemas.registry import TASKS, Task

_REFERENCE = "#/components/schemas/{model}"
_BINARY = {"type": "string", "format": "binary"}
_CELL = {"type": ["number", "string", "boolean", "null"]}
_DATA = {
    "description": "Rows, a flat list for one column, or records. null is missing.",
    "type": "array",
    "items": {"anyOf": [{"type": "array", "items": _CELL}, _CELL, {"type": "object"}]},
}
_TASK_PARAMETERS = [
    {
        "name": "Prefer",
        "in": "header",
        "description": "`wait` or `wait=N`: answer when the job ends, or after N seconds (at most "
        "60).",
        "schema": {"type": "string"},
        "example": "wait",
    },
    {
        "name": "Idempotency-Key",
        "in": "header",
        "description": "A repeated key returns the first job.",
        "schema": {"type": "string", "minLength": 1, "maxLength": 255},
    },
    {
        "name": "inline",
        "in": "query",
        "description": "Whether per-row arrays stand in the result",
        "schema": {"type": "boolean", "default": True},
    },
]


def task_operation(task: Task) -> dict[str, Any]:
    json_body = {"schema": _schema_with(task.options, data=_DATA), "example": task.example}
    content = {"application/json": json_body} | _file_bodies(task.options, task.example)
    parameters = _TASK_PARAMETERS + _query_options(task.options)
    return {"parameters": parameters, "requestBody": {"required": True, "content": content}}


def upload_operation() -> dict[str, Any]:
    table = {"text/csv": {"schema": {"type": "string"}, "example": "x,y\n1,1\n1,2\n8,8\n9,8\n"}}
    key = _TASK_PARAMETERS[1] | {"description": "A repeated key returns the first dataset."}
    content = table | _file_bodies(DatasetOptions, {})
    parameters = [key, *_query_options(DatasetOptions)]
    return {"parameters": parameters, "requestBody": {"required": True, "content": content}}


def json_operation(
    options: type[BaseModel], note: str = "", has_key: bool = False
) -> dict[str, Any]:
    key = _TASK_PARAMETERS[1] | {"description": "A repeated key returns the first version."}
    body = {"description": note, "content": {"application/json": {"schema": _schema_with(options)}}}
    return {"parameters": [key] if has_key else [], "requestBody": body}


def assign_operation() -> dict[str, Any]:
    json_body = {"schema": _schema_with(AssignOptions, data=_DATA), "example": {"data": [[2, 2]]}}
    content = {"application/json": json_body, "application/octet-stream": {"schema": _BINARY}}
    parameters = _query_options(AssignOptions)
    return {"parameters": parameters, "requestBody": {"required": True, "content": content}}


def build_contract(app: FastAPI) -> dict[str, Any]:
    contract = get_openapi(
        title=app.title,
        version=app.version,
        summary=app.summary,
        routes=app.routes,
        servers=[{"url": "/"}],
        license_info={"name": "Apache 2.0", "identifier": "Apache-2.0"},
    )
    models: list[type[BaseModel]] = [Problem, *(task.options for task in TASKS.values())]
    _, found = models_json_schema(
        [(model, "validation") for model in models], ref_template=_REFERENCE
    )
    schemas = found["$defs"]
    shared = {name: schema for name, schema in schemas.items() if not name.endswith("Options")}
    contract["components"]["schemas"] |= shared
    contract["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    contract["security"] = [{}, {"key": []}]
    return contract


def _file_bodies(options: type[BaseModel], example: dict[str, Any]) -> dict[str, Any]:
    schema = _schema_with(options)
    fields = {
        name: _form_field(field, example[name] if name in schema.get("required", ()) else "")
        for name, field in schema["properties"].items()
    }
    title = options.__name__.removesuffix("Options") + "Form"
    form = {"schema": schema | {"title": title, "properties": {"file": _BINARY} | fields}}
    raw = {"schema": _BINARY | {"description": "The file; options go in the query."}}
    return {"multipart/form-data": form, "application/octet-stream": raw}


def _query_options(options: type[BaseModel]) -> list[dict[str, Any]]:
    """Any option can go in the query, which is the only place for it beside a raw file."""
    return [
        {"name": name, "in": "query", "schema": _in_query(field)}
        for name, field in _schema_with(options)["properties"].items()
    ]


def _in_query(schema: dict[str, Any]) -> dict[str, Any]:
    """A query has no null, and holds an object or a nested list as JSON text.

    It has no default either, since Swagger UI would send that beside the body's value.
    """
    if "anyOf" in schema:
        forms = [_in_query(form) for form in schema["anyOf"] if form != {"type": "null"}]
        return forms[0] if len(forms) == 1 else {"anyOf": forms}
    if schema.get("type") == "object" or schema.get("items", {}).get("type") == "array":
        return {"type": "string", "format": "json"}
    return {
        key: part for key, part in schema.items() if key not in ("default", "title", "description")
    }


def _form_field(schema: dict[str, Any], example: str) -> dict[str, Any]:
    """An empty field leaves its option out. Without that example, Swagger UI invents a value."""
    notes = {key: schema[key] for key in ("title", "description") if key in schema}
    value = {key: part for key, part in schema.items() if key not in notes}
    return notes | {"anyOf": [{"const": ""}, value], "examples": [example]}


def _schema_with(options: type[BaseModel], **properties: Any) -> dict[str, Any]:
    schema = options.model_json_schema(ref_template=_REFERENCE)
    schema.pop("$defs", None)
    return schema | {"properties": properties | schema["properties"]}
