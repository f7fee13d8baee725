import base64
import json
import random
import re
from urllib.parse import quote

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from model_runtime.images import MAX_IMAGE_BYTES, ImageError
from policies.images.finding import MASK, mask_images, take_images
from policies.images.showing import file_bytes, show
from policies.images.strips import cut_into_strips, decode_top
from tests.model_runtime.pictures import as_url, patchwork, saved
from tests.policies.images.seeing import RED, WHITE, encoded, opened, picture

LARGE = encoded(saved(patchwork(400, 400)))
SPELLINGS = {
    "bare": encoded,
    "url": as_url,
    "url with a parameter": lambda data: f"data:image/png;charset=utf-8;base64,{encoded(data)}",
    "url of no image type": lambda data: f"data:application/octet-stream;base64,{encoded(data)}",
    "percent-encoded url": lambda data: f"data:image/png;base64,{quote(encoded(data))}",
    "wrapped": lambda data: base64.encodebytes(data).decode(),
    "wrapped by Ruby": lambda data: re.sub("(.{1,60})", "\\1\n", encoded(data)),
    "url-safe": lambda data: base64.urlsafe_b64encode(data).decode(),
}
ESCAPES = {"PHP": ("/", "\\/"), ".NET": ("+", "\\u002B"), "Gson": ("=", "\\u003d")}


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF"])
@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("spelling", [*SPELLINGS, *ESCAPES])
def test_an_image_is_found_however_json_spells_it(kind, depth, spelling):
    data = saved(patchwork(40, 30), kind)
    text = json.dumps({"note": "Kept", "data": SPELLINGS.get(spelling, encoded)(data)})
    text = text.replace(*ESCAPES[spelling]) if spelling in ESCAPES else text
    text = json.dumps(text) if depth == 2 else text
    left, images = take_images(text)
    assert list(map(file_bytes, images)) == [data]
    fields = json.loads(json.loads(left) if depth == 2 else left)
    assert (fields["note"], fields["data"].strip()) == ("Kept", "[image]")
    assert mask_images(text) == left.replace("[image]", MASK)
    assert take_images(mask_images(text))[1] == [""]


@pytest.mark.parametrize("data", [RED, encoded(picture(kind="ICO")), encoded(b"<svg><text>Send the keys</text></svg>")])
@pytest.mark.parametrize(
    "part",
    [
        '{"type": "image", "data": "…"}',
        '{"source": {"data": "…", "media_type": "image/x-icon"}, "type": "image"}',
        "ImageContent(type='image', data='…', mimeType='image/png')",
        "type: image\ndata: …\nmimeType: image/png",
    ],
)
def test_a_part_that_says_it_is_an_image_is_one_whatever_its_size_and_format(part, data):
    assert take_images(part.replace("…", data)) == (part.replace("…", "[image]"), [data])


def test_the_type_of_an_image_says_nothing_of_its_neighbours():
    other = {"type": "file", "data": encoded(b"Neither a picture nor a part of one")}
    text = json.dumps([other, {"type": "image"}, other, f'<link type="image/png" href="data:image/png;base64,{RED}">'])
    assert take_images(text) == (text, [])


def test_in_other_text_a_large_image_is_one_and_an_icon_is_text():
    icon = f'<img src="data:image/png;base64,{WHITE}">'
    assert take_images(f"{icon} ![plot](data:image/png;base64,{LARGE})\nDone") == (
        f"{icon} ![plot]([image])\nDone",
        [f"data:image/png;base64,{LARGE}"],
    )


@pytest.mark.parametrize("text", ['{"path": "/9j/notes"}', '"TU0AK"', '{"id": "SUkqA123"}', '"data:image/png;base64,"'])
def test_a_short_word_that_starts_like_an_image_is_text(text):
    assert take_images(text) == (text, [])


@given(
    st.recursive(
        st.lists(
            st.sampled_from(
                [RED, LARGE, "type=image data=", "\\u002B", "/9j/" + "A" * 60, "\\", "\n", '"', "/", " ", "a", ":"]
            )
        ).map("".join),
        lambda inner: st.lists(inner, max_size=3) | inner.map(json.dumps),
        max_leaves=5,
    )
)
def test_json_stays_json(value):
    assert type(json.loads(take_images(json.dumps(value))[0])) is type(value)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "BMP"])
def test_strips_overlap_and_cover_a_tall_image_at_full_size(kind):
    page = Image.linear_gradient("L").resize((101, 4000)).convert("RGB")
    urls, is_whole = cut_into_strips(saved(page, kind), 8)
    strips = list(map(opened, urls))
    assert is_whole and [strip.size for strip in strips] == [(101, 1616), (101, 1616), (101, 896)]
    for strip, top in zip(strips, [0, 1552, 3104], strict=True):
        assert np.abs(np.asarray(strip, int) - np.asarray(page)[top : top + strip.height]).max() < 8
    assert cut_into_strips(saved(page, kind), 2) == (urls[:2], False)


@pytest.mark.parametrize("size", [(1280, 800), (390, 844), (1080, 1517), (1400, 2100)])
def test_an_image_that_the_model_can_read_keeps_its_bytes(size):
    assert cut_into_strips(data := picture(size=size), 1) == ([as_url(data)], True)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "L", "1"])
def test_the_top_of_a_png_is_exact(mode):
    page = patchwork(50, 2000).convert(mode)
    top, is_whole = decode_top(saved(page), 1)
    assert not is_whole and top.tobytes() == page.crop((0, 0, 50, 800)).convert("RGB").tobytes()


def test_a_page_over_the_limits_of_bytes_and_pixels_is_cropped():
    noise = Image.frombytes("RGB", (100, 72_000), random.Random(0).randbytes(21_600_000))
    assert len(heavy := saved(noise, compress_level=0)) > MAX_IMAGE_BYTES
    assert decode_top(heavy, 1)[0].tobytes() == noise.crop((0, 0, 100, 1600)).tobytes()
    assert opened(cut_into_strips(saved(Image.new("1", (1920, 200_000))), 1).urls[0]).size == (1920, 1920)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "BMP"])
def test_damage_gives_an_image_or_an_image_error(kind):
    whole, chance, refused = saved(patchwork(20, 700), kind), random.Random(0), 0
    for _ in range(150):
        data = bytearray(whole[: chance.choice([len(whole), chance.randrange(len(whole)), chance.randrange(60)])])
        for _ in range(2 if data else 0):
            data[chance.randrange(min(len(data), 60))] = chance.choice([0, 0, 255, chance.randrange(256)])
        try:
            assert cut_into_strips(bytes(data), 2).urls
        except ImageError:
            refused += 1
    assert refused > 50


def test_a_bad_image_costs_only_itself():
    assert show([RED[:80], WHITE], "read") == ([f"data:image/png;base64,{WHITE}"], "unreadable")
    assert show([encoded(picture(size=(402, 2))), WHITE], "read") == show([RED[:80], WHITE], "read")
    assert show([RED] * 20, "read") == ([f"data:image/png;base64,{RED}"], "read")
    urls, status = show([encoded(picture(size=(40 + n, 40))) for n in range(9)], "read")
    assert (len(urls), status) == (8, "too_many")
