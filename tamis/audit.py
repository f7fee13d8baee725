"""The audit: its settings, and the wiring of logs or a topic, rules, a model and the database."""

import shlex
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, field_validator, model_validator

from model_runtime.protocol import Model, ModelError
from tamis.agent_logs import LogSettings, open_logs
from tamis.chat import ChatSettings, open_chat
from tamis.installation import PACKAGES, check_packages
from tamis.kafka import KafkaSettings, Topic
from tamis.rules import RuleSettings, rules_in_force
from tamis.settings import ModelSettings

if TYPE_CHECKING:
    from policies.policy import Policy
    from rules.audit.run import Report
    from rules.store.tables import Proposal
    from streams.agents.events import Event

_UNREAD = "records that could not be read"
_PROPOSAL_FIELDS = ("id", "status", "kind", "rule_id", "impact", "summary", "proposer")


class AuditSettings(KafkaSettings, ChatSettings, ModelSettings, LogSettings, RuleSettings):
    db: str = Field(min_length=1, description="The review database: a SQLite file or a postgresql:// URL.")
    labels: list[Path] = Field(default_factory=list, description="A file of labels for needs_review. May be repeated.")
    policy: Path | None = Field(None, description="Your own wording of the question. Default: the built-in `audit`.")
    token_budget: int = Field(2_000_000, ge=0, description="How much the model may read. 0 uses labels alone.")
    seed: int = Field(0, description="Chooses the sample.")
    sample_size: int = Field(2000, ge=1, le=10_000, description="How many actions to draw for the labelling page.")
    brokers: str = Field("", description="Kafka's address, to read --topic in place of files.")
    topic: Topic | None = Field(None, description="A topic of agent events.")
    since: datetime | None = Field(None, description="Start of the topic's time range, such as 2027-01-31T08:00Z.")
    until: datetime | None = Field(None, description="End of the range. A time with no zone is in UTC.")

    @field_validator("since", "until")
    @classmethod
    def _zoned(cls, moment: datetime | None) -> datetime | None:
        return moment and moment.replace(tzinfo=moment.tzinfo or UTC)

    @model_validator(mode="after")
    def _range(self) -> Self:
        if self.since and self.until and self.since >= self.until:
            raise ValueError("--since must be before --until")
        return self


def audit_logs(paths: str | Path | Iterable[str | Path] = (), **settings: Any) -> list[dict[str, Any]]:
    """The records that `tamis audit` writes, whose flags are the keywords: the report, then each new proposal."""
    check_packages(*PACKAGES)
    settings |= {"db": str(settings["db"])} if "db" in settings else {}
    return audit([paths] if isinstance(paths, str | Path) else list(paths), AuditSettings(**settings))


def audit(paths: Sequence[str | Path], settings: AuditSettings) -> list[dict[str, Any]]:
    from sqlalchemy.orm import Session

    from policies.loading import builtin_path, load_policy
    from rules.audit.measuring.labels import QUESTION, read_labels
    from rules.audit.run import Auditor
    from rules.store.database import open_database
    from rules.store.locks import history_lock
    from rules.store.tables import Audit, now

    if not paths and not (settings.brokers and settings.topic):
        raise ValueError("give log files, or --brokers and --topic")
    if paths and (settings.since or settings.until):
        raise ValueError("--since and --until are for a topic, not for files")
    policy = load_policy(settings.policy or builtin_path("audit"))
    if list(policy.questions) != [QUESTION] or policy.questions[QUESTION].type != "noul":
        raise ValueError(f"{settings.policy}: an audit's policy has one question, the noul {QUESTION}")
    rules, labels = rules_in_force(settings, tests=True), read_labels(settings.labels, policy)
    folders = [str(folder.resolve()) for folder in settings.rules_dir]
    row = Audit(started_at=now(), rules_dirs=folders, builtin_rules=not settings.no_builtin_rules)
    unread = Counter[str]()
    events = _file_events(paths, settings, unread) if paths else _topic_events(settings, unread)
    with (
        open_database(settings.db, create=True) as engine,
        history_lock(engine),
        Session(engine, expire_on_commit=False) as db,
    ):
        auditor = Auditor(
            db,
            rules,
            policy,
            partial(_judge, settings, policy),
            labels,
            token_budget=settings.token_budget,
            seed=settings.seed,
            chat=open_chat(settings),
            sample_size=settings.sample_size,
        )
        report, proposals = auditor.run(row, events)
    report.errors |= +unread
    print(summary(report), next_steps(report, proposals, settings), sep="\n", file=sys.stderr)
    lines = [{name: getattr(each, name) for name in _PROPOSAL_FIELDS} for each in proposals]
    return [
        report.model_dump(mode="json", by_alias=True),
        *({"schema": 1, "record_type": "proposal"} | each for each in lines),
    ]


def _file_events(paths: Sequence[str | Path], settings: AuditSettings, unread: Counter[str]) -> Iterator["Event"]:
    with open_logs(paths, settings) as logs:
        yield from logs.events()
    unread[_UNREAD] += logs.lost


def _topic_events(settings: AuditSettings, unread: Counter[str]) -> Iterator["Event"]:
    from streams.agents.events import parse_event
    from streams.kafka.ranges import read_range
    from streams.kafka.records import source_of
    from streams.messages import BadRecord

    cluster = settings.cluster(settings.max_log_record_bytes)
    for record in read_range(cluster, settings.topic or "", settings.since, settings.until):
        try:
            if event := parse_event(record.value() or b"", source_of(record)):
                yield event
        except BadRecord:
            unread[_UNREAD] += 1


def _judge(settings: AuditSettings, policy: "Policy") -> Model | str:
    """A model that the user named has to load."""
    from tamis.models import load_model

    if not settings.token_budget:
        return "the token budget is 0"
    try:
        model = load_model(settings)
    except ModelError as error:
        if settings.model:
            raise
        return f"no model could be loaded ({error})"
    if all(map(model.can_answer, policy.questions.values())):
        return model
    return f"{model.name} cannot answer the audit's question"


def summary(report: "Report") -> str:
    lines = [
        f"Actions: {report.actions:,}. Labelled: {report.labelled:,}. Judged by {report.model or 'a model'}: "
        f"{report.judged_by_model:,}. Not judged, and so not known to be clean: {report.not_judged:,}.",
        *report.notices,
        *(f"Failed: {cause}: {count:,}" for cause, count in report.errors.items()),
        f"{'Alerts':>9}{'Judged':>8}{'False':>7}  {'Precision (95%)':<20}Rule",
    ]
    for rule in report.rules:
        if rule.interval and rule.precision is not None:
            precision = "{:.0%} ({:.0%} to {:.0%})".format(rule.precision, *rule.interval)
        elif rule.bounds:
            precision = "{:.0%} to {:.0%}".format(*rule.bounds)
        else:
            precision = "not judged"
        lines.append(f"{rule.alerts:>9,}{rule.judged:>8,}{rule.false_alarms:>7,}  {precision:<20}{rule.rule_id}")
    if any(rule.bounds for rule in report.rules):
        lines.append("A range with no estimate allows for any verdict on the sampled alerts that have no label.")
    misses = report.misses
    lines.append(f"Misses: {misses.found:,} found in {misses.judged:,} judged of {misses.actions:,} unflagged actions.")
    if misses.interval is None:
        lines[-1] += " There is no estimate for the rest until a sample of them is judged in full."
    elif misses.judged < misses.actions:
        lines[-1] += (
            f" Estimated in all: {misses.estimate:,.0f} ({misses.interval[0]:,.0f} to {misses.interval[1]:,.0f})."
        )
    return "\n".join(lines)


def next_steps(report: "Report", proposals: Sequence["Proposal"], settings: AuditSettings) -> str:
    # A URL may hold a password.
    database = "YOUR_DATABASE_URL" if "://" in settings.db else shlex.quote(settings.db)
    serve = f"tamis review serve --db {database}"
    if not settings.rules_dir:  # Approved fixes need a folder.
        serve = f"mkdir -p my-rules && {serve} --rules-dir my-rules"
    if report.not_judged == report.actions:
        return (
            f"\nNothing is judged yet, so no fix is proposed. A sample of {report.to_label:,} actions is stored.\n"
            f"Next, label some of them: ten minutes is usually enough for a first fix.\n\n    {serve}\n\n"
            'Open the link that it prints, choose "Label", and then "Propose fixes". Or audit again with a --model.'
        )
    counts = Counter(proposal.status for proposal in proposals)
    lines = [
        f"New proposals: {counts['pending']:,} to review, {counts['refused']:,} refused by a gate, "
        f"{counts['noted']:,} noted with no fix."
    ]
    if report.to_label and not report.judged_by_model:
        lines.append(f"Sampled actions that wait for a label: {report.to_label:,}.")
    return "\n".join([*lines, f"Next: {serve}"])
