"""Access control: callers need a bearer key or, if there are no keys, must be on this machine."""

import fcntl
import hashlib
import ipaddress
import logging
import os
import secrets
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from kentron.errors import ForeignRequestError, UnauthorizedError
from kentron.settings import Settings

_PROTECTED_PATHS = ("/v1/", "/metrics")

log = logging.getLogger(__name__)


class Access:
    def __init__(self, settings: Settings, private_key: str | None = None) -> None:
        """A `private_key` replaces all other keys, and sees the jobs of a server without keys."""
        listed = settings.api_keys.get_secret_value().split(",")
        keys = [key.strip() for key in listed if key.strip()]
        if not keys and not private_key and not is_loopback(settings.host):
            keys = [_load_or_create_key(settings)]
        owners = {_hash(key): _hash(key) for key in keys}
        self._owners = {_hash(private_key): ""} if private_key else owners  # by the key's hash

    def owner(self, path: str, headers: Headers) -> str:
        """Returns the request's owner: its key's hash, or "" where no key is needed."""
        if not self._owners:
            _check_local(headers.get("host", "localhost"), headers.get("origin"))
        elif path.startswith(_PROTECTED_PATHS):
            scheme, _, key = headers.get("authorization", "").partition(" ")
            # Comparing hashes rather than keys prevents timing attacks.
            if scheme.lower() == "bearer" and (digest := _hash(key.strip())) in self._owners:
                return self._owners[digest]
            raise UnauthorizedError("Send a valid key as `Authorization: Bearer KEY`.")
        return ""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@lru_cache(16)
def _check_local(host: str, origin: str | None) -> None:
    """Reject web pages that reach loopback through a cross-origin request or DNS rebinding."""
    try:
        local = is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        local = False
    if not local or origin not in (None, f"http://{host}"):
        raise ForeignRequestError(
            "Without API keys Kentron serves only localhost, and no other site's pages: "
            "check the Host and Origin headers, or set KENTRON_API_KEYS."
        )


def _hash(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def _load_or_create_key(settings: Settings) -> str:
    path = settings.data_dir / "api-key"
    with open(path, "a+", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # replicas may share the folder
        if not path.read_text().strip():
            file.write(secrets.token_urlsafe(32) + "\n")
            file.flush()
            os.fsync(file)
    log.warning("Listening beyond loopback, so requests need the API key in %s", path.resolve())
    return path.read_text().strip()
