import pytest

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
