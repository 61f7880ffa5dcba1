import pytest

from tests.backends import Dask
from tests.server import Server


@pytest.fixture(scope="package")
def dask():
    with Dask() as running:
        yield running


@pytest.fixture(scope="package")
def on_dask(dask, tmp_path_factory):
    """With no other setting: SQLite, and the data folder's blobs."""
    folder = tmp_path_factory.mktemp("on_dask")
    with Server(folder, dask_scheduler=dask.address, partition_bytes=100_000) as server:
        yield server
