"""The shell parser against shfmt's, on the catalog's commands and on generated ones.

Each tree is reduced to a count of what rules depend on: commands, redirects, pipelines and functions.
"""

import json
import random
import subprocess
import sysconfig
from collections import Counter
from pathlib import Path

from rules.engine.loading import load_rules
from rules.engine.shell.syntax import Compound, Function, Parser, Pipeline

SHFMT = Path(sysconfig.get_path("scripts"), "shfmt")  # From the package shfmt-py.
PIPES = ("|", "|&")


def our_parts(statement):
    words = []
    if isinstance(statement, Pipeline):
        yield "pipeline", len(statement.members)
        children = statement.members
    elif isinstance(statement, Function):
        yield "function", statement.name
        children = [statement.body]
    else:
        for redirect in statement.redirections:
            yield "redirect", redirect.fd, redirect.operator, redirect.target.source
            words.append(redirect.target)
            if redirect.body and redirect.body is not redirect.target:
                words.append(redirect.body)
        if isinstance(statement, Compound):
            words += statement.words
            children = statement.body
        else:
            if own_words := [*statement.assignments, *statement.words]:
                yield "command", len(statement.assignments), *(word.source for word in own_words)
            words += own_words
            children = []
    for child in [*children, *(inner for word in words for inner in word.substitutions)]:
        yield from our_parts(child)


def shfmt_parts(node, source, in_pipeline=False):
    def text(part):
        return source[part["Pos"]["Offset"] : part["End"]["Offset"]].decode()

    if isinstance(node, list):
        for item in node:
            yield from shfmt_parts(item, source)
    if not isinstance(node, dict):
        return
    for redirect in node.get("Redirs", []):
        yield "redirect", redirect.get("N", {}).get("Value"), redirect["Op"], text(redirect["Word"])
    match node.get("Type"):
        case "CallExpr":
            assignments = node.get("Assigns", [])
            yield "command", len(assignments), *map(text, assignments + node.get("Args", []))
        case "DeclClause":
            yield "command", 0, node["Variant"]["Value"], *map(text, node.get("Args", []))
        case "FuncDecl":
            yield "function", node["Name"]["Value"]
        case "BinaryCmd" if node["Op"] in PIPES and not in_pipeline:
            yield "pipeline", pipeline_length(node)
    for key, child in node.items():
        # A pipeline is a chain of binary nodes, each with the one before it in the statement X.
        is_chained = (key == "X" and node.get("Op") in PIPES) or (key == "Cmd" and in_pipeline)
        yield from shfmt_parts(child, source, is_chained)


def pipeline_length(command):
    return 1 + pipeline_length(command["X"].get("Cmd", {})) if command.get("Op") in PIPES else 1


def read_by_shfmt(source):
    """None if it is not Bash."""
    done = subprocess.run([SHFMT, "-ln=bash", "--to-json"], input=source.encode(), capture_output=True)
    return None if done.returncode else Counter(shfmt_parts(json.loads(done.stdout), source.encode()))


def read_by_us(source):
    """None if it is marked as not understood."""
    gaps = set()
    statements = Parser(source, gaps).script()
    return None if gaps else Counter(part for statement in statements for part in our_parts(statement))


class Scripts:
    """Valid Bash at random."""

    WORDS = (
        *("ls", "-rf", "/etc/passwd", "é", "a=b", "*.py", "~/x", "{a,b}", "a#b", "done", "if", "!", "}"),
        *("'a b'", "'$(no)'", '"a; b"', r'"a\"b"', r"a\ b", r"\;", r"$'a\'b'", "a'|'\"&\"", "''"),
        *("$x", '"$x"', "${x:-a b}", '"${x#*/}"', "$((1 + 2))", "$((1 << 2))", "`id -u`"),
    )
    WORD_FORMS = ("$( {} )", '"a $( {} ) b"', "<( {} )", ">( {} )", "${{x:-$( {} )}}", "a$( {} )b")
    REDIRECTS = (">", ">>", "<", "2>", "&>", "&>>", ">|", "<>", "<<<", "2>&", "3<&")
    COMPOUNDS = (
        *("( {} )", "{{ {}; }}", "if {}; then {}; fi", "if {}; then {}; elif {}; then {}; else {}; fi"),
        *("while {}; do {}; done", "until {}\ndo {}\ndone", "for i in a $( {} ); do {}; done"),
        *(
            "for ((i = 0; i < 2; i++)); do {}; done",
            "case $x in a | b) {};; (*) {};; esac",
            "[[ -n $( {} ) && a < b ]]",
        ),
    )
    HEREDOCS = (
        "cat <<END\n$( {} ) it's\nEND\n{}",
        "cat <<'END' | tee\n$(no) `no`\nEND\n{}",
        "cat <<-END\n\ta\n\tEND\n{}",
    )
    FUNCTIONS = ("f() {{ {}; }}", "function f {{ {}; }}")

    def __init__(self, seed):
        self.rng = random.Random(seed)

    def script(self, depth):
        if depth and self.rng.random() < 0.15:
            return self.fill(self.HEREDOCS + self.FUNCTIONS, depth)
        pipelines = [self.pipeline(depth) for _ in range(self.rng.choice([1, 1, 2]))]
        return self.rng.choice(["; ", " && ", " ||\n", " & ", "\n", " # it's $(no)\n"]).join(pipelines)

    def pipeline(self, depth):
        commands = [self.command(depth) for _ in range(self.rng.choice([1, 1, 1, 2, 3]))]
        return self.rng.choice([" | ", "|", " |& ", " |\n"]).join(commands)

    def command(self, depth):
        rng = self.rng
        if depth and rng.random() < 0.3:
            parts = [self.fill(self.COMPOUNDS, depth)]
        else:
            parts = [f"v={self.word(depth)}"] if rng.random() < 0.2 else []
            parts += [
                rng.choice(["rm", "./run", "'cat'", "$cmd"]),
                *(self.word(depth) for _ in range(rng.randrange(3))),
            ]
        if rng.random() < 0.3:
            parts += [rng.choice(self.REDIRECTS), self.word(depth)]
        return rng.choice([" ", " ", "\t", " \\\n "]).join(parts)

    def word(self, depth):
        return self.fill(self.WORD_FORMS, depth) if depth and self.rng.random() < 0.2 else self.rng.choice(self.WORDS)

    def fill(self, forms, depth):
        form = self.rng.choice(forms).replace("END", f"END{depth}")  # Or an inner heredoc would end an outer one.
        return form.format(*(self.script(depth - 1) for _ in range(form.count("{}"))))


def test_the_catalogs_commands_are_read_as_shfmt_reads_them():
    commands = {event.command for rule in load_rules() for case in rule.cases for event in case.fixtures()} - {""}
    assert len(commands) > 300
    for command in sorted(commands):
        assert read_by_us(command) == read_by_shfmt(command), command


def test_generated_scripts_are_read_as_shfmt_reads_them():
    for seed in range(500):
        script = Scripts(seed).script(depth=2)
        ours = read_by_us(script)
        assert ours, script
        assert ours == read_by_shfmt(script), script
