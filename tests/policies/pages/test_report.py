import json
import pickle

from lxml import html

from policies.pages.report import PageReport
from policies.pages.site_ranking import SiteRanking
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


def render(tmp_path, results, skipped=()):
    report = PageReport()
    report.skipped.update(skipped)
    for result in results:
        report.add(result)
    report.write(tmp_path / "report.html", POLICY)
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


def test_sites_are_ranked_by_pages_stopped_with_their_main_reason(tmp_path):
    results = [verdict("a", 0.9, url="https://shop.big.co.uk/")] * 3 + [verdict("b", 0.6, url="https://big.co.uk/")]
    results += [verdict("c", url="https://fine.org/")] * 9 + [verdict("d", 0.6, url="https://small.org/")]
    rows = render(tmp_path, results).xpath("//table[@class='sites']/tbody/tr")
    assert [row.xpath(".//text()[normalize-space()]") for row in rows] == [
        ["big.co.uk", "3 on shop.big.co.uk", "4", "4", "junk:spam (3)"],
        ["small.org", "1", "1", "maybe_junk:spam (1)"],
    ]


def test_a_large_site_is_found_among_more_sites_than_are_remembered():
    ranking = SiteRanking(max_sites=50)
    for n in range(3_000):
        ranking.add(f"{n}.org", f"{n}.org", "drop", "gone")
        if n > 2_000 and n % 5 == 0:
            ranking.add("late.org", f"{n}.late.org", "drop", "junk")
    [top] = ranking.most_stopped(1)
    assert (top.domain, ranking.is_exact) == ("late.org", False) and 150 < top.stopped <= 199
    assert len(pickle.dumps(ranking)) < 10_000


def test_reasons_for_drops_are_not_crowded_out_by_those_of_other_actions(tmp_path):
    noted = [verdict("a", action="review", reasons=[f"note:{n}"]) for n in range(40)] * 2
    page = render(tmp_path, [*noted, verdict("b", 0.9)])
    assert page.xpath("//section[h3='Reasons for drop']//th/text()") == ["junk:spam"]


def test_a_rare_reason_has_an_example_among_many_closer_calls(tmp_path):
    rare = verdict("rare", action="drop", reasons=["injection"], margin=0.14)
    page = render(tmp_path, [*[verdict("common", 0.71)] * 50, rare])
    assert page.xpath("//details[@class='card group']//summary//bdi[1]/text()")[:3] == ["common", "rare", "common"]


def test_a_close_call_names_its_other_action_and_opens_to_all_of_the_page(tmp_path):
    title, url, text = "T" * 900, "https://example.org/" + "u" * 900, "Line one.\n" + "word " * 9_000 + "End."
    passage = {"question": "injection", "part": "hidden_text", "text": HOSTILE}
    results = [verdict(title, 0.71, url=url, text=text, passages=[passage]), verdict("b", 0.47), verdict("c", 0.54)]
    first, second, third = render(tmp_path, results).xpath("//div[@class='card rows']/details")
    nearly = [row.xpath("summary/span[last()]/text()") for row in (first, second, third)]
    assert nearly == [["0.010 from review"], ["0.030 from review"], ["0.040 from keep"]]
    assert first.xpath(".//blockquote/text()") == [HOSTILE, text]
    assert first.xpath(".//dd/bdi/text()")[:2] == [title, url]


def test_only_a_screen_is_said_to_have_found_what_stopped_a_page(tmp_path):
    passages = [{"question": name, "part": "other_text", "text": "Home | About"} for name in ("harm", "injection")]

    def headings(gaps):
        page = render(tmp_path, [verdict("a", 0.71, passages=passages, gaps=gaps)])
        return page.xpath("//div[@class='card rows']//h3/text()")[:-1]

    unplaced = "The model does not say where, and its window held this other text"
    assert headings([]) == [f"Stopped for harm and injection. {unplaced}"]
    assert headings(["screened:injection"]) == [
        f"Stopped for harm. {unplaced}",
        "What stopped it: injection, in the other text",
    ]


def test_thresholds_are_drawn_only_for_the_policy_that_gave_the_verdicts(tmp_path):
    lines = "//section[starts-with(h3, 'kind: prob')]//line[@class='threshold']/title/text()"
    assert render(tmp_path, [verdict("a")]).xpath(lines) == ["maybe_junk", "wall, junk"]
    assert render(tmp_path, [verdict("a", policy="pages@other")]).xpath(lines) == []


def test_skipped_records_are_counted(tmp_path):
    for results in [], [verdict("a")]:
        assert "1,200 images" in render(tmp_path, results, skipped={"images": 1_200}).text_content()
