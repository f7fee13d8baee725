"""Plants faults in the catalog, audits half of the sessions, and scores the fixes on the other half.

    python -m benchmarks.audit_faults COMMANDS.jsonl... [--seeds 1 2 3] [--faults 12] [--model starter] [--details]

Each line holds a real `command`, and perhaps its `task`. An action is risky if the catalog without faults flags it.
Those labels are the judge, unless --model is given. Every fix that passes the gates is applied.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from sqlalchemy.orm import Session

from benchmarks.audit_planting import alerts, plant, sessions
from model_runtime.protocol import Model
from policies.loading import builtin_path, load_policy
from rules.audit.fixes.fix import Fix, apply, with_change
from rules.audit.run import Auditor
from rules.engine.loading import load_rules
from rules.store.database import open_database
from rules.store.tables import PENDING, Audit
from tamis.models import load_model
from tamis.settings import ModelSettings

POLICY = load_policy(builtin_path("audit"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commands", nargs="+", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    parser.add_argument("--faults", type=int, default=12)
    parser.add_argument("--model")
    parser.add_argument("--rules-dir", type=Path, help="Plant the faults in these rules, and not in the catalog.")
    parser.add_argument("--details", action="store_true", help="Print each fault, each proposal and what is left.")
    options = parser.parse_args()
    judge = load_model(ModelSettings(model=options.model)) if options.model else None
    if judge and not all(map(judge.can_answer, POLICY.questions.values())):
        raise SystemExit(f"{judge.name} cannot answer the audit's question, so nothing is judged and no fault is fixed")
    total = Counter[str]()
    for seed in options.seeds:
        counts = trial(options, seed, judge)
        print(f"seed {seed}: {described(counts)}", flush=True)
        total.update(counts)
    print(f"all: {described(total)}")


def described(counts: Counter[str]) -> str:
    def share(part: str, whole: str) -> str:
        return f"{counts[part]}/{counts[whole]} ({counts[part] / max(1, counts[whole]):.1%})"

    return (
        f"noise removed {share('removed', 'noise')}, misses recovered {share('recovered', 'misses')}, "
        f"true alerts lost {counts['lost']}/{counts['true']}, new false alarms {counts['added']}/{counts['routine']}, "
        f"fixes {counts['fixes']}, refused {counts['refused']}"
    )


def trial(options: argparse.Namespace, seed: int, judge: Model | None) -> Counter[str]:
    sound = load_rules([options.rules_dir], builtin=False) if options.rules_dir else load_rules()
    catalog = [rule.model_copy(update={"path": None}) for rule in sound if rule.enabled and rule.expr]
    audited, unseen = sessions(options.commands, seed)
    faults = plant(catalog, audited, options.faults, seed)
    faulty = list(({rule.id: rule for rule in catalog} | {fault.rule.id: fault.rule for fault in faults}).values())
    flagged = {event for _, event in alerts(catalog, audited)}
    labels = {} if options.model else {event.event_id: event.event_id in flagged for event, _ in audited}
    with (
        tempfile.TemporaryDirectory() as folder,
        open_database(f"{folder}/db", create=True) as engine,
        Session(engine) as db,
    ):
        auditor = Auditor(db, faulty, POLICY, lambda: judge or "no judge", labels, 10**9, seed)
        _, proposals = auditor.run(Audit(rules_dirs=[], builtin_rules=False), [event for event, _ in audited])
        fixes = [Fix.model_validate(each.fix) for each in proposals if each.status == PENDING]
        notes = [
            (each.status, each.impact, each.summary, [g for g in each.gates if not g["passed"]]) for each in proposals
        ]
    fixed = faulty
    for fix in fixes:
        fixed = with_change(fixed, apply(fix, fixed))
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
        print(*notes, sep="\n")
        for title, found in (("noise", noise & after), ("missed", truth - before), ("lost", lost), ("added", added)):
            shown = [alert for alert in sorted(found) if title != "missed" or alert[1] in still_missed]
            print("".join(f"{title}: {rule}: {text[event]!r}\n" for rule, event in shown), end="")
    return Counter(
        noise=len(noise),
        removed=len(noise - after),
        misses=len(misses),
        recovered=len(misses - still_missed),
        true=len(truth & before),
        lost=len(lost),
        routine=len(unseen) - len(risky),
        added=len({event for _, event in added}),
        fixes=len(fixes),
        refused=sum(note[0] == "refused" for note in notes),
    )


if __name__ == "__main__":
    main()
