from tests.broker import brokers, own_broker  # noqa: F401
from tests.streams.kafka.conftest import make_rig, rig  # noqa: F401
