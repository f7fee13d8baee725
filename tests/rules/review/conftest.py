import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.broker import require
from tests.postgres import either_database, postgres  # noqa: F401
from tests.rules.review.desk import open_desk


@pytest.fixture
def desk(tmp_path):
    with open_desk(str(tmp_path / "review.db"), tmp_path / "rules") as desk:
        yield desk


@pytest.fixture
def each_desk(either_database, tmp_path):  # noqa: F811
    with open_desk(either_database, tmp_path / "rules") as desk:
        yield desk


@pytest.fixture(scope="module")
def browser():
    """For one module only: Playwright keeps an event loop running in this thread."""
    require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"], timeout=120_000
        )
