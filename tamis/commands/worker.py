import random
import string

from tamis.cli import command, group
from tamis.kafka import WorkerSettings, run_worker
from tamis.pages import PageSettings, open_sorter

group("worker", "Read a Kafka topic, and write exactly one verdict or dead letter for each record.")


class PageWorkerSettings(PageSettings, WorkerSettings):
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


def _good_page() -> bytes:
    from streams.pages.fields import to_value
    from streams.pages.records import Fetched, Page

    name = "".join(random.choices(string.ascii_lowercase, k=12))  # Letters, since masking would make numbers alike.
    html = f"<title>The {name} mill</title><p>The {name} mill sifts its flour twice, so that the bread is lighter.</p>"
    return to_value(Fetched(Page(html=html), {}))
