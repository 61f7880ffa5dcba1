"""`kentron run`: one task on one file."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from kentron.cli.summary import print_summary
from kentron.client import Client
from kentron.client.jobs import Job
from kentron.errors import OptionError, RelayedError, nearest_hint, quoted
from kentron.schemas.fields import options_from_text
from kentron.schemas.registry import TASKS

_TABLES, _ARRAYS = (".csv", ".parquet"), (".csv", ".parquet", ".npy", ".json")
_MAIN_ARRAYS = ("data", "matrix", "neighbors")


def parse_options(task: str, words: list[str]) -> dict[str, Any]:
    """`--max-iter 50` or `--max-iter=50`, for any field of the task's schema."""
    if task not in TASKS:
        raise OptionError(f"There is no task {quoted(task)}. {nearest_hint(task, TASKS)}")
    fields, remaining = [], iter(words)
    for word in remaining:
        name, equals, value = word.partition("=")
        if not name.startswith("-") or not (value := value if equals else next(remaining, "")):
            raise OptionError(f"{quoted(word)} is not an option with a value, such as --k 3.")
        fields.append((name.lstrip("-").replace("-", "_"), value))
    return TASKS[task].options.parse(options_from_text(fields)).model_dump(exclude_unset=True)


def check_output(task: str, output: Path | None) -> None:
    formats = _TABLES if "labels" in TASKS[task].result.model_fields else _ARRAYS
    if output and output.suffix.lower() not in formats:
        raise OptionError(f"--output must end in {' or '.join(formats)}.")


def run_task(
    client: Client,
    task: str,
    file: Path,
    options: dict[str, Any],
    output: Path | None,
    report: Path | None,
    as_json: bool,
) -> None:
    data = sys.stdin.buffer.read() if str(file) == "-" else file
    job: Job[Any] = getattr(client, task).submit(data, **options)
    try:
        _watch(job)
    except KeyboardInterrupt:
        with suppress(RelayedError):  # it may have just ended
            job.cancel()
        raise
    if output:
        arrays = [f"arrays/{name}" for name in _MAIN_ARRAYS if name in job.record["links"]]
        job.save((arrays[0] if arrays else "table") + output.suffix.lower(), output)
    if report:
        job.save("report", report)
    if as_json:
        record = job.record | {"result": job.result().model_dump(exclude_none=True)}
        layout = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
        sys.stdout.buffer.write(orjson.dumps(record, option=layout))
    else:
        print_summary(job.record)


def _watch(job: Job[Any]) -> None:
    """Wait for the job, with a progress bar on a terminal."""
    errors = Console(stderr=True)
    if not errors.is_terminal:
        job.wait()
        return
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()
    with Progress(*columns, console=errors, transient=True) as bar:
        line = bar.add_task("starting", total=1)
        job.wait(lambda now: bar.update(line, description=now.stage, completed=now.fraction))
