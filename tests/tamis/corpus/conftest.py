from contextlib import suppress
from pathlib import Path

from tests.object_store import WEED, bucket, start_server  # noqa: F401
from tests.ray_nodes import ray_nodes  # noqa: F401
from tests.tamis.corpus.crawls import sort  # noqa: F401


def pytest_collection_finish(session):
    """SeaweedFS holds writes back in its first 15 s. Other tests run meanwhile."""
    if Path(WEED).exists() and any("bucket" in item.fixturenames for item in session.items):
        with suppress(Exception):  # The fixture tries again, and fails only the tests that need the server.
            start_server()
