import json
import pickle

from lxml import html

from policies.pages.report import PageReport
from policies.report.tallies import Breakdown, Histogram, Lowest
from streams.messages import DeadLetter
from tests.policies.scripted import POLICY, stored

HOSTILE = "\"'></bdi><script>alert(1)</script><img src=x>{{ 7 * 7 }}"


def verdict(title, spam=0.0, **fields):
    answers = stored(kind={"spam": spam})
    action, reasons, margin = POLICY.decide(answers, {})
    return json.dumps(
        {
            "id": title,
            "url": title,
            "title": title,
            "text": title,
            "language": "en",
            "pii": [],
            "source": {"path": title},
        }
        | {"action": action, "reasons": reasons, "answers": answers, "margin": margin}
        | {"unanswered": [], "asked": POLICY.digests, "model": "m", "policy": POLICY.id}
        | fields
    ).encode()


def render(tmp_path, results):
    report = PageReport()
    for result in results:
        report.add(result)
    report.write(tmp_path / "report.html")
    return html.parse(tmp_path / "report.html").getroot()


def test_counts_histograms_and_closest_calls(tmp_path):
    dead = DeadLetter(reasons=["not JSON"], source={"line": 3}).result().value
    page = render(tmp_path, [verdict("far"), verdict("near", 0.45), verdict("nearest", 0.71), dead])
    assert page.findtext(".//h1") == "4 pages sorted"
    assert [tile.text.strip() for tile in page.iter("strong")] == ["2", "0", "0", "0", "1", "1"]
    assert page.xpath("//section[h3='Pages by kind']//tr/*/text()[normalize-space()]") == ["useful", "2", "spam", "1"]
    assert page.xpath("//section[h3='Pages by topic']")
    assert "0.70 to 0.75, drop: 1" in page.xpath("//svg//title/text()")
    assert page.xpath("//div[@class='card rows']//summary//bdi[1]/text()") == ["nearest", "near", "far"]


def test_page_text_stays_text_and_nothing_is_loaded(tmp_path):
    page = render(tmp_path, [verdict(HOSTILE, reasons=[HOSTILE], model=HOSTILE, language=HOSTILE)])
    assert HOSTILE in page.text_content()
    assert not page.xpath("//script | //img | //*[@href or @src]")


def test_an_empty_run_has_a_report(tmp_path):
    assert "no pages" in render(tmp_path, []).text_content()


def test_memory_does_not_grow_with_the_run():
    breakdown, histogram, lowest = Breakdown(max_labels=10), Histogram(), Lowest(3)
    for n in range(5_000):
        breakdown.add(str(n), "keep")
        histogram.add(n / 4_999, "keep")
        lowest.add(abs(n - 100), lambda n=n: n)
    assert lowest.items() == [100, 99, 101]
    assert [groups.total() for _, groups in breakdown.rows(3)] == [1, 1, 4_998]
    assert len(pickle.dumps([breakdown, histogram])) < 2_000
