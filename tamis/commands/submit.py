import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

import typer

from tamis.agent_logs import MAX_EVENT_BYTES, LogPaths, LogSettings, open_logs
from tamis.cli import command, group
from tamis.kafka import SubmitSettings, Unsent, run_submit
from tamis.pages import ListingSettings, PageFormatSettings

group("submit", "Put the records in files on a Kafka topic.")


class PageSubmitSettings(ListingSettings, PageFormatSettings, SubmitSettings):
    pass


class LogSubmitSettings(LogSettings, SubmitSettings):
    pass


@command("submit pages")
def pages(
    settings: PageSubmitSettings,
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT", help="Anything that `tamis pages` reads.")],
) -> int:
    """Put crawled pages on a topic. What cannot be read or sent is listed on standard output."""
    from streams.files.listings import expand_listings
    from streams.kafka.submit import Submission
    from streams.messages import BadRecord, DeadLetter, Message
    from streams.pages.fields import PageFormat, parse_page, to_value
    from streams.pages.readers import PageItem, read_pages
    from streams.pages.records import Fetched

    page_format = settings.page_format()
    mapped = page_format != PageFormat(max_page_bytes=settings.max_page_bytes)
    skipped: Counter[str] = Counter()
    unsent = Unsent()

    def submission(item: PageItem) -> Submission:
        if mapped and isinstance(item, Message):  # The worker may not have this mapping.
            try:
                item = Fetched(parse_page(item, page_format), item.source)
            except BadRecord as error:
                item = DeadLetter(reasons=[str(error)], source=item.source)
        if isinstance(item, DeadLetter):
            unsent(item)  # Its cause goes on the topic too, for the worker's dead letters.
            return Submission(to_value(item), item.source)
        return Submission(to_value(item), item.source, smaller=with_less_screenshot(item))

    def with_less_screenshot(item: Message | Fetched) -> Iterator[bytes]:
        from policies.pages.screenshots import smaller_pages

        with suppress(BadRecord):
            for page in smaller_pages(parse_page(item, page_format)):
                yield to_value(Fetched(page, item.source))

    records = map(submission, read_pages(expand_listings(inputs, settings.prefix), page_format, skipped))
    status = run_submit(settings, records, unsent, page_format.max_record_bytes)
    for reason, count in skipped.most_common():
        print(f"Skipped {count:,} {reason}", file=sys.stderr)
    return status


@command("submit agent-logs")
def agent_logs(settings: LogSubmitSettings, paths: LogPaths) -> int:
    """Put the events of agent logs on a topic, unmasked and keyed by session. What fails is listed."""
    from streams.agents.events import Event
    from streams.kafka.submit import Submission

    unsent = Unsent()

    def without_images(event: Event) -> Iterator[bytes]:
        from policies.masking.events import mask_event_images

        yield mask_event_images(event).to_json()

    def submissions() -> Iterator[Submission]:
        with open_logs(paths, settings) as logs:
            for event in logs.events():
                key = event.session_id.encode() or None
                yield Submission(event.to_json(), logs.source_of(event), key, without_images(event))
            for letter in logs.dead_letters():
                unsent(letter)

    return run_submit(settings, submissions(), unsent, MAX_EVENT_BYTES)
