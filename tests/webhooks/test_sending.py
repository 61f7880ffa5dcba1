"""The settings, the allow list, one attempt, and the schedule of retries."""

import asyncio
import base64
import shutil
import ssl
import subprocess
import time
from email.utils import formatdate

import pytest
from pydantic import SecretStr, ValidationError

from kentron.errors import OptionError
from kentron.jobs.storage.schema import Message
from kentron.jobs.webhooks import retries
from kentron.jobs.webhooks.retries import Failure, delivery_after
from kentron.jobs.webhooks.sender import Sender, signature
from kentron.settings import Settings, explain_settings, signing_keys
from tests.conftest import need
from tests.webhooks.receiver import HANG_UP, SECRET, SILENCE, Receiver


def sender_for(hosts, secret=SECRET):
    return Sender(Settings(webhook_hosts=hosts, webhook_secret=secret))


def message_to(url, attempts=1):
    job = {"id": "a" * 32, "task": "kmeans", "status": "failed", "finished_at": 0, "arrays": None}
    return Message(**job, url=url, receiver="", attempts=attempts, due_at=0)


def send(sender, url):
    return asyncio.run(sender.send(message_to(url)))


@pytest.fixture(scope="module")
def sender():
    return sender_for("127.0.0.1")


def test_the_signature_is_that_of_the_standards_test_vector():
    keys = signing_keys(SecretStr("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"))
    signed = signature(keys, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, b'{"test": 2432232314}')
    assert signed == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_every_secret_signs(receiver):
    newer = b"n" * 64
    send(
        sender_for(receiver.host, f"whsec_{base64.b64encode(newer).decode()}, {SECRET}"),
        receiver.url,
    )
    (request,) = receiver.requests
    assert request.verified() == request.verified(newer)
    assert abs(int(request.headers["webhook-timestamp"]) - time.time()) < 60


@pytest.mark.parametrize(
    ("hosts", "secret", "words"),
    [
        ("localhost", "", "SECRET: Value error, is needed"),
        ("localhost", "whsec_c2hvcnQ=", "SECRET: Value error, should be"),
        ("localhost", "!" + SECRET, "SECRET: Value error, should be"),
        *(
            (hosts, SECRET, "HOSTS")
            for hosts in ("http://localhost", "*", "localhost:65536", "::1")
        ),
    ],
)
def test_wrong_settings_are_named_without_the_secret(monkeypatch, hosts, secret, words):
    monkeypatch.setenv("KENTRON_WEBHOOK_HOSTS", hosts)
    monkeypatch.setenv("KENTRON_WEBHOOK_SECRET", secret)
    with pytest.raises(ValidationError) as raised:
        Settings()
    assert (text := explain_settings(raised.value)).startswith(f"KENTRON_WEBHOOK_{words}")
    assert not secret or secret not in text


def test_only_listed_hosts_and_ports_are_allowed(receiver):
    """The URLs are only parsed."""
    port = receiver.server_port
    check = sender_for(f"LocalHost:443, 127.0.0.1:{port} [::1]").allowed_url
    for url in (receiver.url, "https://LOCALHOST", "http://a:b@localhost:443?c", "http://[::1]:81"):
        check(url)
    for url in (
        *("http://localhost/", "http://127.0.0.1/", f"http://localhost:{port}/"),
        *("https://a.localhost/", "https://localhost@127.0.0.1/", "https://127.0.0.1#@localhost"),
    ):
        with pytest.raises(OptionError, match="is not allowed"):
            check(url)
    for url in (
        "http:///",
        "http://[::1]:0",
        "http://[::1]:65536",
        "http://[::1",
        "http://[::1]:x",
    ):
        with pytest.raises(OptionError, match="no valid host"):
            check(url)


def test_the_list_is_checked_again_at_delivery(receiver):
    assert "is not allowed" in send(sender_for("localhost"), receiver.url).reason
    assert receiver.requests == []


@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_not_followed(sender, receiver, status):
    receiver.answers = [(status, {"Location": "/elsewhere"})]
    assert send(sender, receiver.url).reason.endswith(f"{status}. Redirects are not followed.")
    assert [request.path for request in receiver.requests] == ["/done"]


@pytest.mark.parametrize(
    ("answer", "failure"),
    [
        ((200, {"Content-Length": str(10**12)}), None),
        (410, Failure("The receiver answered 410.", is_final=True)),
        ((429, {"Retry-After": "90"}), Failure("The receiver answered 429.", 90)),
        ((503, {"Retry-After": "soon"}), Failure("The receiver answered 503.")),
        (HANG_UP, Failure("The receiver hung up, or its answer was not valid HTTP.")),
    ],
)
def test_what_an_answer_means(sender, receiver, answer, failure):
    receiver.answers = [answer]
    assert send(sender, receiver.url) == failure


def test_retry_after_may_be_a_date(sender, receiver):
    receiver.answers = [(503, {"Retry-After": formatdate(time.time() + 600, usegmt=True)})]
    assert send(sender, receiver.url).retry_after == pytest.approx(600, abs=30)


def test_a_silent_receiver_times_out(sender, receiver, monkeypatch):
    monkeypatch.setattr(retries, "ATTEMPT_SECONDS", 0.05)
    receiver.answers = [SILENCE]
    assert send(sender, receiver.url) == Failure("The receiver did not answer within 0.05 s.")


def test_a_proxy_is_used_but_not_for_loopback(sender, receiver, monkeypatch):
    with Receiver() as proxy:
        monkeypatch.setenv("http_proxy", f"http://{proxy.host}")
        monkeypatch.setenv("no_proxy", "")
        assert send(sender, receiver.url) is None
        assert (len(receiver.requests), proxy.requests) == (1, [])
        monkeypatch.setattr("kentron.jobs.webhooks.sender.is_this_machine", lambda _: False)
        assert send(sender, receiver.url) is None
    assert [request.path for request in proxy.requests] == [receiver.url]


@pytest.mark.slow
def test_a_certificate_is_verified(request, sender, tmp_path, monkeypatch):
    need(request, shutil.which("openssl"), "OpenSSL is not installed")
    command = "openssl req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=receiver"
    names = "-addext", "subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), *names], cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with Receiver(tls=tls) as receiver:
        assert "CERTIFICATE_VERIFY_FAILED" in send(sender, receiver.url).reason
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        assert send(sender_for(receiver.host), receiver.url) is None
    assert len(receiver.requests) == 1


def test_retries_double_up_to_an_hour_and_end_after_three_days():
    now, attempts = 0, 1
    while at := delivery_after(message_to("", attempts), Failure("no"), now).next_attempt_at:
        assert 0.999 < (at.timestamp() - now) / min(2 ** (attempts - 1), 3600) < 1.251
        now, attempts = at.timestamp(), attempts + 1
    assert 72 < now / 3600 < 73.3


@pytest.mark.parametrize(("asked", "delay"), [(-5, 1), (90, 90), (float("inf"), 3600)])
def test_retry_after_is_obeyed_within_bounds(asked, delay):
    at = delivery_after(message_to(""), Failure("no", asked), 0).next_attempt_at
    assert delay <= at.timestamp() <= 1.25 * delay
