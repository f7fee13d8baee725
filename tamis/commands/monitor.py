from __future__ import annotations

import threading
import time
from functools import partial
from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from tamis.agent_logs import MAX_EVENT_BYTES
from tamis.cli import command
from tamis.kafka import ServiceSettings, open_service
from tamis.rules import RuleSettings, notices, rules_in_force
from tamis.webhooks import WebhookSettings, sending

if TYPE_CHECKING:
    from rules.engine.rule import Rule
    from rules.monitor.watcher import RuleWatcher


class MonitorSettings(WebhookSettings, RuleSettings, ServiceSettings):
    group: str = Field(
        "tamis-monitor",
        pattern=r"^[A-Za-z0-9._-]{1,200}$",
        description="The consumer group. Its monitors share the input. State goes in GROUP-sessions and GROUP-state.",
    )
    reload_seconds: float = Field(2, gt=0, description="How often to look for changed rule files.")
    session_idle_hours: float = Field(168, gt=0, description="A session's steps are forgotten after this long a pause.")
    max_state_bytes: int = Field(512 << 20, gt=0, description="Past this, the longest idle sessions are forgotten.")

    @model_validator(mode="after")
    def _check_topics(self) -> Self:
        if len({*self.topics(), f"{self.group}-sessions", f"{self.group}-state"}) < 5:
            raise ValueError(
                "--input, --output, --dead-letters, GROUP-sessions and GROUP-state must be different topics"
            )
        return self


@command("monitor")
def monitor(settings: MonitorSettings) -> None:
    """Apply the rules to a topic of agent events as they come, until SIGTERM."""
    from rules.delivery.topic import TopicSource
    from streams.faust_app.app import Plan, run
    from streams.faust_app.login import credentials
    from streams.faust_app.stages import Topics
    from streams.faust_app.topics import own_topics

    options, idle_seconds = settings.options(), 3600 * settings.session_idle_hours
    login = credentials(options)
    with open_service(settings, MAX_EVENT_BYTES) as (cluster, limits, health), health.enforced(settings.stall_seconds):
        watcher = _watcher(settings)
        sessions, state = own_topics(cluster, settings.group, settings.partitions)
        topics = Topics(settings.input, settings.output, settings.dead_letters, sessions, state, limits)
        plan = Plan(settings.brokers, options, login, settings.group, topics, idle_seconds, settings.max_state_bytes)
        with sending(settings, partial(TopicSource, cluster, f"{settings.group}-webhook", settings.output)):
            run(plan, watcher, health)


def rules_to_follow(settings: MonitorSettings) -> list[Rule]:
    """By default, no session is forgotten within a rule's window. A pause that the user has set is their choice."""
    rules = rules_in_force(settings)
    if "session_idle_hours" not in settings.model_fields_set:
        for rule in rules:
            if rule.sequence and rule.sequence.seconds > 3600 * settings.session_idle_hours:
                raise ValueError(f"{rule.id} spans more time than a session is kept: set --session-idle-hours")
    return rules


def _watcher(settings: MonitorSettings) -> RuleWatcher:
    """Load the rules, and keep them up to date from a thread."""
    import structlog

    from rules.engine.matching import Engine
    from rules.monitor.reloading import Reloader
    from rules.monitor.watcher import RuleWatcher

    log = structlog.get_logger(__name__)
    reloader = Reloader(settings.rules_dir, lambda: Engine(rules_to_follow(settings)))
    watcher = RuleWatcher(reloader.engine)

    def announce() -> None:
        log.info("rules in force", count=len(reloader.engine.rules), notices=notices(reloader.engine))

    def follow() -> None:
        while True:
            time.sleep(settings.reload_seconds)
            if reloader.poll():
                watcher.use(reloader.engine)
                announce()

    announce()
    threading.Thread(target=follow, name="rules", daemon=True).start()
    return watcher
