"""A task run by the library, with the same record and downloads as a server's job."""

import os
import secrets
import signal
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import orjson

from kentron.api.arrays import as_csv, as_json
from kentron.errors import DataError, OptionError
from kentron.jobs.engines.messages import decode_arrays
from kentron.jobs.storage.blobs import Blobs, inline
from kentron.library.limits import settings
from kentron.library.running import run_task
from kentron.schemas.jobs import Progress
from kentron.schemas.registry import TASKS
from kentron.schemas.results import Result
from kentron.tables.readers.formats import detect_format, read_table
from kentron.tables.table import ReaderOptions
from kentron.worker.context import CallContext
from kentron.worker.execution import run_call
from kentron.worker.files import CallFiles


class LocalJob:
    def __init__(self, task: str, data: bytes, options: dict[str, Any], folder: Path) -> None:
        """The result's arrays go to `folder`, so that a large matrix is never held in memory."""
        parsed = TASKS[task].options.parse(options)
        if (
            parsed.dataset
            or parsed.source_job()
            or parsed.second_dataset()
            or parsed.earlier_jobs()
        ):
            raise OptionError("Only a server knows an id. Give --url or --data-dir.")
        self._task, self._data, self._options, self._blobs = task, data, options, Blobs(folder)
        self._parts = {"input": inline(data), "options": inline(orjson.dumps(options))}
        self.record: dict[str, Any] = {"id": secrets.token_hex(16), "task": task}
        self.record["options"] = parsed.model_dump(exclude={"webhook"})

    def wait(self, on_progress: Callable[[Progress], object] | None = None) -> None:
        """Run the task."""
        _refuse_if_reader_crashes(self._data)
        started, store = _now(), CallFiles({}, self._blobs).finish
        report = partial(_report, on_progress) if on_progress else None
        self._done = done = run_task(self._task, self._data, self._options, store, report)
        self._parts |= done.parts
        self.record |= {
            "status": "succeeded",
            "progress": {"stage": "succeeded", "fraction": 1.0},
            **dict.fromkeys(("created_at", "started_at"), started),
            "finished_at": _now(),
            "options": self.record["options"] | orjson.loads(done.options),
            "result": orjson.loads(done.result),
            "error": None,
            "webhook": None,
            "links": {},
        }

    def result(self) -> Result:
        files, fields = CallFiles(self._parts, self._blobs), dict(self.record["result"])
        for name, info in decode_arrays(self._done.arrays).items():
            read = files.read_json if info.dtype == "json" else files.read_array
            fields[name] = read(f"arrays/{name}")
        return TASKS[self._task].result.model_validate(fields)

    def save(self, name: str, path: Path) -> None:
        """`name` is "report", "table.FORMAT" or "arrays/NAME.FORMAT", as in a job's links."""
        stem, _, format = name.partition(".")
        entry, _, array = stem.partition("/")
        if array and format != "parquet":
            chunks: Any = [self._blobs.read(self._parts[stem])]
            if convert := {"json": as_json, "csv": as_csv}.get(format):
                chunks = convert(chunks, decode_arrays(self._done.arrays)[array])
        else:
            request = {"name": array, "format": format, "task": self._task}
            request |= {"result": self._done.result, "arrays": self._done.arrays}
            request["options"] = orjson.dumps(self.record["options"]).decode()
            files = CallFiles(self._parts | {"request": inline(orjson.dumps(request))}, self._blobs)
            context = CallContext(files, settings().max_unpacked_bytes)
            made = run_call("array" if array else entry, context)
            chunks = [self._blobs.read(made.parts["file"])]
        with path.open("wb") as file:
            file.writelines(chunks)


def _refuse_if_reader_crashes(data: bytes) -> None:
    """polars aborts its process on some damaged Parquet and Arrow files, so a child reads first."""
    if detect_format(content := memoryview(data)) in ("text", "npy", "zip"):
        return
    if not (child := os.fork()):
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            read_table(content, ReaderOptions(), settings().max_unpacked_bytes)
        finally:
            os._exit(0)
    if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGABRT:
        raise DataError("The file is damaged: its reader crashed on it.")


def _report(on_progress: Callable[[Progress], object], stage: str, fraction: float) -> None:
    on_progress(Progress(stage=stage, fraction=fraction))


def _now() -> str:
    return datetime.now(UTC).isoformat().replace("+00:00", "Z")
