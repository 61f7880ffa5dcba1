"""Stores rows in a database, and blobs in a folder or in S3."""

from pathlib import Path

from kentron.jobs.storage.blobs import Blobs


def open_blobs(storage: str, scratch: Path) -> Blobs:
    if not storage.startswith("s3://"):
        return Blobs(Path(storage))
    from kentron.jobs.storage.bucket import Bucket  # obstore is an optional dependency

    (staging := scratch / "staging").mkdir(parents=True, exist_ok=True)
    return Bucket(storage, staging)
