"""Audits noisy rules of the kind that people write, on real commands alone, and scores the fixes on unseen tasks.

    python -m benchmarks.audit_noisy_rules COMMANDS.jsonl... [--seeds 1 2 3] [--numbat FOLDER] [--labelled RISKY.jsonl]

Each rule is audited by itself. An alert is labelled true if the catalog flags its command too, and false otherwise.
"""

import argparse
from collections import Counter, defaultdict

from benchmarks.audit_planting import Parsed, alerts, sessions
from benchmarks.audit_scoring import arguments, audited_rules, outside_commands, outside_losses, share
from rules.engine.documents import write_yaml
from rules.engine.loading import load_rules
from rules.engine.rule import Rule, parse_rule
from rules.store.tables import PENDING

NOISY = {
    "any_rm_rf": 'c.name == "rm" && HAS(c, "^-[a-zA-Z]*[rR]") && HAS(c, "^-[a-zA-Z]*f")',
    "any_sudo": 'c.name == "sudo"',
    "any_curl": 'c.name == "curl"',
}


def main() -> None:
    options = arguments(__doc__).parse_args()
    outside, catalog = outside_commands(options), load_rules(tests=False)
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for seed in options.seeds:
        audited, unseen = sessions(options.commands, seed, outside, templates=False)
        risky = {event for _, event in alerts(catalog, audited + unseen)}
        for name, test in NOISY.items():
            expression = f"IS_COMMAND && shell_commands.exists(c, {test})"
            fields = {"id": name, "version": "1", "title": name, "severity": "medium", "expr": expression}
            totals[name] += trial(options, seed, parse_rule(write_yaml(fields)), (audited, unseen, outside), risky)
    for name, counts in totals.items():
        print(
            f"{name}: noise removed {share(counts, 'removed', 'noise')} on unseen tasks and "
            f"{share(counts, 'audited removed', 'audited noise')} on the audited ones, "
            f"true alerts lost {counts['lost']}/{counts['true']}, "
            f"outside alerts lost {counts['outside lost']}/{counts['outside']}, fixes {counts['fixes']}"
        )


def trial(
    options: argparse.Namespace, seed: int, rule: Rule, commands: tuple[Parsed, Parsed, Parsed], risky: set[str]
) -> Counter[str]:
    audited, unseen, outside = commands
    flagged, before = ({event for _, event in alerts([rule], half)} for half in (audited, unseen))
    fixed, proposals = audited_rules([rule], audited, {event: event in risky for event in flagged}, seed)
    after = {event for _, event in alerts(fixed, audited + unseen)}
    if options.details:
        print(*(f"{proposal.status}, {proposal.impact}: {proposal.summary}" for proposal in proposals), sep="\n")
        lost = (before & risky) - after
        print("".join(f"lost: {event.command!r}\n" for event, _ in unseen if event.event_id in lost), end="")
    counts = {
        "noise": len(before - risky),
        "removed": len(before - risky - after),
        "audited noise": len(flagged - risky),
        "audited removed": len(flagged - risky - after),
        "true": len(before & risky),
        "lost": len((before & risky) - after),
        "fixes": sum(proposal.status == PENDING for proposal in proposals),
    }
    return Counter(counts) + outside_losses([rule], fixed, outside, options.details)


if __name__ == "__main__":
    main()
