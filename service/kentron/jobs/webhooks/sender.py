"""One attempt at delivery: the allow list, the signed body, and the request."""

import asyncio
import base64
import hmac
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx
import orjson

from kentron.errors import OptionError, quoted
from kentron.jobs.links import links_of
from kentron.jobs.storage.schema import Message
from kentron.jobs.webhooks import retries
from kentron.jobs.webhooks.retries import Failure
from kentron.schemas.urls import is_this_machine
from kentron.settings import Settings, signing_keys

_DEFAULT_PORTS = {"http": 80, "https": 443}


class Sender:
    def __init__(self, settings: Settings) -> None:
        self._hosts, self._root_path = settings.webhook_hosts, settings.root_path
        self._keys = signing_keys(settings.webhook_secret)
        self._tls = httpx.create_ssl_context()  # loading the certificates is slow

    def allowed_url(self, text: str) -> httpx.URL:
        """The parser that connects is the one that checks, so they cannot see different hosts."""
        try:
            url = httpx.URL(text)
            port = _DEFAULT_PORTS[url.scheme] if url.port is None else url.port
            if not url.host or not 0 < port < 1 << 16:
                raise ValueError
        except httpx.InvalidURL, ValueError:
            raise OptionError("The `webhook` URL has no valid host and port.") from None
        name = url.raw_host.decode().lower()
        host = f"[{name}]" if ":" in name else name
        if self._hosts.isdisjoint((host, address := f"{host}:{port}")):
            raise OptionError(
                f"The `webhook` host {quoted(address)} is not allowed. "
                "The server's operator can add it to KENTRON_WEBHOOK_HOSTS."
            )
        return url

    async def send(self, message: Message) -> Failure | None:
        try:
            # The list may have changed since the job was accepted.
            url = self.allowed_url(message.url)
            async with asyncio.timeout(retries.ATTEMPT_SECONDS):
                return _failure_of(await self._post(url, message))
        except OptionError as error:
            return Failure(str(error))
        except TimeoutError:
            return Failure(f"The receiver did not answer within {retries.ATTEMPT_SECONDS:g} s.")
        except (httpx.ConnectError, httpx.ProxyError) as error:
            return Failure(f"No connection was made: {str(error) or type(error).__name__}")
        except httpx.HTTPError, httpx.InvalidURL:  # the latter is for a redirect's `Location`
            return Failure("The receiver hung up, or its answer was not valid HTTP.")

    async def _post(self, url: httpx.URL, message: Message) -> httpx.Response:
        """Returns the response without its body, which is never read and so may be endless."""
        body, id_, now = self._body(message), f"msg_{message.id}", int(time.time())
        headers = {
            "content-type": "application/json",
            "user-agent": "Kentron",
            "webhook-id": id_,
            "webhook-timestamp": str(now),
            "webhook-signature": signature(self._keys, id_, now, body),
        }
        # A client for each attempt carries no cookie from one tenant's message to another's.
        client = httpx.AsyncClient(
            verify=self._tls,
            timeout=None,
            follow_redirects=False,
            trust_env=not is_this_machine(url.host),  # loopback never goes to `http_proxy`
        )
        async with client, client.stream("POST", url, content=body, headers=headers) as response:
            return response

    def _body(self, message: Message) -> bytes:
        job = {"id": message.id, "task": message.task, "status": message.status}
        event = {
            "type": f"job.{message.status}",
            "timestamp": datetime.fromtimestamp(message.finished_at, UTC),
            "data": job | {"links": links_of(message, self._root_path)},
        }
        return orjson.dumps(event, option=orjson.OPT_UTC_Z)


def signature(keys: Iterable[bytes], message_id: str, timestamp: int, body: bytes) -> str:
    """The `webhook-signature` header. It has an entry for each key, so that keys can be rotated."""
    content = f"{message_id}.{timestamp}.".encode() + body
    digests = (hmac.digest(key, content, "sha256") for key in keys)
    return " ".join(f"v1,{base64.b64encode(digest).decode()}" for digest in digests)


def _failure_of(response: httpx.Response) -> Failure | None:
    if response.is_success:
        return None
    note = " Redirects are not followed." if response.is_redirect else ""
    return Failure(
        f"The receiver answered {response.status_code}.{note}",
        _seconds_until(response.headers.get("retry-after", "")),
        is_final=response.status_code == httpx.codes.GONE,
    )


def _seconds_until(retry_after: str) -> float:
    """The header holds seconds or a date (RFC 9110). Anything else asks for no delay."""
    with suppress(ValueError, OverflowError):
        if retry_after.isdecimal():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0
