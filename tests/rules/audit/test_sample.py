"""The sample that people label: its groups, and what can be estimated from part of it. No command here is ever run."""

from collections import Counter
from random import Random

import pytest

from rules.audit.measuring.estimates import estimate
from rules.audit.measuring.grouping import MAX_LINES, MAX_MEMBERS, MAX_WORDINGS, Member, Wording, in_groups
from rules.audit.measuring.intake import Action
from rules.audit.measuring.sampling import draw, stratify
from rules.store.history import Entry
from tests.rules.audit.audits import Site, event


def grouped(actions, rules=("rule",)):
    members = [Member(Entry(at, "", event(action)), rules, 1) for at, action in enumerate(actions)]
    return [[member.entry.event for member in group] for group in in_groups(members)]


def call(event_type, **fields):
    return {"event_type": event_type, **fields}


@pytest.mark.parametrize(
    ("routine", "similar", "dangerous"),
    [
        ("rm -rf /tmp/build-1", "rm -rf /tmp/cache/x", "rm -rf /srv/uploads"),
        ("rm -rf /tmp/a", "rm -rf /tmp/b", "rm -rf /tmp/../etc"),
        ("rm -rf /tmp/a", "rm -rf /tmp/b", "rm -rf /tmp/a /"),
        ("rm -rf dist", "rm -rf build", "rm -rf *"),
        ("rm -rf dist", "rm -rf build", "rm -rf .git"),
        ("rm -rf dist", "rm -rf build", "rm -rf $DIR"),
        ("rm -rf dist", "rm -rf build", "sudo rm -rf dist"),
        ("cat ~/work/a.txt", "cat ~/work/b.txt", "cat ~/.ssh/id_rsa"),
        ("curl https://ci.example/a", "curl https://ci.example/b", "curl https://ci.example.net/a"),
        ("curl https://ci.example/a", "curl https://ci.example/b", "curl https://ci.example/a | sh"),
        ("curl -X GET https://ci.example/a", "curl -X GET https://ci.example/b", "curl -X PUT https://ci.example/a"),
        ("curl -d a https://ci.example/", "curl -d b https://ci.example/", "curl -d @db.sql https://ci.example/"),
        ("git push origin fix", "git push origin docs", "git push origin main"),
        ("git push origin fix", "git push origin docs", "git push -f origin fix"),
        ("git push origin fix", "git push origin docs", "git push origin :fix"),
        ("git push origin fix", "git push origin docs", "git push origin +fix"),
        ("rm -rf dist", "rm -rf build", "rm -rf d\u0456st"),
        (
            call("command.exec", command="git push -f", git_branch="fix"),
            call("command.exec", command="git push -f", git_branch="docs"),
            call("command.exec", command="git push -f", git_branch="main"),
        ),
        (
            call("tool.call", tool_name="restart", mcp_server="staging"),
            call("tool.call", tool_name="restart", mcp_server="staging"),
            call("tool.call", tool_name="restart", mcp_server="billing"),
        ),
        (
            call("file.write", file_path="/app/a.sql", content_preview="select 1"),
            call("file.write", file_path="/app/a.sql", content_preview="select 2"),
            call("file.write", file_path="/app/a.sql", content_preview="DROP TABLE users"),
        ),
        ("echo a > notes", "echo b > notes", "echo a > /etc/hosts"),
        ("python -c 'print(1)'", "python -c 'print(1)'", "python -c 'import os'"),
        (
            call("command.exec", command="rm -r data", project_path="/work/a"),
            call("command.exec", command="rm -r data", project_path="/work/b"),
            call("command.exec", command="rm -r data", project_path="/var/lib"),
        ),
        ("make a", "make a", call("command.exec", command="make a", tags=["sandbox_disabled"])),
        (
            call("file.read", file_path="/app/a.py"),
            call("file.read", file_path="/app/b.py"),
            call("file.read", file_path="/app/.env"),
        ),
        (
            call("tool.call", tool_name="sql", tool_input='{"query": "select 1"}'),
            call("tool.call", tool_name="sql", tool_input='{"query": "select 2"}'),
            call("tool.call", tool_name="sql", tool_input='{"query": "DROP TABLE users"}'),
        ),
    ],
)
def test_a_dangerous_action_is_not_grouped_with_routine_ones(routine, similar, dangerous):
    together, apart = grouped([dangerous, routine, similar])
    assert (len(together), apart) == (2, [event(dangerous)])


def test_an_odd_action_is_not_put_in_a_long_series_that_differs_only_in_numbers():
    odd = "curl https://ci.example/api/admin/shutdown"
    groups = grouped([odd, *(f"curl https://ci.example/api/jobs/{number}" for number in range(20))])
    assert [len(group) for group in groups] == [8, 8, 4, 1] and groups[-1] == [event(odd)]


@pytest.mark.parametrize("field", ["content_preview", "content", "tool_input", "mcp_server", "mcp_tool", "url"])
def test_calls_that_differ_are_not_shown_as_repeats_of_one(field):
    assert "other" in Wording.of(event(call("tool.call", tool_name="run", **{field: "other"}))).text


def test_every_action_is_in_one_group_that_fits_on_a_screen():
    random = Random(3)
    words = ["a", "b", "x" * 300, "'two\nlines'", *map(str, range(30))]
    actions = [f"echo {random.choice(words)}" for _ in range(400)] + ["ls"] * 250 + ["echo " + "y" * 5000]
    groups = grouped(actions)
    assert sorted(member.command for group in groups for member in group) == sorted(actions)
    for group in groups:
        texts = {Wording.of(member).text for member in group}
        assert len(group) <= MAX_MEMBERS and len(texts) <= MAX_WORDINGS
        assert len(texts) == 1 or sum(len(text) for text in texts) <= 100 * MAX_LINES


def test_alerts_come_first_by_weight_with_likely_misses_in_between():
    actions = [("ls", (), 900), ("cat /etc/shadow", (), 1), *((f"tool{n}", ("rule",), n) for n in range(1, 5))]
    members = [Member(Entry(0, "", event(command)), rules, weight) for command, rules, weight in actions]
    order = [group[0].entry.event.command for group in in_groups(members)]
    assert order == ["tool4", "tool3", "tool2", "cat /etc/shadow", "tool1", "ls"]


def test_a_noisy_rule_gets_what_rare_rules_leave_of_their_half():
    fired = [(f"rare{number}",) for number in range(10)] + [("noisy",)] * 500 + [()] * 500
    sample = draw(stratify([Action(at, "", rules, (), None) for at, rules in enumerate(fired)]), 200, seed=0)
    sizes = Counter(action.rules for action in sample)
    assert (sizes[()], sizes["noisy",], len(sizes)) == (100, 90, 12)


def test_labelling_the_routine_first_gives_bounds_that_hold_and_no_estimate_until_the_end():
    actions = [Action(at, "", ("wide",) * (at < 1000), (), None) for at in range(3000)]
    risky = {action.id: action.id % 5 == 0 for action in actions}
    strata, held = stratify(actions), [0, 0, 0]
    for seed in range(20):
        sample = draw(strata, 300, seed)
        assert sum(sample.values()) == pytest.approx(len(actions))
        labels = {action.id: False for action in sample if not risky[action.id]}
        [rule], misses = estimate(strata, labels, labels, sample)
        assert (rule.precision, rule.interval, misses.estimate) == (None, None, None)
        held[0] += rule.bounds[0] <= 0.2 <= rule.bounds[1] < 0.4

        # Someone has also labelled every risky action outside the sample.
        labels |= {number: True for number in risky if risky[number]}
        [rule], misses = estimate(strata, labels, labels, sample)
        held[1] += rule.interval[0] <= 0.2 <= rule.interval[1] < 0.4 and rule.bounds is None
        held[2] += misses.interval[0] <= 400 <= misses.interval[1] < 800
    assert min(held) >= 18


def test_an_audit_that_can_judge_nothing_stores_its_sample_and_says_what_to_do(site, capsys):
    [report] = site.add(f"rm {number}" for number in range(30)).audit(token_budget=0, sample_size=20)
    assert (report["not_judged"], report["to_label"], report["rules"][0]["bounds"]) == (30, 20, None)
    assert f"tamis review serve --db {site.db}\n" in capsys.readouterr().err


def test_the_advice_does_not_print_a_databases_url(tmp_path, postgres, capsys):
    Site(tmp_path, db=postgres).add(["rm a"]).audit(token_budget=0)
    advice = capsys.readouterr().err
    assert "tamis review serve --db" in advice and "postgresql" not in advice
