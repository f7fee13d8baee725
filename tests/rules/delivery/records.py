"""Real records, from a few small rules."""

from rules.engine.matching import Engine, Scanner
from rules.engine.rule import parse_rule
from streams.agents.events import Event
from tests.rules.helpers import rule_text

SECRET = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


def runs(program):
    return f'event.event_type == "command.exec" && shell_commands.exists(c, c.name == "{program}")'


TAGS = ["attack.t1552.001", "attack.credential-access"]
STEPS = {"within_events": 50, "steps": [{"expr": runs("look")}, {"expr": runs("send")}]}
RULE_TEXTS = {
    "wipe": rule_text(runs("wipe"), id="wipe", title="Disk wiped", severity="critical", tags=TAGS),
    "peek": rule_text(runs("peek"), id="peek", title="A peek", severity="low"),
    "leak": rule_text(id="leak", title="Looked, then sent", severity="high", sequence=STEPS),
}
RULES = [parse_rule(text) for text in RULE_TEXTS.values()]
ENGINE = Engine(RULES)
ERROR = {"record_type": "error", "schema": 1, "action": "error", "reasons": ["line 9: torn"], "source": {"path": "b"}}


def records_of(*commands, session="s1", path="logs/a b.jsonl", **fields):
    scanner, records = Scanner(ENGINE), []
    for line, command in enumerate(commands, 1):
        event = Event(
            event_id=f"{session}-{line}",
            event_type="command.exec",
            command=command,
            session_id=session,
            evidence={"local_path": path, "line": line},
            **fields,
        )
        records += scanner.feed(event).records()
    return records


def write_rules(folder):
    folder.mkdir()
    for name, text in RULE_TEXTS.items():
        (folder / f"{name}.yaml").write_text(text)
    return folder
