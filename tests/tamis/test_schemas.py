"""docs/schemas/ follows the models. `python -m tests.tamis.test_schemas` writes it again."""

import json
from pathlib import Path

import pytest

from model_runtime.protocol import Request, Response
from policies.pages.verdict import Verdict
from streams.messages import DeadLetter
from streams.pages.records import Page

FOLDER = Path(__file__).parents[2] / "docs" / "schemas"
MODELS = {"page": Page, "verdict": Verdict, "dead-letter": DeadLetter, "request": Request, "response": Response}


def schema(name):
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | MODELS[name].model_json_schema()


@pytest.mark.parametrize("name", MODELS)
def test_the_published_schema_is_current(name):
    assert json.loads((FOLDER / f"{name}.json").read_text()) == schema(name), __doc__


if __name__ == "__main__":
    for name in MODELS:
        (FOLDER / f"{name}.json").write_text(json.dumps(schema(name), indent=2) + "\n")
