import json
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

import tamis.commands.curate
import tamis.commands.eval
import tamis.commands.redecide
import tamis.commands.rollouts
import tamis.models
from tamis.cli import app
from tests.streams.agents.logs import write
from tests.tamis.sessions.scripted import Scripted


@pytest.fixture
def models(monkeypatch):
    """Scripted models by name. Any other name loads the real one."""
    known, load = {None: Scripted()}, tamis.models.load_model
    monkeypatch.setattr(tamis.models, "load_model", lambda settings: known.get(settings.model) or load(settings))
    return known


@pytest.fixture
def run(tmp_path, monkeypatch, models):
    """Runs a command in a scratch folder. Dictionaries among the arguments become the lines of log.jsonl."""
    monkeypatch.chdir(tmp_path)

    def run(command, *arguments, status=0):
        records = [each for each in arguments if isinstance(each, dict)]
        words = [str(each) for each in arguments if not isinstance(each, dict)]
        log = [write(tmp_path / "log.jsonl", *records).name] if records else []
        done = CliRunner().invoke(app, [command, *log, *words], catch_exceptions=False)
        assert done.exit_code == status, done.stderr
        lines = [json.loads(line) for line in done.stdout_bytes.splitlines()]
        return SimpleNamespace(lines=lines, ids=[line.get("id") for line in lines], said=" ".join(done.stderr.split()))

    return run
