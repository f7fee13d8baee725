from streams.files.pipeline import Tally
from streams.files.progress import show_progress


def test_the_counts_of_a_summary_line_up_under_a_long_action(capsys):
    tally = Tally()
    with show_progress(tally, "parts", None):
        tally.actions.update({"review": 2, "undeservedly_rewarded": 1})
    assert capsys.readouterr().err.splitlines()[1:] == [
        "  review                        2",
        "  undeservedly_rewarded         1",
    ]
