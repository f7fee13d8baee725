import pytest

import tamis.models
from tests.broker import brokers, own_broker  # noqa: F401
from tests.postgres import either_database, postgres  # noqa: F401
from tests.rules.audit.audits import Site


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture
def use(monkeypatch):
    def use(model):
        monkeypatch.setattr(tamis.models, "load_model", lambda settings: model)
        return model

    return use
