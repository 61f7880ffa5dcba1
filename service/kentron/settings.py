"""What an operator can set. Each field is also the variable KENTRON_<NAME>."""

import math
import os
import re
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import unquote, urlsplit

import platformdirs
import psutil
from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

JOB_MEMORY_SHARE = 0.8  # of `memory_bytes`; the rest is for the interpreter and its libraries

_CGROUP = Path("/sys/fs/cgroup")


def _cgroup_numbers(*names: str) -> list[int]:
    """The positive numbers in these files. An absent file, "max" and -1 all mean no limit."""
    texts = [(_CGROUP / name).read_text() for name in names if (_CGROUP / name).exists()]
    return [int(word) for text in texts for word in text.split() if word.isdigit()]


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    match _cgroup_numbers("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"):
        case [quota, period]:
            return min(cores or 1, math.ceil(quota / period))
    return cores or 1


def usable_memory() -> int:
    limits = _cgroup_numbers("memory.max", "memory/memory.limit_in_bytes")
    return min([int(psutil.virtual_memory().total), *limits])


def cache_dir() -> Path:
    """Read without `Settings`, so that importing a kernel cannot fail on an unrelated variable."""
    return Path(os.environ.get("KENTRON_CACHE_DIR") or platformdirs.user_cache_path("kentron"))


def _postgresql(url: SecretStr) -> SecretStr:
    if not re.match(r"postgres(ql)?(\+psycopg)?://", url.get_secret_value()):
        raise ValueError("should be like postgresql://user:password@host/database")
    return url


def _path_prefix(path: str) -> str:
    if not re.fullmatch(r"(/[\w~-][\w.~-]*)*/?", path, re.ASCII):
        raise ValueError("should be a path such as /kentron")
    return path.rstrip("/")


def _bucket_or_folder(url: str) -> str:
    """Gives an S3 URL as it is, and a folder as an absolute path."""
    match urlsplit(url):
        case ("s3", bucket, *_) if bucket:
            return url
        case ("file", "" | "localhost", path, *_):
            return unquote(path)
        case ("", *_):
            return str(Path(url).resolve())
    raise ValueError("should be s3://bucket/prefix, file:///folder or a folder's path")


class ComputeSettings(BaseSettings):
    """The settings that also apply to the library."""

    model_config = SettingsConfigDict(env_prefix="KENTRON_", env_ignore_empty=True, frozen=True)

    threads: PositiveInt = Field(default_factory=usable_cores)
    memory_bytes: PositiveInt = Field(default_factory=usable_memory)
    max_unpacked_bytes: PositiveInt = 4 << 30


class Settings(ComputeSettings):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    root_path: Annotated[str, AfterValidator(_path_prefix)] = ""
    data_dir: Path = Path("kentron-data")
    cache_dir: Path = Field(default_factory=cache_dir)
    api_keys: SecretStr = SecretStr("")
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    database_url: Annotated[SecretStr, AfterValidator(_postgresql)] | None = None
    storage_url: Annotated[str, AfterValidator(_bucket_or_folder)] | None = None
    dask_scheduler: str | None = None
    partition_bytes: Annotated[int, Field(ge=1 << 10)] = 128 << 20
    takeover_seconds: Annotated[float, Field(ge=1)] = 10

    workers: PositiveInt = Field(default_factory=lambda: min(usable_cores(), 4))
    drain_seconds: Annotated[float, Field(ge=0)] = 5

    max_upload_bytes: PositiveInt = 4 << 30
    max_queued_jobs: PositiveInt = 10_000
    max_tenant_bytes: PositiveInt | None = None
    max_job_seconds: PositiveFloat = 3600

    @property
    def storage(self) -> str:
        """Where blobs are kept: an S3 URL, or an absolute path."""
        return self.storage_url or str(self.data_dir.resolve() / "blobs")


def explain_settings(error: ValidationError) -> str:
    return "\n".join(f"KENTRON_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
