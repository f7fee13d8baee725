import random
import string

from tamis.agent_logs import MAX_EVENT_BYTES
from tamis.cli import command, group
from tamis.commands.actions import ActionSettings, open_handler
from tamis.kafka import WorkerSettings, run_worker
from tamis.pages import PageSettings, open_sorter

group("worker", "Read a Kafka topic, and write exactly one verdict or dead letter for each record.")


class PageWorkerSettings(PageSettings, WorkerSettings):
    pass


class ActionWorkerSettings(ActionSettings, WorkerSettings):
    pass


@command("worker pages")
def pages(settings: PageWorkerSettings) -> None:
    """Give a verdict on each crawled page in a topic, until SIGTERM."""
    from policies.kinds import KINDS

    run_worker(
        settings,
        open_sorter(settings, service=True),
        canary=_good_page,
        actions=[*KINDS["pages"].actions, KINDS["pages"].unchecked],
        max_value_bytes=settings.page_format().max_record_bytes,
    )


@command("worker agent-logs")
def agent_logs(settings: ActionWorkerSettings) -> None:
    """Give a verdict on each agent event in a topic, until SIGTERM."""
    from policies.kinds import KINDS

    kind = KINDS["agent-actions"]
    handler, actions = open_handler(settings, service=True), [*kind.actions, kind.unchecked]
    run_worker(settings, handler, canary=_good_event, actions=actions, max_value_bytes=MAX_EVENT_BYTES)


def _good_page() -> bytes:
    from streams.pages.fields import to_value
    from streams.pages.records import Fetched, Page

    name = _new_name()
    html = f"<title>The {name} mill</title><p>The {name} mill sifts its flour twice, so that the bread is lighter.</p>"
    return to_value(Fetched(Page(html=html), {}))


def _good_event() -> bytes:
    from streams.agents.events import Event

    return Event(event_type="command.exec", tool_name="bash", command=f"ls {_new_name()}").to_json()


def _new_name() -> str:
    return "".join(random.choices(string.ascii_lowercase, k=12))  # Letters, since masking would make numbers alike.
