"""A release's folder under tests/stored, and the requests that its answers were given to.

It holds `database.sql.gz`, the `blobs` beside that database, and `answers.json.gz`.
"""

import gzip
import hashlib
import io
import json
import shutil
import sqlite3
from base64 import b64decode
from contextlib import closing

import numpy as np
import polars as pl

from tests.server import WAIT

# What a job that is computed anew must repeat. Notices and iteration counts are free to change.
_RESULT_FIELDS = {"k", "labels", "sizes", "centers", "cost", "columns", "neighbors"}
_RESULT_FIELDS |= {"distances", "unusual", "unseen_categories"}
_PREPARATION = {"columns", "types", "column_weights", "weights", "missing", "impute_neighbors"}
_PREPARATION |= {"transform", "scale", "components", "metric"}


def save_data(data, release):
    shutil.copytree(data / "blobs", release / "blobs")
    with closing(sqlite3.connect(data / "kentron.sqlite")) as database:
        _write(release / "database.sql.gz", "\n".join(database.iterdump()))


def restore_data(release, data):
    shutil.copytree(release / "blobs", data / "blobs")
    with closing(sqlite3.connect(data / "kentron.sqlite")) as database:
        database.executescript(_read(release / "database.sql.gz"))


def save_answers(answers, release):
    _write(release / "answers.json.gz", json.dumps(answers, indent=1))


def read_answers(release):
    return json.loads(_read(release / "answers.json.gz"))


def _write(path, text):
    path.write_bytes(gzip.compress(f"{text}\n".encode(), mtime=0))


def _read(path):
    return gzip.decompress(path.read_bytes()).decode()


def send(server, request, headers=WAIT):
    """A request is a `task`, its `options` and, unless they name a dataset, a `file` in base64."""
    query = {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in request["options"].items()
    }
    return server.http.post(
        f"/v1/{request['task']}",
        params=query,
        content=b64decode(request.get("file", "")),
        headers={"Content-Type": "application/octet-stream"} | headers,
    )


def outcome(job):
    assert job["status"] == "succeeded", job
    return {
        "result": {name: job["result"][name] for name in sorted(_RESULT_FIELDS & {*job["result"]})},
        "options": {
            name: job["options"][name] for name in sorted(_PREPARATION & {*job["options"]})
        },
    }


def download(server, path):
    response = server.http.get(path)
    assert response.status_code == 200, response.text
    return response.content


def array_digests(server, job):
    """Of the .npy files of a job's numeric arrays."""
    paths = {
        name: link.removesuffix("json") + "npy"
        for name, link in job["links"].items()
        if "/arrays/" in link and np.array(job["result"][name]).dtype.kind in "bif"
    }
    return {name: hashlib.sha256(download(server, paths[name])).hexdigest() for name in paths}


def labelled_rows(server, job):
    """The columns that the job adds to its input."""
    table = pl.read_csv(download(server, job["links"]["table"]), infer_schema_length=None)
    return table.select("cluster", "distance").to_dict(as_series=False)


def model_structure(server, job_id):
    """A job's model document, with floats and arrays reduced to their types and shapes."""
    with closing(sqlite3.connect(server.folder / "kentron.sqlite")) as database:
        query = "SELECT name, blob, content FROM parts WHERE holder = ? AND name LIKE 'model/%'"
        parts = {
            name: (server.folder / "blobs" / blob).read_bytes() if blob else content
            for name, blob, content in database.execute(query, [job_id])
        }

    def structure(value):
        match value:
            case {"part": name, **rest}:
                array = np.load(io.BytesIO(parts[name]))
                return {"part": name, "dtype": array.dtype.str, "shape": [*array.shape], **rest}
            case {"dtype": dtype, "values": values, **rest}:
                return {"dtype": dtype, "shape": [*np.shape(values)], **rest}
            case dict():
                return {key: structure(member) for key, member in value.items()}
            case list():
                return list(map(structure, value))
        return "float" if isinstance(value, float) else value

    return {"parts": sorted(parts), "document": structure(json.loads(parts["model/model.json"]))}
