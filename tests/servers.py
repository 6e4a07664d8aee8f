"""Real Redis and PostgreSQL servers on loopback, which a test can stop and start again."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psutil
import psycopg
import redis
from support import eventually, require


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class _Server:
    stop_signal = signal.SIGTERM
    user = None

    def __enter__(self):
        self.port = free_port()
        self.folder = tempfile.mkdtemp()
        self.prepare()
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(self.command, cwd=self.folder, user=self.user, **quiet)
        eventually(self._is_up)

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait()

    @contextlib.contextmanager
    def away(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def frozen(self):
        (parent := psutil.Process(self.process.pid)).suspend()
        try:
            with contextlib.ExitStack() as thaw:
                for child in parent.children():
                    child.suspend()
                    thaw.callback(child.resume)
                yield
        finally:
            parent.resume()

    def _is_up(self):
        with contextlib.suppress(redis.RedisError, psycopg.OperationalError):
            return self.ping()


class Redis(_Server):
    def prepare(self):
        require(shutil.which("redis-server"), "no Redis: put redis-server on PATH")
        self.url = f"redis://127.0.0.1:{self.port}"
        self.command = [
            "redis-server",
            "--bind",
            "127.0.0.1",
            "--port",
            str(self.port),
            "--appendonly",
            "yes",
        ]

    def ping(self):
        with redis.Redis.from_url(self.url) as client:
            return client.ping()


class Postgres(_Server):
    stop_signal = signal.SIGINT  # does not wait for clients to leave

    def prepare(self):
        found = [
            *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True),
            shutil.which("initdb"),
        ]
        require(found[0], "no PostgreSQL: put initdb and postgres on PATH")
        programs = Path(found[0]).parent
        if hasattr(os, "geteuid") and os.geteuid() == 0:  # it refuses to run as root
            self.user = "nobody"
            shutil.chown(self.folder, self.user)
        setup = [
            programs / "initdb",
            "--no-sync",
            "--auth=trust",
            "--encoding=UTF8",
            "--username=test",
            "data",
        ]
        subprocess.run(setup, cwd=self.folder, user=self.user, check=True, capture_output=True)
        self.command = [
            programs / "postgres",
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            str(self.port),
            "-k",
            "",
        ]
        self._address = f"postgresql://test@127.0.0.1:{self.port}"

    def ping(self):
        with psycopg.connect(f"{self._address}/postgres"):
            return True

    def new_database(self):
        with psycopg.connect(f"{self._address}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := f'db_{uuid.uuid4().hex}')}")
        return f"{self._address}/{name}"


class PgBouncer(_Server):
    """In transaction mode, with two connections to the server, so that its clients must share them."""

    def __init__(self, postgres):
        self._postgres = postgres
        self.user = postgres.user

    def prepare(self):
        require(program := shutil.which("pgbouncer"), "no PgBouncer: put pgbouncer on PATH")
        database = self._postgres.new_database().rpartition("/")[2]
        folder = Path(self.folder)
        folder.chmod(0o755)
        (folder / "pool.ini").write_text(
            f"[databases]\npooled = host=127.0.0.1 port={self._postgres.port} dbname={database} user=test\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n"
        )
        self.command = [program, "pool.ini"]
        self.url = f"postgresql://test@127.0.0.1:{self.port}/pooled"

    def ping(self):
        with psycopg.connect(self.url):
            return True
