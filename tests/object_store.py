"""A real S3 server on loopback (SeaweedFS), behind a proxy that can cut connections or hold requests back.

Tests get the `bucket` fixture by importing it. Each test process has one server at most.
"""

import atexit
import contextlib
import functools
import json
import re
import secrets
import shutil
import socket
import socketserver
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest
import s3fs

from streams.files import remote
from tests.broker import CACHE, free_port, require, unique, wait_until

ACCESS_KEY, SECRET_KEY = "tamis", secrets.token_hex(16)
WEED = shutil.which("weed") or str(CACHE / "tools/bin/weed")


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), Relay)
        self.upstream = ("127.0.0.1", port)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.released = threading.Event()
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.faults = {}
        self.cuts = 0
        self.hold = None
        self.held = []
        self.released.set()

    def cut(self, request, after_bytes, times=float("inf")):
        """Cuts the connection of a request that matches, once so much of it and its response has passed."""
        self.faults[re.compile(request.encode(), re.DOTALL)] = [after_bytes, times]

    def hold_back(self, request):
        self.released.clear()
        self.hold = re.compile(request.encode())


class Relay(socketserver.BaseRequestHandler):
    fault, passed = None, 0

    def handle(self):
        with socket.create_connection(self.server.upstream) as upstream:
            responses = threading.Thread(target=self.pump, args=(upstream, self.request), daemon=True)
            responses.start()
            self.pump(self.request, upstream)
            responses.join()

    def pump(self, source, target):
        with contextlib.suppress(OSError):
            while piece := source.recv(16384):
                if source is self.request and re.match(rb"(GET|HEAD|PUT|POST|DELETE) /", piece):
                    self.start_request(piece)
                self.passed += len(piece)
                if self.fault and self.fault[1] > 0 and self.passed > self.fault[0]:
                    self.fault[1] -= 1
                    self.server.cuts += 1
                    break
                target.sendall(piece)
        for end in (source, target):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def start_request(self, head):
        proxy = self.server
        self.passed = 0
        self.fault = next((fault for request, fault in proxy.faults.items() if request.match(head)), None)
        if proxy.hold and proxy.hold.match(head):
            proxy.held.append(head.split()[1].decode())
            proxy.released.wait()


@functools.cache
def start_server():
    folder = Path(tempfile.mkdtemp(prefix="tamis-s3-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    user = {"credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}], "actions": ["Admin", "Read", "Write"]}
    (folder / "users.json").write_text(json.dumps({"identities": [{"name": "tamis", **user}]}))
    servers = ("master", "volume", "filer", "s3")
    ports = {f"{server}.port{kind}": free_port() for server in servers for kind in ("", ".grpc")}
    options = ports | {"dir": folder, "ip": "127.0.0.1", "s3.config": "users.json", "s3.port.iceberg": 0}
    options |= {"master.telemetry": "false", "master.peers": "none", "master.volumeSizeLimitMB": 64, "volume.max": 500}
    options |= {"volume.minFreeSpace": "1MiB", "filer.localSocket": "filer.sock", "s3.localSocket": "s3.sock"}
    with (folder / "log").open("w") as log:
        flags = [f"-{name}={value}" for name, value in options.items()]
        server = subprocess.Popen([WEED, "server", "-s3", *flags], cwd=folder, stdout=log, stderr=log)
    atexit.register(server.wait)
    atexit.register(server.kill)

    def is_ready():
        if server.poll() is not None:
            raise RuntimeError(f"SeaweedFS did not start:\n{(folder / 'log').read_text()[-3000:]}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", ports["s3.port"])) == 0

    wait_until(is_ready)
    return Proxy(ports["s3.port"])


class Bucket:
    def __init__(self, proxy):
        self.proxy, self.name = proxy, unique("tamis")
        self.url = f"s3://{self.name}"
        self.store = s3fs.S3FileSystem(use_listings_cache=False)
        self.store.mkdir(self.name)

    def put(self, key, content):
        self.store.pipe_file(f"{self.name}/{key}", content)
        return f"{self.url}/{key}"

    def get(self, key):
        return self.store.cat_file(f"{self.name}/{key}")

    def keys(self, folder=""):
        return sorted(key.removeprefix(f"{self.name}/") for key in self.store.find(f"{self.name}/{folder}"))


@pytest.fixture
def bucket(monkeypatch):
    """An empty bucket, and an environment that leads to it and to no other host or set of credentials."""
    require(WEED)
    proxy = start_server()
    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.delenv(name, raising=False)
    variables = {
        "AWS_ENDPOINT_URL": proxy.url,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": "/dev/null",
        "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
        "AWS_MAX_ATTEMPTS": "1",  # So that the retries under test are Tamis's own.
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(remote, "FIRST_WAIT_S", 0.01)
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
    s3fs.S3FileSystem.clear_instance_cache()
    yield Bucket(proxy)
    proxy.reset()
