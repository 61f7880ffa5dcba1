"""Logs are JSON lines on standard error. They hold ids and timings, never keys or data."""

import logging
from datetime import UTC, datetime
from traceback import format_tb

import orjson

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **{name: value for name, value in vars(record).items() if name not in _STANDARD},
        }
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's message may quote a cell, unless it comes from the system.
            line["error"] = repr(error) if isinstance(error, OSError) else type(error).__name__
            line["traceback"] = "".join(format_tb(error.__traceback__))
        return orjson.dumps(line, default=str).decode()


def configure_logging(level: str) -> None:
    # As "Optimization" in the logging HOWTO advises, nothing is gathered that no line shows.
    logging._srcfile = None
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for name in ("kentron", "uvicorn.error"):
        logging.getLogger(name).setLevel(level.upper())
