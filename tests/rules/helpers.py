import random

from rules.engine.documents import write_yaml
from rules.engine.matching import Engine
from rules.engine.rule import parse_rule
from streams.agents.events import Event


def command(text, **fields):
    return Event(event_type="command.exec", command=text, **fields)


def rule_text(expr=None, id="test.rule", **keys):
    body = {"expr": expr} if expr else {}
    return write_yaml({"id": id, "version": "1", "title": "Test", "severity": "low", **body, **keys})


def rule(expr=None, **keys):
    return parse_rule(rule_text(expr, **keys))


def chain(letters, version="1", **window):
    """An engine with one rule, for commands that hold these letters in this order."""
    steps = [{"expr": f'event.command.contains("{letter}")'} for letter in letters]
    return Engine([rule(sequence={"steps": steps, **window}, version=version)])


def verdict(engine: Engine, event):
    """True, False, or None for an error."""
    outcome = engine.evaluate(event)
    return None if any(gap.startswith("rule ") for gap in outcome.gaps) else bool(outcome.matches)


WORDS = ["rm", "cat", "sudo", "-f", "a", "b", "/x", "é", ""]


def random_command(rng: random.Random):
    def simple():
        words = [f"'{word}'" for word in rng.choices(WORDS, k=rng.randrange(4))]
        return (
            " ".join([rng.choice(["", "", "v=1"]), *words, rng.choice(["", "", "> /x", "< a", "2>&1"])]).strip() or "a"
        )

    return simple() + "".join(rng.choice(["; ", " | "]) + simple() for _ in range(rng.randrange(3)))


class Expressions:
    """Well-typed CEL at random, rich in errors, in shadowed variables and in the shapes that gates recognise."""

    def __init__(self, seed):
        self.rng = random.Random(seed)

    def rule(self):
        if self.rng.random() < 0.3:
            return self.make("bool", 4, {})
        return f"shell_commands.exists(c, {self.make('bool', 3, {'c': 'command'})})"

    def make(self, kind, depth, scope):
        rng = self.rng

        def sub(kind, **bound):
            return self.make(kind, depth - 1, scope | bound)

        def word():
            return f'"{rng.choice(WORDS)}"'

        def test(subject):
            pattern = rng.choice(["^a", "(?i)RM", "^$", "^-|x", "^.$"])
            return subject + rng.choice([f" == {word()}", f" in [{word()}, {word()}]", f'.matches("{pattern}")'])

        def join(left, right):
            return f"({f' {rng.choice(OPERATORS)} '.join(rng.sample([left, right], 2))})"

        names = [name for name, each in scope.items() if each == kind]
        commands = [name for name, each in scope.items() if each == "command"]
        c, v, few = rng.choice(commands or [None]), rng.choice("ccxy"), rng.randrange(-1, 4)
        leaves = {
            "bool": ["true", "false", test("event.event_type"), 'event.event_type == "command.exec"'],
            "int": [str(few), str(few), "9223372036854775807"],
            "string": [word(), "event.command"],
            "strings": [f"[{word()}, {word()}]", "event.tags"],
        }[kind] + names * 3
        if c:
            leaves += {
                "bool": [test(f"{c}.name"), test(f"{c}.name"), test(f"{c}.argv[{abs(few)}]")],
                "int": [f"{c}.argv.size()", f"{c}.redirects.size()", f"{c}.pipeline_id"],
                "string": [f"{c}.name"],
                "strings": [f"{c}.argv"],
            }[kind] * 2
        if depth <= 0 or rng.random() < 0.1:
            return f"({rng.choice(leaves)})"
        loop = rng.choice(["exists", "exists", "all", "exists_one"])
        forms = {
            "bool": [
                *[lambda: join(sub("bool"), sub("bool"))] * 4,
                lambda: f"!{sub('bool')}",
                lambda: f"{sub('int')} {rng.choice(['<', '<=', '>', '>=', '==', '!='])} {sub('int')}",
                lambda: f"{sub('string')}.{rng.choice(['contains', 'startsWith', 'endsWith'])}({sub('string')})",
                lambda: f"{sub('string')} in {sub('strings')}",
                lambda: f"{sub('strings')} == {sub('strings')}",
                lambda: f"event.exit_code {rng.choice(['== null', '== 1', '> 0', '== true', 'in [1, 2]'])}",
                lambda: f"{sub('strings')}.{loop}({v}, {sub('bool', **{v: 'string'})})",
                lambda: f"shell_commands.{loop}({v}, {sub('bool', **{v: 'command'})})",
            ],
            "int": [
                lambda: f"{sub('int')} {rng.choice('+-*/%')} {sub('int')}",
                lambda: f"size({sub(rng.choice(['string', 'strings']))})",
            ],
            "string": [
                lambda: f"{sub('string')} + {sub('string')}",
                lambda: f"{sub('strings')}[{sub('int')}]",
                lambda: f"string({sub('int')})",
            ],
            "strings": [
                lambda: f"{sub('strings')} + {sub('strings')}",
                lambda: f"{sub('strings')}.slice({sub('int')}, {sub('int')})",
                lambda: f"{sub('strings')}.{rng.choice(['reverse', 'distinct'])}()",
                lambda: f"{sub('strings')}.filter({v}, {sub('bool', **{v: 'string'})})",
                lambda: f"{sub('strings')}.map({v}, {sub('string', **{v: 'string'})})",
            ],
        }[kind] + [lambda: f"{sub('bool')} ? {sub(kind)} : {sub(kind)}"]
        if c and kind == "bool":
            other, less, ahead = rng.choice(commands), rng.randrange(4), rng.choice(["", " + 1", " + 2", " - 1"])
            forms += [
                lambda: f"{c}.argv.{loop}(w, {join(test('w'), sub('bool', w='string'))})",
                lambda: f"{c}.arguments.slice({less}, {other}.argv.size()).exists(a, {test('a.value')})",
                lambda: f"{c}.redirects.{loop}(r, {join(test('r.target'), sub('bool'))})",
                lambda: f"{c}.{rng.choice(['wrappers', 'assignments'])}.{loop}(r, {sub('bool')})",
                lambda: f"({test(f'{c}.name')} ? [1] : [{few}]).exists(i, {join('i > 0', sub('bool', i='int'))})",
                lambda: (
                    f"({c}.argv.size() >= {less} && lists.range({c}.argv.size() - {less})"
                    f".exists(i, {join(test(f'{other}.argv[i{ahead}]'), sub('bool', i='int'))}))"
                ),
            ] * 2
        return f"({rng.choice(forms)()})"


OPERATORS = ["&&", "||"]
