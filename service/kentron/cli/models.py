"""`kentron models`: named models on a server. Each command prints JSON, or the file asked for."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import orjson
import typer

from kentron.cli.errors import exiting_on_error
from kentron.errors import OptionError

if TYPE_CHECKING:
    from kentron.client.models import Models

app = typer.Typer(no_args_is_help=True, help="Name, use, export and roll back models.")

_Url = Annotated[str, typer.Option(envvar="KENTRON_URL")]
_Key = Annotated[str | None, typer.Option(envvar="KENTRON_API_KEY")]
_Version = Annotated[int | None, typer.Option(show_default="the current one")]
_LOCAL = "http://127.0.0.1:8000"


@contextmanager
def _models(url: str, api_key: str | None) -> Iterator[Models]:
    from kentron.client import Client

    with exiting_on_error(), Client(url, api_key, patience=5) as client:
        yield client.models


def _print(value: Any) -> None:
    layout = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z
    sys.stdout.buffer.write(orjson.dumps(value, lambda schema: schema.model_dump(), layout))


@app.command("list")
def list_(url: _Url = _LOCAL, api_key: _Key = None) -> None:
    """Print a line for each model."""
    with _models(url, api_key) as models:
        for model in models:
            _print(model)


@app.command()
def show(name: str, url: _Url = _LOCAL, api_key: _Key = None) -> None:
    """Print a model with its versions."""
    with _models(url, api_key) as models:
        _print(models.get(name))


@app.command()
def put(
    name: str,
    job: Annotated[str | None, typer.Option(help="A job's id, or another model")] = None,
    file: Annotated[Path | None, typer.Option(help="An exported model, instead")] = None,
    cluster_name: Annotated[list[str] | None, typer.Option(help="Once for each cluster")] = None,
    url: _Url = _LOCAL,
    api_key: _Key = None,
) -> None:
    """Make a new version, and point the name at it."""
    with _models(url, api_key) as models:
        if job and not file:
            _print(models.put(name, job, cluster_name or None))
        elif file and not (job or cluster_name):
            _print(models.put_file(name, file))
        else:
            raise OptionError("Give either --job, with any --cluster-name, or --file.")


@app.command()
def assign(
    name: Annotated[str, typer.Argument(help="A model's name, or ./FILE for an exported one")],
    file: Annotated[Path, typer.Argument(allow_dash=True, help="JSON, CSV or .npy; - for stdin")],
    version: _Version = None,
    url: _Url = _LOCAL,
    api_key: _Key = None,
) -> None:
    """Label the rows of FILE. An exported model needs no server."""
    data = sys.stdin.buffer.read() if str(file) == "-" else file
    with _models(url, api_key) as models:
        if "/" not in name:
            _print(models.assign(name, data, version))
        elif version:
            raise OptionError("An exported model has no versions: drop --version.")
        else:
            from kentron.library import load_model

            _print(load_model(name).assign(data))


@app.command()
def rollback(
    name: str,
    version: Annotated[int | None, typer.Option(show_default="the one before")] = None,
    url: _Url = _LOCAL,
    api_key: _Key = None,
) -> None:
    """Point the name at another version."""
    with _models(url, api_key) as models:
        _print(models.roll_back(name, version))


@app.command()
def delete(
    name: str,
    version: Annotated[int | None, typer.Option(show_default="the whole model")] = None,
    url: _Url = _LOCAL,
    api_key: _Key = None,
) -> None:
    """Remove a version, or the model."""
    with _models(url, api_key) as models:
        models.delete(name, version)


@app.command()
def export(name: str, version: _Version = None, url: _Url = _LOCAL, api_key: _Key = None) -> None:
    """Print the model's file."""
    with _models(url, api_key) as models:
        sys.stdout.buffer.write(models.export(name, version))


@app.command()
def sql(
    name: str,
    table: str,
    schema: str | None = None,
    column: Annotated[list[str] | None, typer.Option(help="Once for each of the model's")] = None,
    version: _Version = None,
    url: _Url = _LOCAL,
    api_key: _Key = None,
) -> None:
    """Print the SELECT that labels TABLE."""
    with _models(url, api_key) as models:
        sys.stdout.buffer.write(models.sql(name, table, schema, column or None, version).encode())
