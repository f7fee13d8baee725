from typing import Literal

from pydantic import Field

from tamis.cli import command
from tamis.kafka import KafkaSettings, Topic, Unsent

MAX_VALUE_BYTES = 256 << 20  # Each topic's own limit is the one that counts.


class RedriveSettings(KafkaSettings):
    dead_letters: Topic = Field(description="The topic of dead letters.")
    input: Topic | None = Field(None, description="The topic to send them to. Default: the one that each came from.")
    start_at: Literal["earliest", "latest"] | None = Field(
        None, description="Where to start if the offsets of earlier runs are gone. It has no effect otherwise."
    )


@command("redrive")
def redrive(settings: RedriveSettings) -> int:
    """Send dead letters back to the workers, each once. Those that cannot go are listed on standard output."""
    from streams import logs
    from streams.kafka import redrive

    if settings.input == settings.dead_letters:
        raise ValueError("--input and --dead-letters must be different topics")
    logs.configure("warning")
    cluster, unsent = settings.cluster(MAX_VALUE_BYTES), Unsent()
    with cluster.explained():
        sent = redrive.redrive(cluster, settings.dead_letters, settings.input, unsent, settings.start_at)
    return unsent.finish(f"Sent back {sent:,} dead letters")
