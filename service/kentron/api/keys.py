"""Reads the API keys from the settings. Only their hashes are kept, and no message quotes one."""

import fcntl
import hashlib
import logging
import os
import re
import secrets
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from pydantic import SecretStr

from kentron.errors import SetupError
from kentron.settings import Settings

# A name is shorter than a key's hash, which is the owner of an unnamed key, so they never clash.
_TENANT = re.compile(r"[a-z0-9][a-z0-9_.-]{0,62}")

log = logging.getLogger(__name__)


class Role(StrEnum):
    ASSIGN = "assign"
    READ = "read"
    WRITE = "write"


class Grant(NamedTuple):
    tenant: str | None  # None for an unnamed key, which is a tenant of its own
    role: Role


def hash_key(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def read_grants(settings: Settings) -> dict[str, Grant]:
    """Returns what each configured key may do, by its hash."""
    grants = {hash_key(key): Grant(None, Role.WRITE) for key in _entries(settings.api_keys)}
    for number, entry in enumerate(_entries(settings.tenant_keys), 1):
        try:
            digest, grant = _parse(entry)
            if digest in grants:
                raise ValueError("repeats a key. List each once, and not also in KENTRON_API_KEYS")
        except ValueError as error:
            raise SetupError(f"KENTRON_TENANT_KEYS: entry {number} {error}.") from None
        grants[digest] = grant
    return grants


def load_or_create_key(data_dir: Path) -> str:
    path = data_dir / "api-key"
    with open(path, "a+", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # replicas may share the folder
        if not path.read_text().strip():
            file.write(secrets.token_urlsafe(32) + "\n")
            file.flush()
            os.fsync(file)
    log.warning("Listening beyond loopback, so requests need the API key in %s", path.resolve())
    return path.read_text().strip()


def _entries(setting: SecretStr) -> list[str]:
    return [entry.strip() for entry in setting.get_secret_value().split(",") if entry.strip()]


def _parse(entry: str) -> tuple[str, Grant]:
    """The key comes last, so that it may hold colons, as an unnamed key may."""
    match [field.strip() for field in entry.split(":", 2)]:
        case [tenant, role, key] if key and role in Role:
            if "\n" in key:
                raise ValueError("runs over two lines. Separate entries with commas")
            if not _TENANT.fullmatch(tenant):
                raise ValueError(
                    "needs a tenant's name of up to 63 lower-case letters, digits, dots, hyphens "
                    "and underscores, starting with a letter or a digit"
                )
            return hash_key(key), Grant(tenant, Role(role))
    raise ValueError(f"should be {' or '.join(f'TENANT:{role}:KEY' for role in Role)}")
