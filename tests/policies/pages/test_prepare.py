import trafilatura

from policies.pages import load_page_policy
from policies.pages.prepare import MANY_TAGS, Preparer
from streams.pages.fields import PageFormat
from streams.pages.records import Fetched, Page


def test_a_page_of_very_many_tags_never_reaches_trafilatura(monkeypatch):
    monkeypatch.setattr(trafilatura, "extract", lambda *_, **__: "By trafilatura")
    prepare = Preparer(load_page_policy(), PageFormat(), "trafilatura", later_windows=False)
    few, many = (prepare(Fetched(Page(html="<p>Tea</p>" * size), {})).body.text for size in (9, MANY_TAGS // 2 + 1))
    assert few == "By trafilatura"
    assert many.split() == ["Tea"] * (MANY_TAGS // 2 + 1)
