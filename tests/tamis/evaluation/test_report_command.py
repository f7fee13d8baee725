from pathlib import Path

from lxml import html

import tamis.commands.report  # noqa: F401
from tests.tamis.evaluation.rig import run

STORED = Path(__file__).parents[1] / "stored_by_0_1_0"


def test_stored_verdicts_give_one_report_from_either_format_and_a_broken_line_is_shown(tmp_path):
    for name in "verdicts.jsonl", "verdicts.parquet":
        assert run("report", STORED / name, "-o", tmp_path / f"{name}.html").exit_code == 0
    from_lines, from_parquet = (html.parse(path).getroot() for path in sorted(tmp_path.glob("*.html")))
    for part in "//strong", "//line[@class='threshold']", "//summary":
        texts = [[node.text_content() for node in page.xpath(part)] for page in (from_lines, from_parquet)]
        assert texts[0] == texts[1] != []

    (broken := tmp_path / "broken.jsonl").write_bytes((STORED / "verdicts.jsonl").read_bytes() + b'{"cut')
    assert run("report", broken, "-o", tmp_path / "broken.html").exit_code == 1
    assert "broken JSON" in (tmp_path / "broken.html").read_text()
    assert run("report", broken, "-o", broken).exit_code == 2


def test_verdicts_of_other_records_are_refused(tmp_path):
    policy = "--policy", STORED / "tickets.yaml"
    result = run("report", STORED / "tickets.verdicts.jsonl", *policy, "-o", tmp_path / "report.html")
    assert result.exit_code == 2 and "this report is of pages" in result.stderr
