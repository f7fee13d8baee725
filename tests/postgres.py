"""A real PostgreSQL on loopback, or the one whose URL is in TAMIS_TEST_POSTGRES. Its user has to create databases.

Tests get the fixtures by importing them into their folder's conftest.py. Each test process has one server at most.
"""

import atexit
import functools
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import make_url

from tests.broker import free_port, require, unique, wait_until


def find_initdb():
    """Debian keeps the server's programs off the PATH."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return shutil.which("initdb") or (str(installed[-1]) if installed else "initdb")


@functools.cache
def start_server():
    folder, password, port = Path(tempfile.mkdtemp(prefix="tamis-postgres-")), secrets.token_hex(16), free_port()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    (folder / "password").write_text(password)
    options = {"cwd": folder, "stdout": subprocess.DEVNULL}
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
        options |= {"user": "nobody", "extra_groups": []}
        for path in (folder, folder / "password"):
            shutil.chown(path, "nobody")
    initdb = Path(find_initdb()).resolve()
    login = ["--username=tamis", "--pwfile=password", "--auth=scram-sha-256"]
    subprocess.run(
        [initdb, "--pgdata=data", "--encoding=UTF8", "--locale=C", "--no-sync", *login], check=True, **options
    )
    settings = ["--listen_addresses=127.0.0.1", f"--port={port}", "--unix_socket_directories=", "--fsync=off"]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen([initdb.with_name("postgres"), "-D", "data", *settings], stderr=log, **options)
    atexit.register(server.wait)
    atexit.register(server.send_signal, signal.SIGQUIT)
    url = f"postgresql://tamis:{password}@127.0.0.1:{port}/postgres"

    def is_ready():
        if server.poll() is not None:
            raise RuntimeError(f"PostgreSQL did not start:\n{(folder / 'log').read_text()[-3000:]}")
        try:
            psycopg.connect(url).close()
        except psycopg.OperationalError:
            return False
        return True

    wait_until(is_ready)
    return url


@pytest.fixture
def postgres():
    """The URL of an empty database."""
    if not (server := os.environ.get("TAMIS_TEST_POSTGRES")):
        require(find_initdb())
        server = start_server()
    name = unique("tamis")
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f'CREATE DATABASE "{name}"')
        yield make_url(server).set(database=name).render_as_string(hide_password=False)
        admin.execute(f'DROP DATABASE "{name}" WITH (FORCE)')


@pytest.fixture(params=["sqlite", "postgresql"])
def either_database(request, tmp_path):
    """A value for --db, of each kind in turn."""
    return request.getfixturevalue("postgres") if request.param == "postgresql" else str(tmp_path / "review.db")
