import random
from collections import Counter

import pytest
from cel_expr_python import cel
from cel_expr_python.ext import ext_lists

from rules.engine.cel.functions import canonical_path
from rules.engine.documents import RuleError
from rules.engine.matching import Engine, shell_of
from tests.rules.helpers import Expressions, command, random_command, rule, verdict


def plain(value):
    if hasattr(value, "_asdict"):
        return {key: plain(each) for key, each in value._asdict().items()}
    return [plain(each) for each in value] if isinstance(value, tuple) else value


def random_events(seed, count):
    rng = random.Random(seed)
    return [command(random_command(rng), exit_code=rng.choice([None, 0, 1]), tags=["a"]) for _ in range(count)]


def test_verdicts_and_errors_are_those_of_the_reference_implementation():
    variables = {"event": cel.Type.DYN, "shell_commands": cel.Type.DYN}
    environment = cel.NewEnv(variables=variables, extensions=[ext_lists.ExtLists()])
    events, seen = random_events(1, 6), Counter()
    fields = {"event_type", "command", "tags", "exit_code"}
    data = [{"event": e.model_dump(include=fields), "shell_commands": plain(shell_of(e).commands)} for e in events]
    for seed in range(400):
        text = Expressions(seed).rule()
        engine, oracle = Engine([rule(text)]), environment.compile(text)
        for event, values in zip(events, data, strict=True):
            expected = oracle.eval(data=values).value()
            expected = expected if isinstance(expected, bool) else None
            assert verdict(engine, event) is expected, (text, event.command)
            seen[expected] += 1
    assert min(seen[True], seen[False], seen[None]) > 100


def test_skipping_changes_no_verdict_and_hides_no_error():
    rules = [rule(Expressions(seed).rule(), id=f"r{seed}") for seed in range(1000, 1500)]
    rules += [
        rule(f'shell_commands.exists(c, lists.range(c.argv.size() - {n}).exists(i, c.argv[i] == "z"))', id=f"short{n}")
        for n in range(5)
    ]
    quick, thorough = Engine(rules), Engine(rules, skip=False)
    for event in random_events(2, 80):
        assert quick.evaluate(event) == thorough.evaluate(event), event.command


@pytest.mark.parametrize(
    "text",
    [
        '"a\\x00b".size() == 3 && "é".size() == 1',
        '!"a\\n".matches("a$") && !"é".matches("\\\\w")',
        "-7 / 2 == -3 && -7 % 2 == -1 && 1.5 * 2.0 == 3.0 && 1 < 1.5",
        '{"a": 1}["a"] == 1 && has({"a": 1}.a) && !("b" in {"a": 1}) && {"a": 1}.all(k, k == "a")',
        "dyn(true) != 1 && [dyn(1)] != [dyn(true)]",
        "[[1], [2, 3]].flatten() == [1, 2, 3] && [2, 1].sort() == [1, 2] && [1, 2].map(x, x > 1, x * 2) == [4]",
        'int("12") == 12 && double(1) == 1.0 && string(true) == "true"',
        'event["command"] == "ls" && has(event.url) && event.exit_code == null && !shell_parse_failed',
        '"ls".matches("^" + event.command + "$")',
    ],
)
def test_true_expressions(text):
    assert verdict(Engine([rule(text)]), command("ls")) is True


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('event.comand == ""', "did you mean command"),
        ('event.event_id == ""', "no field event_id"),
        ('shell_commands.exists(c, c.nme == "")', "command has no field nme"),
        ("shell_commands.exists(c, c.name == 1)", "does not apply to string and int"),
        ('event.command.matches("(")', "invalid regular expression"),
        ('event.command.matches("(?=" + "a)")', "invalid regular expression"),
        ("event.command", "expected a condition"),
        ('event[event.command] == ""', "named literally"),
        ('event.command.lowerAscii() == ""', "lowerAscii is not supported"),
        ('__import__("os") == 1', "not supported"),
        ("1u == 1u", "not supported"),
        ("{1: 1, true: 2}.size() == 2", "keys must be strings or integers"),
        ("true &&", "Syntax error"),
        ("(" * 99 + "true" + ")" * 99, "limit"),
        ("shell_commands.exists(c, HAS(c))", r"write HAS\(c, pattern\)"),
    ],
)
def test_mistakes_are_refused_at_load(text, message):
    with pytest.raises(RuleError, match=message):
        rule(text)


def test_an_expression_may_nest_deeper_than_a_protocol_buffer():
    text = "!(false || false || true && true && true == " * 12 + "true" + ")" * 12
    assert verdict(Engine([rule(text)]), command("ls")) is True


def test_true_is_not_the_key_1():
    assert verdict(Engine([rule("{1: 2}[dyn(true)] == 2")]), command("ls")) is None


@pytest.mark.parametrize("test", ["x == x", "x in [x]", "[x, x].distinct().size() == 1"])
def test_a_list_that_shares_its_parts_spends_the_step_budget(test):
    huge = "[event.command]" + ".map(x, [x, x, x, x, x, x, x, x])" * 12
    assert Engine([rule(f"{huge}.exists(x, {test})")]).evaluate(command("ls")).gaps == [
        "rule test.rule: step budget spent"
    ]


def test_a_macros_name_in_a_string_is_text():
    assert verdict(Engine([rule('IS_COMMAND && event.command == "HAS(c, \\"x\\")"')]), command('HAS(c, "x")'))


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/tmp/../etc//./shadow", "/etc/shadow"),
        ("/proc/self/root/proc/1/root/etc", "/etc"),
        ("/../..", "/"),
        ("~/a/../.ssh", "~/.ssh"),
        ("a/../../b", "a/../../b"),
        ("/a/$X/../b", "/a/$X/../b"),
        ("word", "word"),
    ],
)
def test_canonical_path(path, expected):
    assert canonical_path(path) == expected
