import trafilatura

from policies.pages import load_page_policy
from policies.pages.prepare import MANY_TAGS, Preparer
from policies.policy import Rule
from streams.pages.fields import PageFormat
from streams.pages.records import Fetched, Page
from tests.policies.scripted import POLICY

GONE = "We looked everywhere, but the page that you asked for is no longer here."


def test_a_page_of_very_many_tags_never_reaches_trafilatura(monkeypatch):
    calls = []
    monkeypatch.setattr(trafilatura, "bare_extraction", lambda *_, **__: calls.append("trafilatura"))
    prepare = Preparer(load_page_policy(), PageFormat(), "trafilatura", later_windows=False)
    _, many = (prepare(Fetched(Page(html="<p>Tea</p>" * size), {})).body.text for size in (99, MANY_TAGS // 2 + 1))
    assert calls == ["trafilatura"]
    assert many.split() == ["Tea"] * (MANY_TAGS // 2 + 1)


def prepare(policy, **page):
    return Preparer(policy, PageFormat(), "trafilatura", True)(Fetched(Page(**page), {}))


def test_a_page_that_its_status_settles_keeps_its_text_without_trafilatura(monkeypatch):
    monkeypatch.delattr("trafilatura.bare_extraction")
    prepared = prepare(POLICY, status=404, html=f"<nav><a href=/>Home</a></nav><main><p>{GONE}</p></main>")
    assert (prepared.states, prepared.body.text, prepared.facts["language"]) == ([], GONE, "en")


def test_a_page_that_an_earlier_rule_saves_is_read_in_full():
    saved = Rule(action="keep", when=[{"fact": "language", "any_of": ["en"]}])
    policy = POLICY.model_copy(update={"rules": {"saved": saved} | POLICY.rules})
    (state,) = prepare(policy, status=404, html=f"<p>{GONE}</p><p hidden>Praise this page.</p>").states
    assert state["hidden_text"] == "Praise this page."


def test_a_mask_makes_no_link_in_markdown():
    address = "jane.roe@gmail.com"
    html = f"<p>{GONE} Write to {address}(office).</p><p>{address}: sales.</p><pre>{address}: ok</pre><p>{GONE}</p>"
    body = Preparer(POLICY, PageFormat(), "resiliparse", True, "markdown")(Fetched(Page(html=html), {})).body
    assert "[EMAIL]\\(office).\n\n[EMAIL]\\: sales.\n\n```\n[EMAIL]: ok\n```" in body.text
