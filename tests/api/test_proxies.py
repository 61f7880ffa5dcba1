import pytest

from kentron import Client, KentronError
from kentron.api.app import check_root_path
from kentron.errors import SetupError
from tests.server import free_port


@pytest.fixture
def set_proxy(monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    return lambda url: monkeypatch.setenv("http_proxy", url)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_the_client_reaches_this_machine_directly(server, set_proxy, host):
    set_proxy(f"http://127.0.0.1:{free_port()}")
    with Client(f"http://{host}:{server.port}", patience=0) as client:
        assert client.kmeans([1, 2, 9], k=2).sizes.tolist() == [2, 1]


def test_the_client_reaches_other_machines_through_the_proxy(server, set_proxy):
    set_proxy(server.url)  # it stands in for a proxy, and refuses the foreign host
    with Client("http://kentron.invalid") as client, pytest.raises(KentronError) as refusal:
        client.kmeans([1, 2, 9], k=2)
    assert refusal.value.code == "foreign-request"


@pytest.mark.parametrize("prefix", ["/v1", "/v1/jobs", "/docs", "/metrics", "/static"])
def test_a_prefix_that_begins_a_route_is_refused(prefix):
    check_root_path(f"{prefix}-kentron")
    with pytest.raises(SetupError, match="KENTRON_ROOT_PATH"):
        check_root_path(prefix)
