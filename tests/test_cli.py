import json
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from tests.server import npy, until

CUSTOMERS = "examples/customers.csv"


@pytest.fixture
def table(tmp_path):
    (path := tmp_path / "table.csv").write_text(
        "name,x,y\n[bold]a\x1b[2J,0,0\nb,0,1\nc,9,9\nd,9,8\n"
    )
    return path


def kentron(*words):
    return subprocess.run(
        [sys.executable, "-m", "kentron", "run", *map(str, words)],
        capture_output=True,
        text=True,
        check=False,
    )


def test_the_command_needs_no_server(table):
    run = kentron(
        "kmeans", table, "--k", 2, "--max-iter=50", "--output", output := table.with_name("out.csv")
    )
    assert (run.returncode, run.stderr) == (0, "")
    assert "x about 9" in run.stdout
    assert pl.read_csv(output)["cluster"].to_list() == [0, 0, 1, 1]


def test_the_command_against_a_server(server, table):
    run = kentron("kmeans", table, "--url", server.url, "-k", 2, "--json")
    assert json.loads(run.stdout)["result"]["labels"] == [0, 0, 1, 1]
    summary = kentron(
        "kmeans",
        table,
        "--url",
        server.url,
        "-k",
        1,
        "--columns",
        "name",
        "--types",
        '{"name": "ratio"}',
    ).stderr
    assert "[bold]a" in summary
    assert "\x1b" not in summary


@pytest.mark.slow
def test_exit_statuses(server, table):
    assert kentron("kmeans", table, "--url", server.url, "--k", 9).returncode == 1
    assert kentron("kmeans", table, "--url", server.url, "--kk", 2).returncode == 2
    assert kentron("kmeans", table, "--url", "no-scheme").returncode == 3


@pytest.mark.slow
def test_ctrl_c_cancels(server, tmp_path):
    (path := tmp_path / "rows.npy").write_bytes(npy(np.random.default_rng(0).random((9000, 4))))
    command = [
        sys.executable,
        "-m",
        "kentron",
        "run",
        "elbow",
        path,
        "--k-max=900",
        "--effort=best",
        "--url",
        server.url,
    ]
    with subprocess.Popen(command) as process:
        (job,) = until(
            lambda: [
                job
                for job in server.http.get("/v1/jobs?status=running").json()["jobs"]
                if job["progress"]["fraction"] > 0.1
            ]
        )
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert server.status(job["links"]["self"]) == "cancelled"


def test_without_a_url_no_server_is_loaded(table):
    code = "import sys; from kentron.cli import app; app(standalone_mode=False); "
    code += "print({'fastapi', 'sqlalchemy', 'httpx'} & set(sys.modules))"
    command = [sys.executable, "-c", code, "run", "kmeans", table, "--k=2"]
    assert subprocess.check_output(command, text=True).endswith("set()\n")


@pytest.mark.parametrize(
    ("words", "output"),
    [
        pytest.param(["kmeans", "--k=3"], "table.csv"),
        pytest.param(["preprocess"], "data.npy", marks=pytest.mark.slow),
        pytest.param(["preprocess"], "data.parquet", marks=pytest.mark.slow),
        pytest.param(["proximity", "--form=condensed"], "matrix.json", marks=pytest.mark.slow),
        pytest.param(["proximity", "--nearest=2"], "neighbors.csv", marks=pytest.mark.slow),
    ],
)
def test_the_library_saves_and_prints_what_a_server_would(server, tmp_path, words, output):
    answers = []
    for where in ([], ["--url", server.url]):
        run = kentron(
            words[0], CUSTOMERS, *words[1:], *where, "--json", "--output", tmp_path / output
        )
        job = json.loads(run.stdout)
        del job["options"]["timeout"]  # only a server has a limit of its own
        saved = (tmp_path / output).read_bytes()
        answers.append(
            (set(job), job["status"], job["progress"], job["options"], job["result"], saved)
        )
    assert answers[0] == answers[1]


@pytest.mark.slow
def test_a_data_folder_keeps_a_job_for_predict(table):
    folder = "--data-dir", table.with_name("jobs")
    job = json.loads(kentron("kmeans", table, "--k=2", "--json", *folder).stdout)["id"]
    predicted = json.loads(kentron("predict", table, "--job", job, "--json", *folder).stdout)
    assert predicted["result"]["labels"] == [0, 0, 1, 1]
    assert "--data-dir" in kentron("predict", table, "--job", job).stderr


def test_a_file_that_crashes_its_reader_does_not_crash_the_command():
    run = kentron("kmeans", "tests/tables/aborting.parquet")
    assert (run.returncode, run.stderr) == (
        1,
        "kentron: The file is damaged: its reader crashed on it.\n",
    )
