"""Follows docs/scrapy.md as it is written, on a site served from this process."""

import re
import shlex
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import tamis.commands.pages  # noqa: F401
from tests.tamis.corpus.export.rig import read
from tests.tamis.evaluation import rig
from tests.tamis.loading import offline_datasets

ROOT = Path(__file__).parents[4]
GUIDE = (ROOT / "docs/scrapy.md").read_text()


def example(name):
    return re.sub(r'href="[^"]*"', 'href="/"', (ROOT / f"examples/crawl/{name}.html").read_text())


ARTICLE = example("sourdough")
SITE = {
    "/sourdough": (200, ARTICLE),
    "/sourdough?from=feed": (200, ARTICLE),
    "/sourdough/mobile": (200, ARTICLE.replace("It is rarely dead. ", "")),
    "/tea": (200, example("green-tea")),
    "/marees": (200, example("marees")),
    "/members": (403, example("challenge")),
    "/gone": (404, "<title>Not found</title><p>There is no such page."),
}
SITE["/"] = (200, "<title>Index</title>" + "".join(f'<li><a href="{path}">{path}</a>' for path in [*SITE, "/private"]))
SITE["/private"] = (200, example("small-ad"))


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        status, html = SITE.get(self.path, (404, ""))
        self.send_response(status)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        if self.path == "/private":
            self.send_header("X-Robots-Tag", "noindex")
        self.end_headers()
        self.wfile.write(html.encode())


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)


def run_tamis(command):
    """Gives the summary."""
    result = rig.run(*shlex.split(command)[1:], env={"TAMIS_MODEL": "starter", "TAMIS_WORKERS": "1"})
    assert result.exit_code == 0, result.stderr
    return result.stderr


def run_scrapy(command):
    flags = ["-s", "TELNETCONSOLE_ENABLED=0", "-s", "REMOTE_CONTROL_ENABLED=0"]
    subprocess.run([sys.executable, "-m", *shlex.split(command), *flags], env={}, check=True)


def test_the_guide_leads_from_a_site_to_a_markdown_data_set(site, tmp_path, capsys):
    spider, load = blocks("python")
    crawl, sort, export, retry = blocks("sh")
    Path("site_spider.py").write_text(spider)
    run_scrapy(crawl.replace("https://example.org/", site) + " -O pages.json -O pages.csv")
    run_tamis(sort)
    assert run_tamis(export) == blocks("text")[0]
    with offline_datasets(tmp_path):
        exec(load)
    headings = dict(line.split(" ", 1) for line in capsys.readouterr().out.splitlines())
    assert sorted(headings) == [f"{site}marees", f"{site}sourdough", f"{site}tea"]
    assert headings[f"{site}sourdough"] == "# Why a sourdough starter goes quiet in winter"
    assert {line["kept"]["url"] for line in read("duplicates.jsonl")} == {f"{site}sourdough"}
    run_tamis(retry)
    assert [page["metadata"]["url"] for page in read("retry.jsonl")] == [f"{site}members"]

    Path("pages.json").write_bytes(Path("pages.json").read_bytes() * 2)  # As `-o` appends.
    run_tamis("tamis pages pages.json pages.csv --text-format markdown -o others.jsonl")
    expected, others = (
        [(verdict["url"], verdict["action"], verdict["text"]) for verdict in read(name)]
        for name in ("verdicts.jsonl", "others.jsonl")
    )
    assert others == expected * 3
