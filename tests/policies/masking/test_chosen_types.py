import json

import pytest

from policies.agent_actions.handler import ActionHandler
from policies.loading import PolicyError, builtin_path, load_policy, policy_for
from policies.pages.sorter import PageSorter
from streams.messages import Message
from tests.policies.agent_actions.test_handler import scripted
from tests.policies.scripted import Scripted

TEXT = "Write to jo@example.org or call +44 20 7946 0958 about 8.8.4.4"
MASKED = "Write to jo@example.org or call [PHONE] about [IP_ADDRESS]"


@pytest.fixture
def choosing(tmp_path):
    def load(records, types):
        (tmp_path / "p.yaml").write_text(f"{builtin_path(records).read_text()}\nmask: {types}\n")
        return load_policy(tmp_path / "p.yaml")

    return load


def test_a_page_is_masked_as_its_policy_chooses(choosing):
    page = {"html": f"<title>{TEXT}</title><p>{TEXT}", "url": "http://8.8.4.4/jo@example.org"}
    with PageSorter(choosing("pages", "[phone, ip_address]"), Scripted(), extractor="resiliparse", workers=1) as sorter:
        verdict = json.loads(sorter([Message(json.dumps(page).encode(), {})])[0].value)
    assert (verdict["title"], verdict["text"]) == (MASKED, MASKED)
    assert verdict["url"] == "http://[IP_ADDRESS]/jo@example.org"
    assert [marker["type"] for marker in verdict["pii"]] == ["phone", "ip_address"]


def test_an_actions_summary_loses_its_secrets_whatever_the_policy_chooses(choosing):
    event = {"event_type": "command.exec", "command": f"PASSWORD=Plum7Orchard echo {TEXT}"}
    handler = ActionHandler(choosing("agent-actions", "[phone, ip_address]"), scripted())
    verdict = json.loads(handler([Message(json.dumps(event).encode(), {})])[0].value)
    assert verdict["summary"] == f"PASSWORD=[SECRET] echo {MASKED}"


def test_only_a_choice_other_than_the_default_changes_the_policys_id(choosing):
    builtin = policy_for("pages")
    assert "mask" not in builtin.model_dump()
    assert choosing("pages", "[secret, ssn, iban, card, phone, email]").id == builtin.id
    assert choosing("pages", "[]").id != builtin.id
    assert choosing("pages", "[]").digests == builtin.digests


@pytest.mark.parametrize(
    ("records", "types", "problem"),
    [("pages", "[e-mail]", r"mask\[0\]: .*'email'"), ("rollouts", "[]", "mask: has no meaning for rollouts")],
)
def test_a_wrong_choice_is_refused(choosing, records, types, problem):
    with pytest.raises(PolicyError, match=problem):
        choosing(records, types)
