"""The server that `kentron run` starts for itself, to keep a job in a data folder."""

import secrets
from contextlib import ExitStack
from pathlib import Path

from kentron.jobs.engines.launch import launch
from kentron.settings import Settings


class PrivateServer(ExitStack):
    def __init__(self, data_dir: Path) -> None:
        """Start the worker at once, since it takes longer to load than the server."""
        super().__init__()
        self._settings = Settings(
            data_dir=data_dir,
            root_path="",
            database_url=None,
            storage_url=None,
            dask_scheduler=None,
            webhook_hosts=frozenset(),
            workers=1,
            drain_seconds=0,
            log_level="error",
        )
        self._worker = launch(self._settings)
        self.callback(self._worker.process.wait)
        self.callback(self._worker.process.kill)
        self.enter_context(self._worker.calls)
        self.enter_context(self._worker.control)

    def start(self) -> tuple[str, str]:
        """Returns its URL and its only key."""
        from kentron.api.server import private_server

        key = secrets.token_hex()
        return self.enter_context(private_server(self._settings, self._worker, key)), key
