"""`tamis serve` on a tiny Decider, called through the official SDKs."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx2
import perplexity
import pytest
import typesafe_sdk

from model_runtime.hosted import open_hosted
from model_runtime.images import MAX_IMAGE_BYTES, image_bytes
from model_runtime.protocol import Request
from tamis.models import load_model
from tamis.settings import ModelSettings
from tests.model_runtime.pictures import cut_short, picture
from tests.tamis.server.running import until

KEY = "sesame"
STATE = {"title": "Café", "body": "The river by the museum, 😀. " * 40}
QUESTIONS = {
    "topic": {"type": "choice", "instructions": "Main topic?", "criteria": {"z": None, "a": "Rivers", "m": None}},
    "spam": {"type": "noul", "instructions": "Is it spam?"},
    "quality": {"type": "score", "instructions": "How useful?", "criteria": ["useless", {"is": "thin"}, "thorough"]},
}


@pytest.fixture(scope="module")
def server(tiny_checkpoint):
    flags = ["--model", str(tiny_checkpoint), "--device", "cpu", "--port", "0"]
    flags += ["--workers", "1", "--extractor", "resiliparse"]
    command = [sys.executable, "-m", "tamis", "serve", *flags, "--api-key", KEY]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.url = next(event["url"] for event in map(json.loads, process.stderr) if event["event"] == "started")
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def model(tiny_checkpoint):
    return load_model(ModelSettings(model=str(tiny_checkpoint)))


def check_answers(found, model, state, images=()):
    """Every field is there, in the request's order, and equals what the model gives in process."""
    (expected,) = model.decide([Request(state=state, questions=QUESTIONS, images=images)])
    assert (found.model, found.usage.input_tokens) == (model.name, expected.usage.input_tokens)
    assert list(found.answers) == list(QUESTIONS)
    for name, answer in expected.answers.items():
        given = found.answers[name]
        assert answer.type in type(given).__name__.lower()
        for field, value in answer:
            got = getattr(given, field)
            if isinstance(value, dict):
                assert list(map(str, got)) == list(value)
                got, value = list(got.values()), list(value.values())
            assert got == (value if field == "legend" else pytest.approx(value, abs=1e-4))


def test_perplexity_s_sdk(server, model):
    client = perplexity.Perplexity(api_key=KEY, base_url=server.url, _strict_response_validation=True)

    def ask(state):
        return client.decisions.create(model="pplx-decider-v1.3", state=state, questions=QUESTIONS)

    states = [STATE, "", *(f"river {n} " * n for n in range(1, 7))]
    with ThreadPoolExecutor(8) as threads:
        for state, found in zip(states, threads.map(ask, states), strict=True):
            check_answers(found, model, state)
    assert [each.id for each in client.models.list().data] == [model.name]
    with pytest.raises(perplexity.BadRequestError, match="questions"):
        client.decisions.create(model="m", state="s", questions={})
    with pytest.raises(perplexity.AuthenticationError):
        perplexity.Perplexity(api_key="wrong", base_url=server.url).models.list()


def test_locate_through_perplexity_s_sdk(server, model):
    state, questions = "Zoé 😀 vit à Lyon, by the river.", {"city": {"type": "locate", "instructions": "city"}}
    client = perplexity.Perplexity(api_key=KEY, base_url=server.url)
    found = client.decisions.create(model="m", state=state, questions={}, extra_body={"questions": questions})
    spans = model.decide([Request(state=state, questions=questions)])[0].answers["city"].spans
    assert spans
    assert found.answers["city"].spans == [pytest.approx(span.model_dump(), abs=1e-4) for span in spans]


def test_typesafe_s_sdk_with_its_compression(server, model):
    client = typesafe_sdk.TypeSafeClient(api_key=KEY, base_url=server.url)
    for state, encoding in ("short", None), (STATE, "zstd"):
        found = client.system_one(state=state, questions=QUESTIONS)
        assert found.raw_http_response.request.headers.get("content-encoding") == encoding
        assert found.request_id
        check_answers(found, model, state)
    assert [each.name for each in client.models.list().models] == [model.name]


def test_images_through_perplexity_s_sdk(server, model):
    client = perplexity.Perplexity(api_key=KEY, base_url=server.url, _strict_response_validation=True)

    def ask(*urls):
        state = ["Compare:", *({"type": "image_url", "image_url": {"url": url}} for url in urls)]
        return client.decisions.create(model="pplx-decider-v1.3", state=state, questions=QUESTIONS)

    urls = picture(300, 200), picture(90, 160, "WEBP")
    check_answers(ask(*urls), model, ["Compare:", "[image 1]", "[image 2]"], urls)
    with pytest.raises(perplexity.BadRequestError, match="image 2: the image is damaged or cut short"):
        ask(urls[0], cut_short())


@pytest.mark.parametrize("compression", ["zstd", False])
def test_images_through_typesafe_s_sdk(server, model, compression):
    client = typesafe_sdk.TypeSafeClient(api_key=KEY, base_url=server.url, compression=compression, timeout=120)
    urls = picture(300, 200), picture(90, 160, "JPEG")
    first, second = (typesafe_sdk.Image(image_bytes(url)) for url in urls)
    found = client.system_one(
        state={"now": first, "then": "As in <old>."}, assets={"<old>": second}, questions=QUESTIONS
    )
    assert found.raw_http_response.request.headers["content-type"].startswith("multipart/form-data")
    check_answers(found, model, {"now": "[image 1]", "then": "As in [image 2]."}, urls)

    def ask(*sizes):
        padded = [typesafe_sdk.Image(image_bytes(urls[0]).ljust(size, b"\0")) for size in sizes]
        return client.system_one(state=padded, questions=QUESTIONS)

    check_answers(ask(MAX_IMAGE_BYTES), model, ["[image 1]"], urls[:1])
    with pytest.raises(
        typesafe_sdk.TypeSafeBadRequestError, match="image 1: the image is over the limit of 20,971,520"
    ):
        ask(MAX_IMAGE_BYTES + 1)
    with pytest.raises(typesafe_sdk.TypeSafeAPIError, match="the body is over the limit of 33,554,432"):
        ask(MAX_IMAGE_BYTES, MAX_IMAGE_BYTES)


def test_images_through_tamis_s_own_client(server, model):
    hosted = open_hosted(server.url, api_key=KEY, concurrency=2, timeout_s=120)
    good, bad = (Request(state=STATE, questions=QUESTIONS, images=[url]) for url in (picture(99, 70), cut_short()))
    response, refusal = hosted.decide([good, bad])
    check_answers(response, model, STATE, good.images)
    assert (hosted.reads_images, refusal.code) == (True, "bad_image")


def test_sigterm_answers_the_request_in_hand_and_exits_cleanly(server):
    def refuses_connections():
        try:
            return not httpx2.get(f"{server.url}/healthz", trust_env=False)
        except httpx2.TransportError:
            return True

    def page():
        yield b'{"id": "p1", "html": "<p>The river is '
        until(
            lambda: (
                "tamis_queue_bytes 0.0" not in (metrics := client.get("/metrics").text) and "model_tokens" in metrics
            )
        )
        server.terminate()
        until(refuses_connections)
        yield b'private.</p>"}'

    headers = {"Authorization": f"Bearer {KEY}"}
    with closing(httpx2.Client(base_url=server.url, headers=headers, timeout=60, trust_env=False)) as client:
        assert client.post("/v1/pages", content=page()).json()["id"] == "p1"
    assert server.wait(60) == 0
    assert server.stderr.read() == ""
