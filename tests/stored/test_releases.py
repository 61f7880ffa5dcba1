"""Each .sql file is a database at one revision, with one job for each kind of model."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.server import Server

NEW_ROWS = [{"size": 1, "price": None, "plan": "a"}, {"size": 9, "price": 93, "plan": "b"}]


@pytest.mark.slow
@pytest.mark.parametrize(
    "dump", sorted(Path(__file__).parent.glob("*.sql")), ids=lambda path: path.stem
)
def test_what_a_release_stored_still_opens(tmp_path, dump):
    (tmp_path / "data").mkdir()
    with closing(sqlite3.connect(tmp_path / "data/kentron.sqlite")) as database:
        database.executescript(dump.read_text())
        if dump.stem >= "0002":
            (tmp_path / "data/blobs").mkdir()
            (owner,) = database.execute("SELECT id FROM identity").fetchone()
            (tmp_path / "data/blobs/database-id").write_text(owner)
    with Server(tmp_path, workers=1) as server:
        jobs = server.http.get("/v1/jobs").json()["jobs"]
        assert len(jobs) == 4
        for job in jobs:
            assert (
                server.http.get(job["links"]["self"]).json()["result"]["labels"]
                == [0] * 4 + [1] * 4
            )
            assert len(server.http.get(job["links"]["table"]).text.splitlines()) == 9
            assert server.job("predict", data=NEW_ROWS, job=job["id"])["result"]["labels"] == [0, 1]
