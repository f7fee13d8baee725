"""A webhook's receiver, on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "T0KEN-in-the-url"


class Receiver(ThreadingHTTPServer):
    """`answer` gives the status for a body, or None to hang up. `bodies` are those that it has accepted."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook/{TOKEN}"
        self.answer = lambda body: 200
        self.answer_headers = {}
        self.bodies, self.paths = [], []

    def records(self):
        return [record for body in self.bodies for record in body["records"]]

    def ids(self):
        return [record_id for record in self.records() for record_id in record["ids"]]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.headers["Content-Type"] == "application/json"
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.answer(body)
        if status == 200:
            self.server.bodies.append(body)
        self.server.paths.append(self.path)
        if status:
            self.send_response(status)
            for name, value in {"Content-Length": "0", **self.server.answer_headers}.items():
                self.send_header(name, value)
            self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def receiving():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
