import json
from pathlib import Path

import lxml.html
from hypothesis import given, settings
from hypothesis import strategies as st

from rules.delivery.lines import json_line
from rules.delivery.ocsf import detection_finding
from rules.delivery.report import write_findings_report
from rules.delivery.rows import row_of
from rules.delivery.sarif import sarif_log
from rules.delivery.summary import Summary, summary_text
from tests.rules.delivery.records import ERROR, RULES, SECRET, records_of


def summary_of(records, min_severity="info"):
    summary = Summary(len(RULES), min_severity)
    for record in records:
        summary.add(row_of(record))
    return summary


def test_the_summary_folds_repeats_and_puts_the_worst_first():
    records = [*records_of("peek", "peek", "$x"), *records_of("wipe a", "wipe b", "wipe b", session="s2", path="b")]
    reason = records[2]["reasons"][0]
    assert summary_text(summary_of([*records, ERROR]), 80).strip().splitlines() == [
        "By rule",
        "      3  CRITICAL  wipe: Disk wiped",
        "             2 ×   wipe b",
        "             1 ×   wipe a",
        "      2  LOW       peek: A peek",
        "             2 ×   peek",
        "",
        "Not fully analysed",
        f"      1  {reason}",
        "             1 ×   $x",
        "",
        "By session",
        "      3  s2: 3 critical",
        "         b",
        "      3  s1: 2 low, 1 not analysed",
        "         logs/a b.jsonl",
        "",
        "Findings from 3 rules: 5 (3 critical, 2 low)",
        "Events not fully analysed: 1",
        "Files not fully read: 1",
    ]


def test_findings_under_the_minimum_are_still_counted():
    summary = summary_of(records_of("peek", "wipe"), "high")
    assert "Left out by --min-severity: 1 low" in summary_text(summary, 80)
    assert (summary.findings_from("low"), summary.findings_from("medium")) == (2, 1)


@given(st.text(st.sampled_from("a \x1b\x07\r\n\x7f\x9b\u202e\u2028é界"), max_size=200))
@settings(max_examples=25)
def test_no_control_character_of_a_log_reaches_the_terminal(text):
    records = records_of(f"wipe '{text}'", f"$x '{text}'", session=text, path=text)
    assert summary_text(summary_of(records), 80).replace("\n", "").isprintable()
    assert summary_text(summary_of(records), 80).count("\n") <= 16
    for record in records:
        assert json_line(record).decode()[:-1].isprintable() and json.loads(json_line(record)) == record


def test_the_report_shows_a_logs_markup_as_text_and_masks_secrets(tmp_path):
    markup = "</pre><script>alert(1)</script><img src=x>"
    records = records_of(
        f"wipe '{markup}\u202e' {SECRET}", "$x", "look", "send", session=markup + " " + SECRET, path=markup
    )
    write_findings_report(tmp_path / "r.html", summary_of([*records, ERROR]), RULES, ["Read 4 events", markup])
    page = lxml.html.parse(tmp_path / "r.html").getroot()
    text = page.text_content()
    assert not page.xpath("//script | //img | //link") and SECRET not in text and "\u202e" not in text
    assert page.xpath("//h1/text()") == ["2 findings"] and markup in page.xpath("//pre/text()")[0]
    assert all(shown in text for shown in ("Not fully analysed", "$x", "line 9: torn", "T1552.001"))


def test_sarif_has_what_github_needs_for_each_kind_of_record():
    records = [*records_of("look", "$x", "send [a](https://x.example) {0}", "wipe"), ERROR]
    log = sarif_log(records, RULES, ["Read 4 events"], "1.0")
    (run,) = log["runs"]
    rules, results = run["tool"]["driver"]["rules"], run["results"]
    assert log["version"] == "2.1.0" and log["$schema"].endswith("sarif-schema-2.1.0.json")
    assert all(rule[part]["text"] for rule in rules for part in ("shortDescription", "fullDescription", "help"))
    assert all(rules[result["ruleIndex"]]["id"] == result["ruleId"] for result in results)
    assert len({result["partialFingerprints"]["primaryLocationLineHash"] for result in results}) == len(results)
    by_rule = {result["ruleId"]: result for result in results}
    assert (by_rule["tamis.not_analysed"]["level"], by_rule["tamis.not_read"]["level"]) == ("warning", "error")
    assert float(rules[by_rule["wipe"]["ruleIndex"]]["properties"]["security-severity"]) > 9
    place = {"artifactLocation": {"uri": "logs/a%20b.jsonl"}, "region": {"startLine": 4}}
    assert by_rule["wipe"]["locations"] == [{"physicalLocation": place}]


def test_sarif_keeps_the_logs_text_as_text_and_points_at_each_step():
    records = records_of("look", "send '[a](https://x.example) {0}'", path=str(Path.cwd().parent / "far#.jsonl"))
    (result,) = sarif_log(records, RULES, ["Read"], "1.0")["runs"][0]["results"]
    assert result["message"]["text"] == r"Looked, then sent: send '\[a\](https\[:\]//x.example) {{0}}'"
    (step,) = result["relatedLocations"]
    assert step["physicalLocation"]["region"] == {"startLine": 1}
    assert step["physicalLocation"]["artifactLocation"]["uri"] == (Path.cwd().parent / "far#.jsonl").as_uri()


def test_ocsf_findings_have_the_required_attributes_and_gaps_an_unknown_severity():
    endpoint = {"hostname": "box", "username": "me"}
    records = [*records_of("wipe a", "$x", timestamp="2026-03-01T10:00:00Z", endpoint=endpoint), ERROR]
    finding, *gaps = everything = [detection_finding(record, "1.0") for record in records]
    for event in everything:
        assert (event["category_uid"], event["class_uid"], event["activity_id"], event["type_uid"]) == (
            2,
            2004,
            1,
            200401,
        )
        assert event["finding_info"]["uid"] and event["finding_info"]["title"] and isinstance(event["time"], int)
        assert event["metadata"]["version"] == "1.3.0" and event["metadata"]["product"]["vendor_name"]
    assert (finding["severity_id"], finding["time"]) == (5, 1_772_359_200_000)
    assert finding["finding_info"]["uid"] == records[0]["finding_id"]
    assert (finding["device"]["hostname"], finding["actor"]["user"]["name"]) == ("box", "me")
    assert finding["evidences"][0]["process"]["cmd_line"] == "wipe a"
    tactic, technique = finding["finding_info"]["attacks"]
    assert (tactic["tactic"]["uid"], technique["technique"]["uid"]) == ("TA0006", "T1552")
    assert technique["sub_technique"]["uid"] == "T1552.001"
    assert [(gap["severity_id"], *gap["finding_info"]["types"]) for gap in gaps] == [(0, "not_analysed"), (0, "error")]
