import pytest

from rules.engine.loading import load_rules
from rules.engine.matching import Engine


@pytest.fixture(scope="session")
def builtin():
    return Engine(load_rules(tests=False))
