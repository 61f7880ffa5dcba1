"""Access control: callers need a bearer key or, if there are no keys, must be on this machine."""

import ipaddress
from collections import defaultdict
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import Scope

from kentron.api.assign_route import ASSIGN_PATH
from kentron.api.keys import Grant, Role, hash_key, load_or_create_key, read_grants
from kentron.errors import ForbiddenError, ForeignRequestError, UnauthorizedError
from kentron.jobs.storage.tenants import Tenants
from kentron.settings import Settings

_PROTECTED_PATHS = ("/v1/", "/metrics")
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")  # RFC 9110, section 9.2.1
# The beginnings of the header names that proxies add: the standard ones, and the customary.
_PROXY_HEADERS = (b"forwarded", b"via", b"x-forwarded-", b"x-real-ip")


class Access:
    def __init__(
        self, settings: Settings, tenants: Tenants, private_key: str | None = None
    ) -> None:
        """A `private_key` replaces all other keys, and sees the jobs of a server without keys."""
        if private_key:
            self._grants = {hash_key(private_key): Grant(None, Role.WRITE)}
            self._owners = dict.fromkeys(self._grants, "")
            return
        self._grants = read_grants(settings)
        if not self._grants and not is_loopback(settings.host):
            self._grants = {
                hash_key(load_or_create_key(settings.data_dir)): Grant(None, Role.WRITE)
            }
        named: defaultdict[str, list[str]] = defaultdict(list)
        for digest, grant in self._grants.items():
            named[grant.tenant or ""].append(digest)
        unnamed = named.pop("", [])
        self._owners = tenants.register(named, unnamed)

    def owner(self, scope: Scope, path: str) -> str:
        """Returns the owner that the request acts for, which is "" where no key is needed."""
        method, headers = scope["method"], Headers(scope=scope)
        if not self._grants:
            _check_direct(headers, scope["http_version"])
            _check_local(headers.get("host", "localhost"), headers.get("origin"))
            return ""
        if not path.startswith(_PROTECTED_PATHS):
            return ""
        scheme, _, key = headers.get("authorization", "").partition(" ")
        digest = hash_key(key.strip())  # comparing hashes rather than keys prevents timing attacks
        if scheme.lower() != "bearer" or digest not in self._grants:
            raise UnauthorizedError("Send a valid key as `Authorization: Bearer KEY`.")
        role = self._grants[digest].role
        if role is Role.WRITE or (method == "POST" and ASSIGN_PATH.fullmatch(path)):
            return self._owners[digest]  # assigning changes nothing, so every role may
        if role is Role.ASSIGN:
            raise ForbiddenError("This key can only POST to /v1/models/{name}/assign.")
        if method not in _SAFE_METHODS:
            raise ForbiddenError("This key is read-only. Use one of the tenant's `write` keys.")
        return self._owners[digest]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _check_direct(headers: Headers, http_version: str) -> None:
    """Reject what a proxy on this machine passes on, since it may come from anywhere."""
    # Unless it is told to, nginx adds no such header. It shows itself by asking to close a
    # connection in HTTP/1.0, where that is the default, so that clients do not say it.
    is_bare_proxy = http_version == "1.0" and headers.get("connection") == "close"
    if is_bare_proxy or any(name.startswith(_PROXY_HEADERS) for name, _ in headers.raw):
        raise ForeignRequestError(
            "Without API keys Kentron serves no request that a proxy has forwarded. "
            "Set KENTRON_TENANT_KEYS."
        )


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
            "check the Host and Origin headers, or set KENTRON_TENANT_KEYS."
        )
