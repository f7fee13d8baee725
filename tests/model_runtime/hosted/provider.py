"""A hosted API on loopback, with whatever faults a test gives it."""

import json
import threading
import time
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Seen(NamedTuple):
    path: str
    authorization: str | None
    body: dict
    time: float
    headers: Message


def good_answer(question):
    if question["type"] == "noul":
        return {"type": "noul", "noul": 0.25}
    if question["type"] == "locate":
        return {"type": "locate", "spans": []}
    if question["type"] == "list":
        return {"type": "list", "value": None}
    options = question["criteria"]
    keys = options if question["type"] == "choice" else map(str, range(len(options)))
    return {"type": question["type"], "probabilities": dict.fromkeys(keys, 1 / len(options))}


def good(body):
    questions = body.get("questions") or body["fields"]
    answers = {name: good_answer(question) for name, question in questions.items()}
    return 200, {"model": body["model"], "answers": answers, "usage": {"input_tokens": 7}}


class Provider(ThreadingHTTPServer):
    """`reply(body)` gives a status, a body and perhaps headers, or None to hang up. `on_probe` answers probes."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reply = self.on_probe = good
        self.models = None
        self.seen, self.probes = [], []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def answer(self, **answers):
        self.reply = lambda body: (200, {"answers": answers})

    def script(self, *replies):
        """These replies in turn, then good ones."""
        pending = list(replies)
        self.reply = lambda body: pending.pop(0) if pending else good(body)

    def handle_error(self, request, client_address):
        pass  # A client that has timed out is gone.


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send(*((200, self.server.models) if self.server.models else (404, b"")))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        probe = "probe" in (body.get("questions") or body["fields"])
        seen = Seen(self.path, self.headers["Authorization"], body, time.monotonic(), self.headers)
        (self.server.probes if probe else self.server.seen).append(seen)
        if reply := (self.server.on_probe if probe else self.server.reply)(body):
            self.send(*reply)

    def send(self, status, body, headers=None):
        self.send_response(status)
        for header in (headers or {}).items():
            self.send_header(*header)
        self.end_headers()
        for piece in body() if callable(body) else [body if isinstance(body, bytes) else json.dumps(body).encode()]:
            self.wfile.write(piece)

    def log_message(self, *arguments):
        pass
