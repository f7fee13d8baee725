import pytest

import tamis.evaluation.gathering
import tamis.models
from tests.tamis.evaluation.rig import POLICY, Echo


@pytest.fixture
def use(monkeypatch):
    def use(model):
        for module in tamis.models, tamis.evaluation.gathering:
            monkeypatch.setattr(module, "load_model", lambda settings, service=False: model)
        return model

    return use


@pytest.fixture
def echo(use):
    return use(Echo())


@pytest.fixture
def policy(tmp_path):
    path = tmp_path / "mail.yaml"
    path.write_text(POLICY, "utf-8")
    return path
