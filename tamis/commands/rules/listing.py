from pydantic import Field

from tamis.cli import command
from tamis.rules import RuleSettings, rules_in_force


class ListSettings(RuleSettings):
    jsonl: bool = Field(False, description="Write one JSON object a rule, with its description and tags.")


@command("rules list")
def list_rules(settings: ListSettings) -> None:
    """List the rules with their severity, state and MITRE ATT&CK techniques."""
    import orjson

    from rules.engine.attack import techniques
    from streams.terminal import printable

    rows = [("ID", "SEVERITY", "STATE", "ATT&CK", "TITLE")]
    for rule in sorted(rules_in_force(settings), key=lambda rule: rule.id):
        ids = [technique.id for technique in techniques(rule.tags)]
        if settings.jsonl:
            fields = rule.model_dump(include={"id", "version", "title", "description", "severity", "tags", "enabled"})
            fields |= {"techniques": ids, "builtin": rule.builtin, "exceptions": len(rule.exceptions)}
            print(orjson.dumps(fields).decode())
        state = "off" if not rule.enabled else "on" if rule.expressions else "not evaluated"
        rows.append((rule.id, rule.severity, state, ",".join(ids), printable(" ".join(rule.title.split()))))
    if not settings.jsonl:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            print("  ".join(map(str.ljust, row, widths)).rstrip())
