"""What an operator can set. Each field is also the variable KENTRON_<NAME>."""

import base64
import math
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import unquote, urlsplit

import platformdirs
import psutil
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    ValidationInfo,
)
from pydantic_core import PydanticUseDefault
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from kentron import cgroups

JOB_MEMORY_SHARE = 0.8  # of `memory_bytes`; the rest is for libraries, and for errors of estimate
PEAK_MEMORY_SHARE = 1.25  # of `memory_bytes`; the excess is what can grow between two measurements

_MODEL_CACHE_SHARE = 0.1  # of `memory_bytes`: thousands of k-means models, or a few trees
_PROCESS_BYTES = 220_000_000  # what an idle worker holds; it also covers a busy server
_MAX_DEFAULT_WORKERS = 4  # each job can use every core, so more would mostly cost memory


def usable_cores() -> int:
    return math.ceil(min(os.process_cpu_count() or 1, cgroups.core_limit()))


def usable_memory() -> int:
    return int(min(psutil.virtual_memory().total, cgroups.memory_limit()))


def _idle_bytes(workers: int) -> int:
    # The others are the server, the worker for small jobs, and the process that serves models.
    return (workers + 3) * _PROCESS_BYTES


def _default_workers() -> int:
    """One for each core, as long as the idle processes leave half of the memory to jobs."""
    affordable = (usable_memory() // 2 - _idle_bytes(0)) // _PROCESS_BYTES
    return max(1, min(usable_cores(), affordable, _MAX_DEFAULT_WORKERS))


def _default_memory(settings: dict[str, Any]) -> int:
    """The most at which the jobs' peak and the cached models fit beside the idle processes."""
    spare = max(usable_memory() - _idle_bytes(settings["workers"]), _PROCESS_BYTES)
    return int(spare / (PEAK_MEMORY_SHARE + _MODEL_CACHE_SHARE))


def _default_model_cache(settings: dict[str, Any]) -> int:
    return int(settings["memory_bytes"] * _MODEL_CACHE_SHARE)


def cache_dir() -> Path:
    """Read without `Settings`, so that importing a kernel cannot fail on an unrelated variable."""
    return Path(os.environ.get("KENTRON_CACHE_DIR") or platformdirs.user_cache_path("kentron"))


def _unless_service_link(port: object) -> object:
    """Kubernetes sets KENTRON_PORT to the address of any Service that is named kentron."""
    if isinstance(port, str) and re.match("(tcp|udp|sctp)://", port):
        raise PydanticUseDefault
    return port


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


def _hosts(hosts: object) -> object:
    if not isinstance(hosts, str):
        return hosts
    entries = hosts.lower().replace(",", " ").split()
    for entry in entries:
        match = re.fullmatch(r"(?:[\w.-]+|\[[\da-f:.]+\])(?::([1-9]\d*))?", entry, re.ASCII)
        if not match or int(match[1] or 0) > 65535:
            raise ValueError("should list hosts, such as hooks.example.com, 10.0.0.5:8080, [::1]")
    return entries


def signing_keys(secrets: SecretStr) -> list[bytes]:
    """Decode secrets in the format of Standard Webhooks."""
    entries = secrets.get_secret_value().replace(",", " ").split()
    encoded = (entry.removeprefix("whsec_").rstrip("=") for entry in entries)
    return [base64.b64decode(text + "=" * (-len(text) % 4), validate=True) for text in encoded]


def _webhook_secret(secrets: SecretStr, info: ValidationInfo) -> SecretStr:
    advice = 'Make one with: echo "whsec_$(openssl rand -base64 32)"'
    try:
        keys = signing_keys(secrets)
    except ValueError:
        keys = [b""]
    if not all(24 <= len(key) <= 64 for key in keys):
        raise ValueError(f"should be whsec_ and 24 to 64 bytes in base64. {advice}")
    if info.data.get("webhook_hosts") and not keys:
        raise ValueError(f"is needed with KENTRON_WEBHOOK_HOSTS. {advice}")
    return secrets


class _ComputeSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="KENTRON_", env_ignore_empty=True, frozen=True)

    threads: PositiveInt = Field(default_factory=usable_cores)
    max_unpacked_bytes: PositiveInt = 4 << 30


class LibrarySettings(_ComputeSettings):
    memory_bytes: PositiveInt = Field(default_factory=usable_memory)


class Settings(_ComputeSettings):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535), BeforeValidator(_unless_service_link)] = 8000
    root_path: Annotated[str, AfterValidator(_path_prefix)] = ""
    data_dir: Path = Path("kentron-data")
    cache_dir: Path = Field(default_factory=cache_dir)
    api_keys: SecretStr = SecretStr("")
    tenant_keys: SecretStr = SecretStr("")
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    webhook_hosts: Annotated[frozenset[str], NoDecode, BeforeValidator(_hosts)] = frozenset()
    webhook_secret: Annotated[SecretStr, AfterValidator(_webhook_secret)] = SecretStr("")

    database_url: Annotated[SecretStr, AfterValidator(_postgresql)] | None = None
    storage_url: Annotated[str, AfterValidator(_bucket_or_folder)] | None = None
    dask_scheduler: str | None = None
    partition_bytes: Annotated[int, Field(ge=1 << 10)] = 128 << 20
    takeover_seconds: Annotated[float, Field(ge=1)] = 10

    workers: PositiveInt = Field(default_factory=_default_workers)
    memory_bytes: PositiveInt = Field(default_factory=_default_memory)
    model_cache_bytes: PositiveInt = Field(default_factory=_default_model_cache)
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
    causes = (e for e in error.errors() if e["type"] != "default_factory_not_called")
    return "\n".join(f"KENTRON_{str(e['loc'][0]).upper()}: {e['msg']}" for e in causes)
