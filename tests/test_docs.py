import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", README, re.DOTALL)


@pytest.fixture
def run(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "TAMIS_MODEL": "starter"}
    return lambda *command: subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)


def test_the_readmes_commands_run_as_written(run, tmp_path):
    (commands,) = (block for block in blocks("sh") if block.startswith("tamis"))
    assert '"rule_id"' in run("bash", "-ec", commands)
    assert (tmp_path / "again.jsonl").read_text().count("\n") == (tmp_path / "verdicts.jsonl").read_text().count("\n")
    assert "keep_unchecked" in (tmp_path / "report.html").read_text()


def test_the_demo_shows_seven_answers_a_masked_name_and_a_stopped_injection(run):
    run("tamis", "pages", "examples/crawl", "-o", "verdicts.jsonl", "--workers", "1")
    lines = run("python", "examples/show_verdicts.py", "verdicts.jsonl").splitlines()
    [row] = (line.split() for line in lines if line.startswith("sourdough "))
    assert len(row) == 9 and "-" not in row
    assert "kettles is dropped for an injection." in lines
    assert "[ADDRESS]. Ask for [NAME], or ring me first on [PHONE]." in lines[-1]


def test_the_readmes_python_runs_as_written(run):
    actions = {line.split()[0] for line in run("python", "-c", *blocks("python")).splitlines()}
    assert actions == {"keep_unchecked", "drop", "retry"}


def test_the_readme_names_real_make_targets():
    targets = re.findall(r"^make ([\w-]+)", README, re.MULTILINE)
    assert targets == ["demo", "demo-audit", "test"]
    assert all(f"\n{target}:" in (ROOT / "Makefile").read_text() for target in targets)


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
