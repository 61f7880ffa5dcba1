"""Who may call: a bearer key, or without keys only this machine's own programs."""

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

_GUARDED = ("/v1/", "/metrics")

log = logging.getLogger(__name__)


class Access:
    def __init__(self, settings: Settings, private_key: str | None = None) -> None:
        """A `private_key` is the only way in, and sees what a server without keys would."""
        keys = [
            key.strip() for key in settings.api_keys.get_secret_value().split(",") if key.strip()
        ]
        if not keys and not private_key and not is_loopback(settings.host):
            keys = [_kept_key(settings)]
        self._owners = (
            {_owner(private_key): ""} if private_key else {_owner(key): _owner(key) for key in keys}
        )

    def owner(self, path: str, headers: Headers) -> str:
        """The owner that the request acts for: its key's hash, or "" where no key is needed."""
        if not self._owners:
            _check_local(headers.get("host", "localhost"), headers.get("origin"))
        elif path.startswith(_GUARDED):
            scheme, _, key = headers.get("authorization", "").partition(" ")
            # Hashes are compared, so the time taken tells nothing about a key.
            if scheme.lower() == "bearer" and (owner := _owner(key.strip())) in self._owners:
                return self._owners[owner]
            raise UnauthorizedError("Send a valid key as `Authorization: Bearer KEY`.")
        return ""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@lru_cache(16)
def _check_local(host: str, origin: str | None) -> None:
    """A web page can reach loopback from a browser: by its own origin, or by a rebound name."""
    try:
        local = is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        local = False
    if not local or origin not in (None, f"http://{host}"):
        raise ForeignRequestError(
            "Without API keys Kentron serves only localhost, and no other site's pages: "
            "check the Host and Origin headers, or set KENTRON_API_KEYS."
        )


def _owner(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def _kept_key(settings: Settings) -> str:
    path = settings.data_dir / "api-key"
    with open(path, "a+", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # replicas may share the folder
        if not path.read_text().strip():
            file.write(secrets.token_urlsafe(32) + "\n")
            file.flush()
            os.fsync(file)
    log.warning("Listening beyond loopback, so requests need the API key in %s", path.resolve())
    return path.read_text().strip()
