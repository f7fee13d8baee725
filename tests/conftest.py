import os
import signal

import pytest
from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")  # Test workers share the cores, and the test models are tiny.
for variable in [name for name in os.environ if name.startswith("TAMIS_") and not name.startswith("TAMIS_TEST_")]:
    del os.environ[variable]

# A shell's background job ignores Ctrl-C, and so would every command that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("tamis", derandomize=True, deadline=None, database=None)
settings.load_profile("tamis")


@pytest.fixture(scope="session")
def tiny_checkpoint(tmp_path_factory):
    from tests.tiny import write_checkpoint

    return write_checkpoint(tmp_path_factory.mktemp("models") / "tiny")
