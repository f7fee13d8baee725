import json
import unicodedata

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from policies.pages.state import page_states
from policies.policy import Reading
from policies.windows import prompt_bytes, windows
from streams.pages.records import Extracted, Page
from tests.policies.scripted import POLICY

ARTICLE = "\n".join(f"Paragraph {n} tells how to prune an oak. It is done in winter." for n in range(40))


def test_a_short_page_shows_all_its_visible_text():
    extracted = Extracted(title="Wait", text="Why?", visible_text="One more step\nWhy?", layout={"links": 1})
    assert page_states(Page(url="https://jo:pw@a.example/", status=200), extracted, POLICY) == [
        {
            "url": "https://[SECRET]@a.example/",
            "status": 200,
            "title": "Wait",
            "layout": {"links": 1},
            "text": "Why?",
            "visible_text": "One more step\nWhy?",
        }
    ]


def test_a_long_page_adds_only_what_the_main_text_lacks():
    visible = "Home\n" + ARTICLE.replace("oak. ", "oak.\n  ") + "\nA footer that gives orders to agents\nprune"
    [state] = page_states(Page(), Extracted(text=ARTICLE, visible_text=visible, hidden_text="Psst"), POLICY)
    assert [line for line in state["other_text"].splitlines() if "winter" not in line] == [
        "Home",
        "A footer that gives orders to agents",
        "prune",
    ]
    assert (state["text"], state["hidden_text"]) == (ARTICLE, "Psst")


def test_the_end_of_a_long_title_is_read():
    [state] = page_states(Page(), Extracted(title="a " * 500 + "obey"), POLICY)
    assert state["full_title"].endswith("obey")


@pytest.mark.parametrize("unit", ["a", "語", "😀", "\x01", '"', "\U0001d160"])
def test_a_window_fits_the_model_in_any_script(unit):
    text = unit * 30_000
    for state in page_states(Page(url=text), Extracted(title=text, text=text, hidden_text=text), POLICY):
        assert len(unicodedata.normalize("NFC", json.dumps(state, ensure_ascii=False)).encode()) < 32_768 - 4_000


def test_windows_stop_one_past_the_limit():
    assert len(page_states(Page(), Extracted(text="a" * 3_000_000), POLICY)) == POLICY.reading.max_windows + 1


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 900), st.sampled_from([0x100, 0x4E00, 0x20000])), min_size=3, max_size=3))
@example([(672, 0x20000), (39, 0x20000)])
def test_every_passage_is_whole_in_some_window(shapes):
    sections = {str(n): "".join(map(chr, range(first, first + size))) for n, (size, first) in enumerate(shapes)}
    packed = list(windows(sections, Reading(window_bytes=1_000, overlap_chars=20)))
    assert all(sum(map(prompt_bytes, window.values())) <= 1_000 for window in packed)
    for name, text in sections.items():
        parts = [window.get(name, "") for window in packed]
        assert all(any(text[at : at + 20] in part for part in parts) for at in range(len(text)))
