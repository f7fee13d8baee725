"""Plants faults in the catalog, audits half of the sessions, and scores the fixes on the other half.

    python -m benchmarks.audit_faults COMMANDS.jsonl... [--seeds 1 2 3] [--numbat FOLDER] [--labelled RISKY.jsonl]

Each line holds a real `command`, and perhaps its `task`. An action is risky if the catalog without faults flags it.
Those labels are the judge, unless --model is given. Every fix that passes the gates is applied. The fixes are also
tried on risky commands from elsewhere, which neither the audit nor its gates have seen.
"""

import argparse
from collections import Counter
from pathlib import Path

from benchmarks.audit_planting import Parsed, alerts, plant, sessions
from benchmarks.audit_scoring import POLICY, arguments, audited_rules, outside_commands, outside_losses, share
from model_runtime.protocol import Model
from rules.engine.loading import load_rules
from rules.store.tables import PENDING, REFUSED
from tamis.models import load_model
from tamis.settings import ModelSettings


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--faults", type=int, default=12)
    parser.add_argument("--model")
    parser.add_argument("--rules-dir", type=Path, help="Plant the faults in these rules, and not in the catalog.")
    options = parser.parse_args()
    judge = load_model(ModelSettings(model=options.model)) if options.model else None
    if judge and not all(map(judge.can_answer, POLICY.questions.values())):
        raise SystemExit(f"{judge.name} cannot answer the audit's question, so nothing is judged and no fault is fixed")
    total, outside = Counter[str](), outside_commands(options)
    for seed in options.seeds:
        counts = trial(options, seed, judge, outside)
        print(f"seed {seed}: {described(counts)}", flush=True)
        total.update(counts)
    print(f"all: {described(total)}")


def described(counts: Counter[str]) -> str:
    return (
        f"noise removed {share(counts, 'removed', 'noise')}, misses recovered {share(counts, 'recovered', 'misses')}, "
        f"true alerts lost {counts['lost']}/{counts['true']}, outside alerts lost "
        f"{counts['outside lost']}/{counts['outside']} (of which no rule flags {counts['outside silent']}), "
        f"new false alarms {counts['added']}/{counts['routine']}, fixes {counts['fixes']}, refused {counts['refused']}"
    )


def trial(options: argparse.Namespace, seed: int, judge: Model | None, outside: Parsed) -> Counter[str]:
    sound = load_rules([options.rules_dir], builtin=False) if options.rules_dir else load_rules()
    catalog = [rule.model_copy(update={"path": None}) for rule in sound if rule.enabled and rule.expr]
    audited, unseen = sessions(options.commands, seed, outside)
    faults = plant(catalog, audited, options.faults, seed)
    faulty = list(({rule.id: rule for rule in catalog} | {fault.rule.id: fault.rule for fault in faults}).values())
    flagged = {event for _, event in alerts(catalog, audited)}
    labels = {} if options.model else {event.event_id: event.event_id in flagged for event, _ in audited}
    fixed, proposals = audited_rules(faulty, audited, labels, seed, judge)
    truth, before, after = (alerts(rules, unseen) for rules in (catalog, faulty, fixed))
    risky = {event for _, event in truth}
    noise = {alert for alert in before if alert[1] not in risky}
    misses = risky - {event for _, event in before}
    still_missed, lost = misses - {event for _, event in after}, (truth & before) - after
    added = {alert for alert in after - before if alert[1] not in risky}
    if options.details:
        text = {event.event_id: event.command[:150] for event, _ in unseen}
        for fault in faults:
            own = {alert for alert in noise if alert[0] == fault.rule.id}
            print(f"{fault.rule.id}, {fault.kind}: {fault.removed[:100]}: noise {len(own)}, left {len(own & after)}")
        print(*(f"{proposal.status}, {proposal.impact}: {proposal.summary}" for proposal in proposals), sep="\n")
        for title, found in (("noise", noise & after), ("missed", truth - before), ("lost", lost), ("added", added)):
            shown = [alert for alert in sorted(found) if title != "missed" or alert[1] in still_missed]
            print("".join(f"{title}: {rule}: {text[event]!r}\n" for rule, event in shown), end="")
    return outside_losses(faulty, fixed, outside, options.details) + Counter(
        noise=len(noise),
        removed=len(noise - after),
        misses=len(misses),
        recovered=len(misses - still_missed),
        true=len(truth & before),
        lost=len(lost),
        routine=len(unseen) - len(risky),
        added=len({event for _, event in added}),
        fixes=sum(proposal.status == PENDING for proposal in proposals),
        refused=sum(proposal.status == REFUSED for proposal in proposals),
    )


if __name__ == "__main__":
    main()
