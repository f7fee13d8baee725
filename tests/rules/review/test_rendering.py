from hypothesis import given
from hypothesis import strategies as st

from rules.review.rendering import _bars, _prose
from rules.review.views import visible

DAYS = st.dates().map(str) | st.sampled_from(["", "1234567890", "2027-13-45"])


@given(st.dictionaries(DAYS, st.fixed_dictionaries({"before": st.integers(0, 99), "after": st.integers(0, 99)})))
def test_the_chart_counts_each_alert_once_whatever_dates_the_logs_give(days):
    bars = _bars(days)
    assert len(bars) <= 15
    for side in ("before", "after"):
        assert sum(bar[side] for bar in bars) == sum(counts[side] for counts in days.values())


@given(st.text() | st.text("`<>&'\"\x1b\u202e\u200b\ra"))
def test_text_is_shown_with_no_hidden_character_and_no_markup(text):
    assert visible(text).replace("\n", "").replace("\t", "").isprintable()
    assert not set("<>") & set(str(_prose(text)).replace("<code>", "").replace("</code>", ""))


def test_characters_that_draw_nothing_are_spelled_out_but_an_emoji_keeps_its_style():
    assert visible("dist\u3164 a\ufe0f b\U000e0101") == r"dist\u3164 a\ufe0f b\U000e0101"
    assert visible("\u26a0\ufe0f") == "\u26a0\ufe0f"
