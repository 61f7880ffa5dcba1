"""What an operator can set. Each field is also the variable KENTRON_<NAME>."""

import math
import os
from pathlib import Path
from typing import Annotated, Literal

import platformdirs
import psutil
from pydantic import Field, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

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


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="KENTRON_", env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    data_dir: Path = Path("kentron-data")
    cache_dir: Path = Field(default_factory=lambda: platformdirs.user_cache_path("kentron"))
    api_keys: SecretStr = SecretStr("")
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    threads: PositiveInt = Field(default_factory=usable_cores)
    workers: PositiveInt = Field(default_factory=lambda: min(usable_cores(), 4))
    memory_bytes: PositiveInt = Field(default_factory=usable_memory)
    drain_seconds: Annotated[float, Field(ge=0)] = 5

    max_upload_bytes: PositiveInt = 4 << 30
    max_unpacked_bytes: PositiveInt = 4 << 30
    max_queued_jobs: PositiveInt = 10_000
    max_job_seconds: PositiveFloat = 3600
