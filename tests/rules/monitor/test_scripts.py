"""Scripts that a session writes and then runs, in the monitor on Kafka."""

import pytest

from tests.rules.engine.test_session_scripts import WIPE, session, write
from tests.rules.monitor.test_watcher import BUILTIN, Monitor, scanned, timeless


def watched(values):
    monitor = Monitor()
    for value in values:
        monitor.send(value)
        for note in monitor.notes[-1:]:
            monitor.fold(*note)  # Delivered again after a crash.
    return monitor


@pytest.mark.parametrize(
    ("steps", "count"),
    [
        ([write("/home/ana/shop/a.sh", WIPE), "sudo bash a.sh"], 1),
        ([f"echo '{WIPE}' > a.sh", "echo ls >> a.sh", "./a.sh"], 1),
        ([write("a.py", f"import os\nos.system('{WIPE}')"), "python a.py"], 1),
        ([write("a.sh", WIPE), *(write(f"{number}.md", "text") for number in range(70)), "sh a.sh"], 1),
        ([write("a.sql", "DROP TABLE orders;"), "psql -f a.sql"], 1),
        ([write("a.py", "exec(a)"), "python a.py"], 1),
        ([write("a.sh", WIPE), f"sh a.sh; {WIPE}"], 1),
        ([write("a.sh", WIPE), "cat a.sh > b.sh"], 0),
        ([write("a.sh", WIPE), write("a.sh", "ls"), "sh a.sh"], 0),
    ],
)
def test_the_records_are_those_of_a_scan(steps, count):
    values = [event.to_json() for event in session(*steps)]
    records = watched(values).records
    assert len(records) == count
    assert timeless(records) == timeless(scanned(BUILTIN, values))


def test_no_text_of_a_script_reaches_a_topic():
    monitor = watched(event.to_json() for event in session(write("a.sh", f"{WIPE} # walnut"), "sh a.sh"))
    assert monitor.records and "walnut" not in str([monitor.notes, monitor.states])


def test_the_state_of_the_first_version_goes_on():
    written, run = (event.to_json() for event in session(write("a.sh", WIPE), "sh a.sh"))
    monitor = Monitor()
    [(key, _)] = watched([written]).notes
    monitor.states[key] = b'{"schema": 1, "lanes": {}, "recent": {}, "marks": [], "fired": {}}'
    monitor.fold(key, b'[1, "old/0", 0, 0, 0, "a", null]')
    monitor.send(written)
    monitor.send(run)
    assert monitor.cited() == [["e0", "e1"]]
