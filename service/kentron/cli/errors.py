"""What the commands that use a server or the library do with an error."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

from kentron.errors import KentronError, SetupError, printable

_SERVER_UNUSABLE = ("unreachable", "unauthorized", "forbidden", "foreign-request", "queue-full")
_EXIT_STATUS = {"invalid-option": 2} | dict.fromkeys(_SERVER_UNUSABLE, 3)  # by error code


@contextmanager
def exiting_on_error() -> Iterator[None]:
    try:
        yield
    except (KentronError, SetupError, OSError) as error:
        typer.echo(f"kentron: {printable(str(error))}", err=True)
        raise typer.Exit(_EXIT_STATUS.get(getattr(error, "code", ""), 1)) from None
