import pytest

from model_runtime.hosted import endpoint
from tests.model_runtime.hosted.provider import Provider


@pytest.fixture
def provider(monkeypatch):
    """Also stands in for both providers, so that no test can reach a real one."""
    with Provider() as server:
        monkeypatch.setattr(endpoint, "FIRST_DELAY_S", 0.001)
        for name in ("PERPLEXITY", "OPENROUTER"):
            monkeypatch.setenv(f"{name}_BASE_URL", server.url)
            monkeypatch.setenv(f"{name}_API_KEY", f"key-of-{name.lower()}")
        yield server
        server.shutdown()
