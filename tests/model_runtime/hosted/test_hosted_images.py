import base64
import io
import json

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from PIL import Image

from model_runtime.hosted import open_hosted
from model_runtime.hosted.images import _size_in_tiles, _typesafe_size
from model_runtime.hosted.targets import parse_target
from model_runtime.images import MAX_IMAGE_PIXELS, MAX_IMAGE_SIDE, ImageHeader
from model_runtime.protocol import ModelError, Noul, Request
from tests.model_runtime.hosted.provider import good
from tests.model_runtime.pictures import cut_short, picture

pytestmark = pytest.mark.usefixtures("provider")

STATE = {"title": "Café", "screenshot": "[image 2]"}
URLS = picture(300, 280), picture(280, 400, "JPEG")
PARTS = [{"type": "image_url", "image_url": {"url": url}} for url in URLS]
ENCODED = [url.partition(",")[2] for url in URLS]


def connect(name):
    return open_hosted(name, api_key=None, concurrency=4, timeout_s=20)


def request(*images):
    return Request(state=STATE, questions={"wall": Noul(instructions="Is it a wall?")}, images=images)


def opened(encoded):
    return Image.open(io.BytesIO(base64.b64decode(encoded.rpartition(",")[2], validate=True)))


def seeing(find_image):
    """A server that names the colour of the image where `find_image` looks, and answers blind if none is there."""

    def reply(body):
        try:
            red, _, blue = opened(find_image(body)).getpixel((0, 0))
        except (LookupError, TypeError):
            return good(body)
        except ValueError:
            return 400, {}
        probabilities = {"green": 0.0, "red": red / 255, "blue": blue / 255}
        return 200, {"answers": {"probe": {"type": "choice", "probabilities": probabilities}}}

    return reply


@pytest.mark.parametrize(
    ("name", "path", "state"),
    [
        ("perplexity:m", "/v1/decisions", STATE),
        ("openrouter:perplexity/m", "/alpha/decisions", json.dumps(STATE, ensure_ascii=False)),
        ("openrouter:~perplexity/m", "/alpha/decisions", json.dumps(STATE, ensure_ascii=False)),
    ],
)
def test_perplexity_and_openrouter_get_parts_of_a_top_level_array(provider, name, path, state):
    model = connect(name)
    assert (model.reads_images, len(provider.probes)) == (True, 1)
    assert list(model.decide([request(*URLS)])[0].answers) == ["wall"]
    (seen,) = provider.seen
    assert (seen.path, list(seen.body), seen.body["state"]) == (path, ["model", "state", "questions"], [*PARTS, state])


def test_typesafe_gets_assets_and_its_header_only_with_images(provider):
    assert parse_target("https://api.typesafe.ai", None).image_form == "typesafe"
    model = connect("openrouter:typesafe/jev")
    model.decide([request(*URLS, picture(3000, 100, "WEBP"))])
    model.decide([request()])
    with_images, without = provider.seen
    *placeholders, state = with_images.body["state"]
    png, jpeg, converted = (with_images.body["assets"][placeholder] for placeholder in placeholders)
    assert png == {"type": "image", "format": "png", "data_base64": ENCODED[0]}
    assert jpeg == {"type": "image", "format": "jpeg", "data_base64": ENCODED[1]}
    assert (state, converted["format"], opened(converted["data_base64"]).size) == (STATE, "png", (1568, 280))
    assert [seen.headers["TypeSafe-Danger-Zone-Images"] for seen in provider.seen] == ["true", None]
    assert list(without.body) == ["model", "state", "questions"]


@pytest.mark.parametrize(
    ("find_image", "field", "expected"),
    [
        (lambda body: body["images"][0].split(",")[1], "images", list(URLS)),
        (lambda body: base64.b64decode(body["images"][0], validate=True) and body["images"][0], "images", ENCODED),
        (lambda body: body["state"][0]["image_url"]["url"], "state", [*PARTS, json.dumps(STATE, ensure_ascii=False)]),
    ],
    ids=["SGLang and llama.cpp", "Ollama", "a proxy for a provider"],
)
def test_another_server_gets_the_form_in_which_it_saw_the_test_images(provider, find_image, field, expected):
    provider.on_probe = seeing(find_image)
    model = connect(provider.url)
    model.decide([request()])
    assert len(provider.probes) == 1
    model.decide([request(*URLS)])
    probes = len(provider.probes)
    assert (model.reads_images, provider.seen[1].body[field], len(provider.probes)) == (True, expected, probes)


@pytest.mark.parametrize("name", ["{}", "openrouter:other/m"])
@pytest.mark.parametrize("way", ["answers blind", "always says red", 400, 501])
def test_a_server_that_does_not_see_is_never_asked_about_an_image(provider, name, way):
    model = connect(name.format(provider.url))
    red = {"probe": {"type": "choice", "probabilities": {"green": 0.0, "red": 1.0, "blue": 0.0}}}
    replies = {"always says red": (200, {"answers": red}), 400: (400, {}), 501: (501, {})}
    provider.on_probe = lambda body: ("colour" in str(body["questions"]) and replies.get(way)) or good(body)
    refusal, response = model.decide([request(*URLS), request()])
    assert (refusal.code, list(response.answers), model.reads_images) == ("images_unsupported", ["wall"], False)
    assert [seen.body["state"] for seen in provider.seen] == [STATE]


def test_an_outage_is_not_taken_for_blindness(provider):
    model = connect(provider.url)
    provider.on_probe = lambda body: (503, {})
    with pytest.raises(ModelError, match="HTTP 503"):
        model.decide([request(*URLS)])
    provider.on_probe = seeing(lambda body: body["images"][0])
    assert model.reads_images


def test_a_bad_image_stays_here_and_a_large_one_is_shrunk(provider):
    refusal, _ = connect("perplexity:m").decide([request(URLS[0], cut_short()), request(picture(1600, 1310))])
    assert (refusal.code, refusal.message) == ("bad_image", "image 2: the image is damaged or cut short")
    (seen,) = provider.seen
    assert opened(seen.body["state"][0]["image_url"]["url"]).size == (1600, 1280)


@given(*[st.integers(1, 2500) | st.integers(1, MAX_IMAGE_SIDE)] * 2)
def test_every_size_is_brought_within_each_providers_limits(width, height):
    assume(width * height <= MAX_IMAGE_PIXELS)
    header = ImageHeader("image/png", width, height)
    columns, rows = (max(1, round(side / 32)) for side in _size_in_tiles(header))
    assert columns * rows <= 2048
    assert all(280 <= side <= 1568 for side in _typesafe_size(header))
    assert _size_in_tiles(ImageHeader("image/png", 1920, 1080)) == (1920, 1080)
