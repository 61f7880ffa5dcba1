"""The server that `kentron run` starts for itself when it is given no URL."""

import gc
import secrets
import tempfile
from contextlib import ExitStack
from pathlib import Path

from kentron.jobs.engines.launch import launch
from kentron.settings import Settings


class PrivateServer(ExitStack):
    def __init__(self, data_dir: Path | None) -> None:
        """Its worker starts at once, since that takes longest."""
        super().__init__()
        self._settings = Settings(
            data_dir=data_dir
            or Path(self.enter_context(tempfile.TemporaryDirectory(prefix="kentron-"))),
            database_url=None,
            storage_url=None,
            dask_scheduler=None,
            workers=1,
            drain_seconds=0,
            log_level="error",
        )
        self._worker = launch(self._settings)
        self.callback(self._worker.process.wait)
        self.callback(self._worker.process.kill)
        self.enter_context(self._worker.calls)
        self.enter_context(self._worker.steering)

    def start(self) -> tuple[str, str]:
        """Returns its URL and its only key."""
        gc.disable()  # imports leave little garbage, and looking for it is slow, then and at exit
        from kentron.api.server import serving_privately

        gc.freeze()
        gc.enable()
        key = secrets.token_hex()
        return self.enter_context(serving_privately(self._settings, self._worker, key)), key
