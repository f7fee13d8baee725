import json

import pytest

from model_runtime.image_forms import gather_images
from tests.policies.images.seeing import RED, encoded, picture
from tests.policies.images.test_agents_images import MCP, chat
from tests.policies.images.test_image_files import POLICY
from tests.streams.agents.logs import answering, calling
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


@pytest.mark.parametrize(
    "url",
    [
        "https://example.org/a.png",
        f"data:application/octet-stream;base64,{RED}",
        f"data:;base64,{encoded(picture(kind='ICO'))}",
    ],
    ids=["link", "no type", "another format"],
)
def test_a_part_in_a_record_is_not_one_of_the_request(run, seer, provider, url):
    content, hosted = {"content": [{"type": "image_url", "image_url": {"url": url}}]}, "perplexity:pplx-decider-v1.3"
    run("actions", *chat(calling("ask", content, "c2")), "--model", hosted)
    run("decide", content, "--policy", POLICY, "--model", hosted)
    assert not any(gather_images(seen.body).get("images") for seen in provider.seen)
    assert "base64" not in json.dumps([seen.body for seen in provider.seen])
