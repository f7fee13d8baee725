import json

import pytest

from tests.policies.images.seeing import RED
from tests.policies.images.test_agents_images import MCP, chat
from tests.streams.agents.logs import answering
from tests.tamis.sessions.scripted import agent


@pytest.mark.parametrize("command", ["actions", "rollouts", "pages"])
def test_a_hosted_model_gets_images_only_when_asked(run, seer, provider, command):
    def sent():
        return json.dumps([seen.body for seen in provider.seen])

    record = chat(answering({"content": [MCP]}), agent("Done."))[0]
    if command == "pages":
        record = {"html": "<p>The mill sifts its flour twice.", "screenshot": RED}
    done = run(command, record, "--model", "perplexity:pplx-decider-v1.3")
    assert provider.seen and RED not in sent()
    assert "1 record (withheld)" in done.said and "--send-images" in done.said
    run(command, record, "--model", "perplexity:pplx-decider-v1.3", "--send-images")
    assert RED in sent()
