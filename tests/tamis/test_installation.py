import json
import os
import shlex
import subprocess
import sys
import tomllib
from importlib.metadata import PathDistribution
from pathlib import Path
from unittest import mock

import pytest

import tamis
from tamis import installation, models
from tamis.settings import ModelSettings

ROOT = Path(__file__).parents[2]
LOG = str(ROOT / "examples/audit/events.jsonl")
WITHOUT_TORCH = "import sys; sys.modules.update(torch=None, triton=None, fla=None); "
METADATA = """Name: tamis
Requires-Dist: numpy>=2; python_version >= '3'
Requires-Dist: torch>=2.11; extra == 'decider'
Requires-Dist: ray; extra == 'ray'
"""


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)


def command_without_torch(*arguments):
    return python("-c", WITHOUT_TORCH + "import tamis.cli; tamis.cli.main()", *arguments)


def test_the_base_install_names_no_library_that_brings_torch():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert not [name for name in project["dependencies"] if name.startswith(("torch", "triton", "flash", "ray"))]
    assert project["optional-dependencies"].keys() == {"decider", "train", "ray", "all", "dev"}


def test_pages_and_rules_run_without_torch():
    assert '"keep_unchecked"' in command_without_torch("pages", ROOT / "examples/crawl").stdout
    assert (
        '"finding"' in command_without_torch("rules", "scan", LOG, "--rules-dir", ROOT / "examples/audit/rules").stdout
    )


@pytest.mark.parametrize("arguments", [["decide", ROOT / "examples/requests.jsonl"], ["verify"]])
def test_a_command_that_needs_decider_prints_the_install_command(arguments, tiny_checkpoint):
    for model in "flash", tiny_checkpoint:
        done = command_without_torch(*arguments, "--model", model)
        assert done.returncode == 2
        assert done.stderr.splitlines() == [f"tamis: Decider {installation.missing_extra('decider')}"]


def test_training_prints_its_own_install_command():
    done = command_without_torch("train", "decider", "examples.jsonl", "--model", "flash", "-o", "out")
    assert (done.returncode, done.stderr) == (2, f"tamis: training {installation.missing_extra('train')}\n")


@pytest.mark.parametrize(("gpus", "device", "is_named"), [(1, None, True), (1, "cpu", False), (0, None, False)])
def test_the_line_that_names_the_model_says_when_a_gpu_lacks_the_extra(monkeypatch, capsys, gpus, device, is_named):
    monkeypatch.setattr(models, "has_extra", lambda extra: False)
    monkeypatch.setattr(models, "_gpu_count", lambda: gpus)
    assert models.choose_model(ModelSettings(device=device)) == "starter"
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith(installation.install_command("decider")) is is_named


def test_a_service_with_a_gpu_and_no_extra_does_not_blame_the_driver(monkeypatch):
    monkeypatch.setattr(models, "has_extra", lambda extra: False)
    monkeypatch.setattr(models, "_gpu_count", lambda: 1)
    with pytest.raises(tamis.ModelError, match="`decider` extra"):
        models.choose_model(ModelSettings(), service=True)


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ({"url": ROOT.as_uri(), "dir_info": {"editable": True}}, ["--editable", f"{ROOT}[decider]"]),
        ({"url": ROOT.as_uri(), "dir_info": {}}, [f"tamis[decider] @ {ROOT.as_uri()}"]),
        (
            {"url": "https://git.example/tamis", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            ["tamis[decider] @ git+https://git.example/tamis@abc"],
        ),
        ({"url": "file:///deleted/tamis.whl", "archive_info": {}}, ["torch>=2.11"]),
        (None, ["torch>=2.11"]),
    ],
)
def test_the_install_command_follows_where_tamis_came_from(tmp_path, origin, expected):
    (tmp_path / "METADATA").write_text(METADATA)
    if origin:
        (tmp_path / "direct_url.json").write_text(json.dumps(origin))
    with mock.patch("importlib.metadata.distributions", return_value=[PathDistribution(tmp_path)]):
        words = shlex.split(installation.install_command("decider"))
    assert sys.executable in words
    assert words[-len(expected) :] == expected


@pytest.mark.parametrize(
    ("file", "call"),
    [
        ("rules.py", f"scan_logs({LOG!r})"),
        ("rules/__init__.py", f"audit_logs({LOG!r}, db='review.db')"),
        ("policies.py", "sort_pages([])"),
        ("streams.py", "sort_pages([])"),
        ("model_runtime.py", "load('starter')"),
    ],
)
def test_a_users_module_in_the_way_is_named(tmp_path, file, call):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).touch()
    last_line = python("-c", f"import tamis; tamis.{call}", cwd=tmp_path).stderr.splitlines()[-1]
    assert last_line.startswith(f"ImportError: {tmp_path / file} hides")


def test_every_module_in_the_way_is_named_at_once(tmp_path):
    files = [tmp_path / "rules.py", tmp_path / "policies.py"]
    for file in files:
        file.touch()
    last_line = python("-c", f"import tamis; tamis.scan_logs({LOG!r})", cwd=tmp_path).stderr.splitlines()[-1]
    assert all(f"{file} hides" in last_line for file in files)


def test_a_folder_of_rules_is_not_in_the_way_nor_is_a_module_that_the_call_does_not_need(tmp_path):
    (tmp_path / "rules").mkdir()
    assert python("-c", f"import tamis; tamis.scan_logs({LOG!r})", cwd=tmp_path).returncode == 0
    (tmp_path / "rules.py").touch()
    assert python("-c", "import tamis; tamis.sort_pages([], model='starter')", cwd=tmp_path).returncode == 0


def test_the_command_works_beside_modules_with_the_names_of_its_packages(tmp_path):
    for package in installation.PACKAGES:
        (tmp_path / f"{package}.py").write_text("raise SystemExit('imported')")
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path)}}
    assert python("-m", "tamis", "rules", "scan", LOG, **options).returncode == 0
    assert '"drop"' in python("-m", "tamis", "pages", ROOT / "examples/crawl", "--model", "starter", **options).stdout
