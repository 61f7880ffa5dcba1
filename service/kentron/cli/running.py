"""`kentron run`: one task on one file."""

import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from kentron.cli.summary import print_summary
from kentron.errors import OptionError, RelayedError, nearest_hint, quoted
from kentron.schemas.fields import options_from_text
from kentron.schemas.registry import TASKS

if TYPE_CHECKING:
    from kentron.cli.local import LocalJob
    from kentron.client.jobs import Job

_TABLES, _ARRAYS = (".csv", ".parquet"), (".csv", ".parquet", ".npy", ".json")
_OUTPUTS = {  # the others' is the table
    "preprocess": "arrays/data",
    "proximity": "arrays/matrix",
    "compare": "arrays/contingency",
}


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


def check_file(task: str, file: str | None, options: dict[str, Any]) -> Path | None:
    if file is None:
        if options.get("dataset") or TASKS[task].options.parse(options).earlier_jobs():
            return None
        raise OptionError("FILE is missing. Name the table, or - for standard input.")
    if file != "-" and (Path(file).is_dir() or not Path(file).exists()):
        raise OptionError(f"There is no file {quoted(file)}.")
    return Path(file)


def check_output(task: str, output: Path | None) -> None:
    if output and task == "explain":
        raise OptionError("`explain` has no table for --output. --json prints its result.")
    formats = _TABLES if "labels" in TASKS[task].result.model_fields else _ARRAYS
    if output and output.suffix.lower() not in formats:
        raise OptionError(f"--output must end in {' or '.join(formats)}.")


def start_job(
    stack: ExitStack,
    task: str,
    file: Path | None,
    options: dict[str, Any],
    server: tuple[str, str | None] | None,
) -> Job[Any] | LocalJob:
    """Submit to the `server`, a URL and a key. Without one, the library will run the task."""
    stdin = sys.stdin.buffer.read() if str(file) == "-" else None
    if server:
        from kentron.client import Client

        client = stack.enter_context(Client(*server, patience=5))
        job: Job[Any] = getattr(client, task).submit(file if stdin is None else stdin, **options)
        return job
    from kentron.cli.local import LocalJob

    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kentron-")))
    return LocalJob(
        task, file.read_bytes() if file and stdin is None else stdin or b"", options, folder
    )


def finish_job(
    job: Job[Any] | LocalJob, output: Path | None, report: Path | None, as_json: bool
) -> None:
    """Wait for the job, save what was asked for, and print the result."""
    try:
        _watch(job)
    except KeyboardInterrupt:
        if hasattr(job, "cancel"):  # a local job has stopped already
            with suppress(RelayedError):  # it may have just ended
                job.cancel()
        raise
    if output:
        name = _OUTPUTS.get(job.record["task"], "table")
        name = "arrays/neighbors" if job.record["options"].get("nearest") else name
        job.save(name + output.suffix.lower(), output)
    if report:
        job.save("report", report)
    if as_json:
        record = job.record | {"result": job.result().model_dump(exclude_none=True)}
        layout = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
        sys.stdout.buffer.write(orjson.dumps(record, option=layout))
    else:
        print_summary(job.record)


def _watch(job: Job[Any] | LocalJob) -> None:
    """Wait for the job, with a progress bar on a terminal."""
    errors = Console(stderr=True)
    if not errors.is_terminal:
        job.wait()
        return
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()
    with Progress(*columns, console=errors, transient=True) as bar:
        line = bar.add_task("starting", total=1)
        job.wait(lambda now: bar.update(line, description=now.stage, completed=now.fraction))
