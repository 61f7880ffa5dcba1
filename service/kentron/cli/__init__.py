"""The `kentron` command."""

import atexit
import gc
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from kentron.cli import models
from kentron.cli.errors import exiting_on_error
from kentron.errors import OptionError, SetupError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.add_typer(models.app, name="models")


@app.callback()
def _main() -> None:
    """Clustering over HTTP."""


@app.command()
def serve(
    host: Annotated[str | None, typer.Option(show_default="127.0.0.1")] = None,
    port: Annotated[int | None, typer.Option(show_default="8000")] = None,
    data_dir: Annotated[Path | None, typer.Option(show_default="kentron-data")] = None,
) -> None:
    """Run the service. Every setting is also a KENTRON_* variable."""
    from kentron.jobs.engines.launch import launch
    from kentron.logs import configure_logging
    from kentron.settings import Settings, explain_settings

    given = {"host": host, "port": port, "data_dir": data_dir}
    try:
        settings = Settings(**{name: value for name, value in given.items() if value is not None})  # type: ignore[arg-type]
        configure_logging(settings.log_level)
        early = None if settings.dask_scheduler else launch(settings)
        from kentron.api.server import serve

        serve(settings, early)
    except ValidationError as error:
        raise SystemExit(explain_settings(error)) from None
    except (SetupError, OSError) as error:
        raise SystemExit(str(error)) from None
    except ModuleNotFoundError as error:
        raise SystemExit(
            f"{error}. PostgreSQL, S3 and Dask need the `cluster` extra: pip install '.[cluster]'"
        ) from None


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(
    context: typer.Context,
    task: Annotated[str, typer.Argument(help="kmeans, elbow, hierarchical, ...")],
    file: Annotated[
        str | None,
        typer.Argument(help="The table, or - for standard input. explain and compare need none"),
    ] = None,
    url: Annotated[
        str | None, typer.Option(envvar="KENTRON_URL", help="Without it, no server is needed")
    ] = None,
    api_key: Annotated[str | None, typer.Option(envvar="KENTRON_API_KEY")] = None,
    data_dir: Annotated[
        Path | None, typer.Option(help="Without --url: keep the job here, for predict")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(help="Save the labelled table, or the matrix")
    ] = None,
    report: Annotated[Path | None, typer.Option(help="Save the HTML report")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole job as JSON")] = False,
) -> None:
    """Run TASK on FILE. The task's own options follow, such as --k 3 --scale zscore.

    Exit status: 1 if the data or the job fails, 2 for a wrong option, 3 if the server cannot be
    used, 130 after Ctrl-C.
    """
    # Imports make many objects and little garbage, so collecting it, also at exit, wastes time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    words = context.args
    if file and file.startswith("--"):  # the task's first option stands where FILE was left out
        words, file = [file, *words], None
    if str(output) in ("similarity", "dissimilarity"):
        words, output = [*words, "--output", str(output)], None  # proximity's own option
    with exiting_on_error(), ExitStack() as stack:
        private = None
        if data_dir and not url:
            from kentron.cli.private_server import PrivateServer

            private = stack.enter_context(PrivateServer(data_dir))
        from kentron.cli import running  # after the server's worker has begun to load

        options = running.parse_options(task, words)
        if "webhook" in options and not url:
            raise OptionError("--webhook needs a server that keeps running. Give --url.")
        running.check_output(task, output)
        table = running.check_file(task, file, options)
        server = private.start() if private else (url, api_key) if url else None
        job = running.start_job(stack, task, table, options, server)
        running.finish_job(job, output, report, as_json)


@app.command()
def openapi() -> None:
    """Print the API's contract."""
    import json

    from kentron.api.app import create_app

    typer.echo(json.dumps(create_app().openapi(), indent=1, ensure_ascii=False))
