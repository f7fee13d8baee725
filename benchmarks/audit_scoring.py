"""What the audit's benchmarks share: an audit with every fix applied, and risky commands that it has never seen."""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import orjson
from sqlalchemy.orm import Session

from benchmarks.audit_planting import Parsed, alerts
from benchmarks.catalog_coverage import numbat_verdicts
from model_runtime.protocol import Model
from policies.loading import builtin_path, load_policy
from rules.audit.fixes.fix import Fix, apply, with_change
from rules.audit.fixes.trials import catalog_trials
from rules.audit.run import Auditor
from rules.engine.matching import shell_of
from rules.engine.rule import Rule
from rules.store.database import open_database
from rules.store.tables import PENDING, Audit, Proposal
from streams.agents.events import Event

POLICY = load_policy(builtin_path("audit"))


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commands", nargs="+", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    parser.add_argument("--numbat", type=Path, help="numbat's source, built. The test commands it flags are risky.")
    parser.add_argument("--labelled", type=Path, help="Commands, of which those with labels.label `review` are risky.")
    parser.add_argument("--details", action="store_true", help="Print each proposal, and each alert that is lost.")
    return parser


def outside_commands(options: argparse.Namespace) -> Parsed:
    """Without any that is also one of the catalog's examples, since a gate tries those."""
    commands = list(numbat_verdicts(options.numbat)) if options.numbat else []
    lines = map(orjson.loads, options.labelled.read_bytes().splitlines()) if options.labelled else ()
    commands += [line["command"] for line in lines if line["labels"]["label"] == "review"]
    unseen = sorted(set(commands) - {trial.event.command for trial in catalog_trials()})
    print(f"risky commands from outside: {len(unseen):,}")
    events = [Event(event_type="command.exec", tool_name="bash", command=text, event_id=text) for text in unseen]
    return [(event, shell_of(event)) for event in events]


def audited_rules(
    rules: list[Rule], history: Parsed, labels: dict[str, bool], seed: int, judge: Model | None = None
) -> tuple[list[Rule], list[Proposal]]:
    """The rules with every fix that passes the gates, and all the proposals."""
    with (
        tempfile.TemporaryDirectory() as folder,
        open_database(f"{folder}/db", create=True) as engine,
        Session(engine, expire_on_commit=False) as db,
    ):
        auditor = Auditor(db, rules, POLICY, lambda: judge or "no judge", labels, 10**9, seed)
        _, proposals = auditor.run(Audit(rules_dirs=[], builtin_rules=False), [event for event, _ in history])
    for proposal in proposals:
        if proposal.status == PENDING:
            rules = with_change(rules, apply(Fix.model_validate(proposal.fix), rules))
    return rules, proposals


def outside_losses(before: list[Rule], after: list[Rule], outside: Parsed, details: bool) -> Counter[str]:
    """An alert counts as lost even if another rule still flags its command. It is `silent` if none does."""
    old, new = alerts(before, outside), alerts(after, outside)
    flagged = {command for _, command in new}
    silent = {alert for alert in old - new if alert[1] not in flagged}
    for alert in sorted(old - new) if details else ():
        print(f"outside, {'silent' if alert in silent else 'lost'}: {alert[0]}: {alert[1]!r}")
    return Counter({"outside": len(old), "outside lost": len(old - new), "outside silent": len(silent)})


def share(counts: Counter[str], part: str, whole: str) -> str:
    return f"{counts[part]}/{counts[whole]} ({counts[part] / max(1, counts[whole]):.1%})"
