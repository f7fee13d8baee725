import pytest

import tamis.commands.actions
import tamis.commands.decide
import tamis.commands.events
import tamis.commands.pages
import tamis.commands.rules.scan
from tests.model_runtime.hosted.conftest import provider  # noqa: F401
from tests.policies.images.seeing import Seer
from tests.tamis.sessions.conftest import models, run  # noqa: F401


@pytest.fixture
def seer(models, monkeypatch):  # noqa: F811
    """The model of any command that names none."""
    load = tamis.models.load_model
    monkeypatch.setattr(tamis.models, "load_model", lambda settings, service=False: load(settings))
    models[None] = Seer()
    return models[None]
