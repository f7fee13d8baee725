import itertools
import random

import pytest

from rules.engine.matching import TIMELESS, Scanner
from rules.engine.sequences import new_state
from tests.rules.helpers import chain, command


def events(texts, **fields):
    fields = {"source_type": "hook", "session_id": "s"} | fields
    return [command(text, event_id=str(number), **fields) for number, text in enumerate(texts)]


def cited(engine, stream):
    scanner = Scanner(engine)
    return [match.event_ids for event in stream for match in scanner.feed(event).matches]


def test_chains_are_the_earliest_that_a_full_search_finds():
    rng = random.Random(0)
    for _ in range(150):
        letters, window, limit = rng.choice(["ab", "abc", "aab"]), rng.randrange(3, 8), rng.randrange(1, 4)
        texts = rng.choices(["a", "b", "c", "ab", "z"], k=16)
        expected = []
        for last in range(len(texts)):
            chains = itertools.combinations(range(max(0, last - window + 1), last), len(letters) - 1)
            valid = [(*c, last) for c in chains if all(x in texts[i] for x, i in zip(letters, (*c, last), strict=True))]
            expected += [tuple(map(str, found)) for found in valid[:1]]
        assert cited(chain(letters, within_events=window, max_matches=limit), events(texts)) == expected[:limit]


@pytest.mark.parametrize(
    ("second", "fires"),
    [
        ("2026-01-01T10:10:00Z", True),
        ("2026-01-01T11:10:01+01:00", False),
        ("2026-01-01T09:59:59Z", False),
        ("", False),
    ],
)
def test_a_time_window_includes_its_end(second, fires):
    first, last = events("ab")
    first.timestamp, last.timestamp = "2026-01-01T10:00:00Z", second
    assert bool(cited(chain("ab", within="10m"), [first, last])) is fires


def test_a_step_that_a_time_window_cannot_place_is_not_taken_as_clean():
    engine = chain("ab", within="10m")
    assert [engine.evaluate(event).gaps for event in events("az")] == [[TIMELESS], []]


def test_sessions_do_not_mix():
    engine = chain("ab", within_events=9)
    assert not cited(engine, [events("a")[0], events("zb", session_id="other")[1]])
    assert not cited(engine, events("ab", session_id=""))


def test_a_change_of_folder_does_not_hide_a_sequence():
    first, last = events("ab")
    first.project_path, last.project_path = "/srv/app", "/tmp"
    assert cited(chain("ab", within_events=9), [first, last]) == [("0", "1")]


def test_a_repeated_event_fires_nothing():
    first, last = events("ab")
    assert cited(chain("ab", within_events=9, max_matches=2), [first, last, last]) == [("0", "1")]


def test_state_stops_growing():
    engine, state = chain("ab", within="1h"), new_state()
    for event in events("a" * 600):
        engine.step(state, event)
    assert [len(each) for each in (state["recent"], state["marks"])] == [256, 256]


def test_the_order_of_a_file_outranks_its_timestamps():
    first, last = events("ab")
    first.timestamp, last.timestamp = "2026-01-01T10:00:05Z", "2026-01-01T10:00:00Z"
    engine = chain("ab", within_events=9)
    assert (cited(engine, [first, last]), cited(engine, [last, first])) == ([("0", "1")], [])


def test_events_with_no_id_are_not_taken_for_repeats():
    stream = [command(text, source_type="hook", session_id="s") for text in "abb"]
    assert len(cited(chain("ab", within_events=9, max_matches=2), stream)) == 2


@pytest.mark.parametrize("kind", ["message.reasoning", "config.agent"])
@pytest.mark.parametrize(("run", "fires"), [("", True), ("numbat's", False)])
def test_events_that_numbat_would_not_have_given_take_no_place_in_a_window(kind, run, fires):
    first, between, last = events(["a", "", "b"], run_id=run)
    between.event_type, between.content = kind, "text"
    assert bool(cited(chain("ab", within_events=2), [first, between, last])) is fires
