"""`tamis monitor`, killed when a sequence's finding has been delivered and the state that records it has not."""

import os
import signal

from streams.faust_app.stages import Stages
from tamis.cli import main

store = Stages._store


async def store_or_die(self, changes):
    if any(b'"fired":{"' in (change.value or b"") for change in changes):
        os.kill(os.getpid(), signal.SIGKILL)
    await store(self, changes)


if __name__ == "__main__":
    Stages._store = store_or_die
    main()
