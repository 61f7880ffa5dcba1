"""Expiry, and deletes that the storage refuses."""

import asyncio
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from kentron.jobs.storage import open_blobs, store, sweeping
from kentron.jobs.storage.blobs import Blobs, Part
from kentron.settings import Settings
from tests.jobs.rows import new_dataset

STUCK, FREE = "f" * 32, "e" * 32


async def until(condition):
    async with asyncio.timeout(10):
        while not condition():  # noqa: ASYNC110 (the conditions have no event to wait on)
            await asyncio.sleep(0.001)


def test_a_refused_delete_is_logged_counted_and_tried_again(
    database, do, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(sweeping, "_INTERVAL_SECONDS", 0.01)
    blobs, stuck, free = Blobs(tmp_path), tmp_path / STUCK, tmp_path / FREE
    stuck.mkdir()  # not even root can unlink a folder
    free.touch()
    parts = {key: Part(1, blob=key) for key in (STUCK, FREE)}
    do(store.insert_dataset, new_dataset(expires_at=1), parts)

    async def main():
        sweep = asyncio.create_task(sweeping.sweep_forever(database, blobs, Settings()))
        await until(lambda: blobs.failed_deletes > 2 and not free.exists())
        (tmp_path / "file").touch()
        stuck.rmdir()
        (tmp_path / "file").rename(stuck)
        await until(lambda: not stuck.exists() and not blobs.undeleted)
        sweep.cancel()
        await database.write(lambda _: None)  # keeps the loop open for the sweep's last write

    asyncio.run(main())
    assert "refused a delete" in caplog.text


@pytest.mark.parametrize("whole_request", [True, False])
def test_a_delete_that_s3_denies_is_tried_again(tmp_path, monkeypatch, whole_request):
    """S3 denies a whole request with 403, or one of its keys inside a 200."""
    denial = f"<Error><Key>{STUCK}</Key><Code>AccessDenied</Code><Message>No</Message></Error>"
    answers = [
        (403, denial) if whole_request else (200, f"<DeleteResult>{denial}</DeleteResult>"),
        (200, f"<DeleteResult><Deleted><Key>{STUCK}</Key></Deleted></DeleteResult>"),
    ]

    class S3(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            status, body = answers.pop(0)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), S3) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        for name in ("AWS_ALLOW_HTTP", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, "true")
        blobs = open_blobs("s3://bucket", tmp_path)
        asyncio.run(blobs.discard([STUCK]))
        assert (blobs.failed_deletes, list(blobs.undeleted)) == (1, [STUCK])
        asyncio.run(blobs.retry_deletes())
        server.shutdown()
    assert (blobs.failed_deletes, list(blobs.undeleted), answers) == (1, [], [])
