"""Real PostgreSQL, PgBouncer, S3 and Dask servers on loopback."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil
import psycopg
from distributed import Client

from tests.server import free_port, until


def find_postgres():
    """Debian keeps the server off the PATH."""
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    return shutil.which("initdb", path=os.pathsep.join([os.environ["PATH"], *debian]))


def find_pgbouncer():
    """Debian keeps it off an ordinary user's PATH."""
    return shutil.which("pgbouncer", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))


def kill_tree(pid):
    with suppress(psutil.NoSuchProcess):
        family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        until(lambda: not any(map(_is_alive, family)))


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


class Backend(ExitStack):
    def __init__(self):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))

    def spawn(self, *command, **options):
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen(
                list(map(str, command)), stdout=log, stderr=log, cwd=self.folder, **options
            )
        self.callback(self.kill, process)
        return process

    def kill(self, process):
        if process.poll() is None:
            kill_tree(process.pid)
        process.wait()


class Postgres(Backend):
    def __init__(self):
        super().__init__()
        self.port, self._programs = free_port(), Path(find_postgres()).parent
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(self.folder, self._user)
        initdb = self._programs / "initdb", "--no-sync", "-A", "trust", "-U", "kentron", "data"
        initdb += ("--encoding=UTF8",)
        assert self.spawn(*initdb, user=self._user).wait() == 0
        self.start()

    def start(self):
        listening = "-h", "127.0.0.1", "-p", self.port, "-k", ""
        command = self._programs / "postgres", "-D", "data", *listening
        self._server = self.spawn(*command, user=self._user)
        until(self._answers, pause=0.05)

    def crash(self):
        self.kill(self._server)

    def new_database(self, encoding="UTF8"):
        name = f"test_{secrets.token_hex(6)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            kind = f"TEMPLATE template0 ENCODING '{encoding}'"
            locale = "" if encoding == "UTF8" else "LOCALE 'C'"
            connection.execute(f"CREATE DATABASE {name} {kind} {locale}")
        return self._url(name)

    def _url(self, database):
        return f"postgresql://kentron@127.0.0.1:{self.port}/{database}"

    def _answers(self):
        assert self._server.poll() is None, (self.folder / "log").read_text()
        with suppress(psycopg.OperationalError), psycopg.connect(self._url("postgres")):
            return True
        return False


class PgBouncer(Backend):
    """In transaction mode, with two sessions that its clients get in turn."""

    def __init__(self, postgres):
        super().__init__()
        self._postgres, self.port = postgres, free_port()
        (self.folder / "users").write_text('"kentron" ""\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if user:
            shutil.chown(self.folder, user)
        self._server = self.spawn(find_pgbouncer(), "pgbouncer.ini", user=user)
        until(self._answers, pause=0.05)

    def new_database(self):
        return self._postgres.new_database().replace(f":{self._postgres.port}/", f":{self.port}/")

    def _answers(self):
        assert self._server.poll() is None, (self.folder / "log").read_text()
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False


class Seaweed(Backend):
    """`environment` is what a process needs to reach it."""

    def __init__(self):
        super().__init__()
        roles = ("master", "volume", "filer", "s3")
        self._ports = {
            f"{role}.port{kind}": free_port() for role in roles for kind in ("", ".grpc")
        }
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._ports['s3.port']}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "kentron",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
        }
        self._server = self.spawn(
            *("weed", "server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *("-master.telemetry=false", "-master.peers=none"),
            *("-master.volumeSizeLimitMB=1024", "-volume.max=100", "-s3.port.iceberg=0"),
            *(f"-{name}={port}" for name, port in self._ports.items()),
            env=os.environ | self.environment,
        )
        until(self._has_bucket, pause=0.1)

    def new_storage(self):
        return f"s3://kentron/{secrets.token_hex(6)}"

    def _has_bucket(self):
        assert self._server.poll() is None, (self.folder / "log").read_text()
        with suppress(httpx.TransportError):
            httpx.get(self.environment["AWS_ENDPOINT_URL"])
            path = f"http://127.0.0.1:{self._ports['filer.port']}/buckets/kentron/ready"
            return httpx.put(path, content=b"yes").is_success
        return False


class Relay(ExitStack):
    """A way to an HTTP server on loopback. While it `is_cut`, it hangs up on every request."""

    def __init__(self, url):
        super().__init__()
        self.is_cut, self._target = False, ("127.0.0.1", httpx.URL(url).port)
        self._listener = self._closed_later(socket.create_server(("127.0.0.1", 0)))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._closed_later(self._listener.accept()[0])
                far = self._closed_later(socket.create_connection(self._target))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink):
        with suppress(OSError):
            while (chunk := source.recv(1 << 16)) and not self.is_cut:
                sink.sendall(chunk)
        _hang_up(sink)

    def _closed_later(self, connection):
        self.enter_context(connection)
        self.callback(_hang_up, connection)
        return connection


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class Dask(Backend):
    """Its workers have nannies, which enforce the memory limit and restart them."""

    def __init__(self, workers=2, threads=1, memory="2GiB", environment=None, prefix=()):
        super().__init__()
        self.address = f"tcp://127.0.0.1:{free_port()}"
        self._count, self._environment = workers, os.environ | (environment or {})
        self._worker_command = (
            *(*prefix, sys.executable, "-m", "dask", "worker", self.address, "--host", "127.0.0.1"),
            *("--nworkers", workers, "--nthreads", threads, "--memory-limit", memory),
            *("--no-dashboard", "--local-directory", self.folder),
        )
        self.start_scheduler()
        self.start_workers()
        self.client = self.enter_context(Client(self.address, set_as_default=False, timeout=60))
        self.wait_for_workers()

    def start_scheduler(self):
        self.scheduler = self.spawn(
            *(sys.executable, "-m", "dask", "scheduler", "--host", self.address),
            *("--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
        )

    def start_workers(self, environment=None):
        environment = self._environment if environment is None else os.environ | environment
        self.spawn(*self._worker_command, env=environment)

    def wait_for_workers(self):
        self.client.wait_for_workers(self._count, timeout=120)

    def workers(self):
        return [psutil.Process(pid) for pid in self.client.run(os.getpid).values()]
