import pytest

from tests.broker import brokers, own_broker  # noqa: F401
from tests.streams.kafka.rig import Rig


@pytest.fixture
def make_rig(brokers, tmp_path):  # noqa: F811
    rigs = []

    def make(**options):
        rigs.append(made := Rig(**{"brokers": brokers, "folder": tmp_path} | options))
        return made

    yield make
    for each in rigs:
        each.close()


@pytest.fixture
def rig(make_rig):
    return make_rig()
