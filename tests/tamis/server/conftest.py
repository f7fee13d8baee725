from tests.model_runtime.hosted.conftest import provider  # noqa: F401
