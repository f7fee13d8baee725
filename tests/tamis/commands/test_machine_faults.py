"""A run that cannot work says why, exits with 2 and leaves the output alone. A file size limit fills the disk."""

import gzip
import os
import resource
import subprocess
import sys
from functools import partial

import pytest

from tests.streams.agents.logs import write
from tests.tamis.commands.test_file_commands import FAKE, QUICK, ROOT, page

EARLIER = "the results of an earlier run\n"
UNPACKING = "the language model cannot be unpacked in"


@pytest.fixture
def output(tmp_path):
    (tmp_path / "out.jsonl").write_text(EARLIER)
    return tmp_path / "out.jsonl"


@pytest.fixture
def run(tmp_path):
    def run(*command, max_file_bytes=resource.RLIM_INFINITY):
        return subprocess.run(
            command,
            cwd=ROOT,
            env=os.environ | {"TMPDIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes)),
            capture_output=True,
            text=True,
            timeout=120,
        )

    return run


def test_a_full_temporary_folder_stops_a_run(run, tmp_path, output):
    crawl = write(tmp_path / "in.jsonl", page(0))
    done = run(*FAKE, "pages", crawl, "-o", output, *QUICK, max_file_bytes=16 << 20)
    assert (done.returncode, output.read_text()) == (2, EARLIER)
    assert f"{UNPACKING} {tmp_path}: File too large" in done.stderr


def test_a_full_temporary_folder_stops_the_server_before_it_is_ready(run):
    done = run(*FAKE, "serve", "--host", "127.0.0.1", "--port", "0", *QUICK, max_file_bytes=16 << 20)
    assert done.returncode == 2
    assert UNPACKING in done.stderr
    assert "started" not in done.stderr


@pytest.mark.parametrize("to_spool", [False, True])
def test_a_full_disk_is_named_and_publishes_nothing(run, tmp_path, output, to_spool):
    write = "Spool(bytes).add(bytes(2000))" if to_spool else "output.file.write(bytes(2000))"
    program = (
        "import pathlib, sys\n"
        "from streams.files.spool import Spool\n"
        "from streams.files.writers import open_output\n"
        f"with open_output(pathlib.Path(sys.argv[1]), None) as output: {write}"
    )
    done = run(sys.executable, "-c", program, output, max_file_bytes=1000)
    assert done.stderr.endswith(f"File too large: '{tmp_path if to_spool else output}'\n")
    assert (list(tmp_path.iterdir()), output.read_text()) == ([output], EARLIER)


def test_a_run_that_reads_nothing_leaves_the_output_alone(run, tmp_path, output):
    (tmp_path / "crawl").mkdir()
    (tmp_path / "crawl/a.arc.gz").write_bytes(gzip.compress(b"filedesc://a.arc"))
    (tmp_path / "crawl/b.warc").write_text("Access denied")
    done = run(*FAKE, "pages", tmp_path / "crawl", "-o", output, "--report", tmp_path / "report.html", *QUICK)
    assert (done.returncode, output.read_text()) == (2, EARLIER)
    assert "tamis: no input could be read: the file is ARC" in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["crawl", "out.jsonl"]


def test_an_input_without_pages_replaces_no_results(run, tmp_path, output):
    (tmp_path / "empty.jsonl").touch()
    command = (*FAKE, "pages", tmp_path / "empty.jsonl", *QUICK)
    done = run(*command, "-o", output, "--report", tmp_path / "report.html")
    assert (done.returncode, output.read_text()) == (2, EARLIER)
    assert "out.jsonl was left as it is: the inputs hold no pages" in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty.jsonl", "out.jsonl"]
    assert run(*command, "-o", tmp_path / "new.jsonl").returncode == run(*command).returncode == 0
    assert (tmp_path / "new.jsonl").read_text() == ""
