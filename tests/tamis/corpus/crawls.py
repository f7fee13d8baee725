"""Small crawls for the tests of shards, buckets and Ray."""

import gzip
import json
import random

import pytest

import tamis.models
from streams.forking import _apply
from tamis import sort_pages
from tests.tamis.commands import fake

PROSE = "The river rises in the hills and reaches the sea after two hundred miles of farmland. " * 4


def html(name, noise_bytes=0):
    noise = random.Random(name).randbytes(noise_bytes).hex()
    return f"<html><title>Page {name}</title><p>{name}: {PROSE}</p><script>'{noise}'</script></html>"


def jsonl(*names):
    return b"".join(json.dumps({"id": name, "html": html(name)}).encode() + b"\n" for name in names)


def warc_record(name, kind, content):
    head = (
        f"WARC/1.1\r\nWARC-Type: {kind}\r\nWARC-Record-ID: <{name}>\r\nWARC-Target-URI: https://example.org/{name}\r\n"
    )
    head += f"Content-Type: application/http; msgtype={kind}\r\nContent-Length: {len(content)}\r\n\r\n"
    return gzip.compress(head.encode() + content + b"\r\n\r\n", mtime=0)


def warc(*names, noise_bytes=0):
    """A request and a response for each name, which is the page's id."""
    return b"".join(
        warc_record(f"{name}-request", "request", b"GET / HTTP/1.1\r\n\r\n")
        + warc_record(name, "response", b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n" + body.encode())
        for name in names
        for body in [html(name, noise_bytes)]
    )


def save(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


class InProcessPool:
    """Extraction without its processes, which take a second to start and are not what these tests are about."""

    def __init__(self, function, *_, **__):
        self.function = function

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def map(self, items):
        return [_apply(self.function, item) for item in items]


@pytest.fixture
def sort(monkeypatch):
    """`sort_pages` with an instant model. `sort.read` has the title of each page that the model was shown."""

    def run(*arguments, **settings):
        run.read.clear()
        return sort_pages(*arguments, **{"extractor": "resiliparse"} | settings)

    def respond(model, request):
        run.read.append(request.state["title"].removeprefix("Page "))
        return answer(model, request)

    run.read, answer = [], fake.FakeModel.respond
    monkeypatch.setattr(fake.FakeModel, "respond", respond)
    monkeypatch.setattr(tamis.models, "load_model", fake.load_model)
    monkeypatch.setattr("policies.pages.sorter.ProcessPool", InProcessPool)
    return run
