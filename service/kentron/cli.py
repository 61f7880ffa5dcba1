"""The `kentron` command."""

from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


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
    from kentron.api.app import serve
    from kentron.jobs.service import FolderInUseError
    from kentron.logs import configure_logging
    from kentron.settings import Settings

    given = {"host": host, "port": port, "data_dir": data_dir}
    try:
        settings = Settings(**{name: value for name, value in given.items() if value is not None})  # type: ignore[arg-type]
        configure_logging(settings.log_level)
        serve(settings)
    except ValidationError as error:
        faults = (
            f"KENTRON_{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors()
        )
        raise SystemExit("\n".join(faults)) from None
    except (FolderInUseError, OSError) as error:
        raise SystemExit(str(error)) from None


@app.command()
def openapi() -> None:
    """Print the API's contract."""
    import json

    from kentron.api.app import create_app

    typer.echo(json.dumps(create_app().openapi(), indent=1, ensure_ascii=False))
