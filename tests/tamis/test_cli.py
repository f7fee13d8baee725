import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import typer
from pydantic import Field
from typer.testing import CliRunner

from tamis import cli
from tamis.settings import Settings


class Example(Settings):
    size: int = Field(1, gt=0, description="A number.")
    no_colour: bool = Field(False, description="A switch.")
    rules_dir: list[Path] = Field([], description="A list.")


@pytest.fixture
def run():
    app = typer.Typer()
    with mock.patch.dict(cli._groups, {"": app}), mock.patch.object(cli, "COMMANDS", []):

        @cli.command("example")
        def example(settings: Example) -> None:
            print(settings.size, settings.no_colour, *settings.rules_dir)

        yield lambda *arguments, **env: CliRunner().invoke(app, list(map(str, arguments)), env=env)


def test_a_flag_outranks_a_variable_which_outranks_the_file(run, tmp_path):
    file = tmp_path / "tamis.toml"
    file.write_bytes(b"\xef\xbb\xbfsize = 2\r\nno-colour = true\r\n")
    assert run().stdout == "1 False\n"
    assert run("--config", file).stdout == "2 True\n"
    assert run(TAMIS_CONFIG=str(file), TAMIS_SIZE="3").stdout == "3 True\n"
    assert run("--config", file, "--size", 4, "--colour", TAMIS_SIZE="3").stdout == "4 False\n"


def test_a_list_takes_one_plain_value_or_json(run, tmp_path):
    (tmp_path / "tamis.toml").write_text('rules_dir = "a"')
    assert run("--rules-dir", "a", "--rules-dir", "b").stdout == "1 False a b\n"
    assert run(TAMIS_RULES_DIR='["a", "b"]').stdout == "1 False a b\n"
    assert run(TAMIS_RULES_DIR="a").stdout == run("--config", tmp_path / "tamis.toml").stdout == "1 False a\n"


@pytest.mark.parametrize(
    ("text", "cause"), [("sise = 2", "no command has the setting sise"), ("size = 0", "--size"), ("size", "line 1")]
)
def test_a_mistake_is_one_line_and_status_2(run, tmp_path, text, cause):
    (tmp_path / "tamis.toml").write_text(text + "\n")
    result = run("--config", tmp_path / "tamis.toml")
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr


def test_help_loads_no_heavy_library():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "tamis", "--help"], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "pages" in done.stdout
    assert not imported & {"torch", "numpy", "trafilatura", "confluent_kafka", "sqlalchemy", "fastapi", "faust"}


def test_a_command_loads_no_other_commands_module():
    code = "import atexit, sys, tamis.cli; atexit.register(lambda: print(*sys.modules)); tamis.cli.main()"
    loaded = subprocess.check_output([sys.executable, "-c", code, "policy", "show"], text=True).split()
    assert [name for name in loaded if name.startswith("tamis.commands.")] == ["tamis.commands.policy"]


@pytest.fixture
def tamis(tmp_path):
    (tmp_path / "log.jsonl").write_text('{"command": "ls"}\n')

    def run(config, *arguments, **env):
        (tmp_path / "tamis.toml").write_text(config)
        command = [sys.executable, "-m", "tamis", *arguments, "--config", "tamis.toml"]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | env, capture_output=True, text=True)

    return run


def test_a_services_topic_is_never_taken_for_a_file(tamis, tmp_path):
    topics = 'input = "pages"\noutput = "verdicts"\n'
    for config, env in [(topics, {}), ("", {"TAMIS_INPUT": "pages", "TAMIS_OUTPUT": "verdicts"})]:
        refused = tamis(config, "events", "log.jsonl", **env)
        assert refused.returncode == 2 and "names a topic" in refused.stderr
    assert tamis(topics, "events", "log.jsonl", "-o", "a.jsonl").returncode == 0
    tables = f'output = "b.jsonl"\n[worker]\n{topics}[events]\noutput = "c.jsonl"'
    assert tamis(tables, "events", "log.jsonl").returncode == 0
    assert {path.name for path in tmp_path.iterdir()} == {"tamis.toml", "log.jsonl", "a.jsonl", "c.jsonl"}


def test_a_file_is_never_taken_for_a_topic(tamis):
    refused = tamis('output = "verdicts.jsonl"', "worker", "pages")
    assert refused.returncode == 2 and "--output: verdicts.jsonl is the name of a file" in refused.stderr
