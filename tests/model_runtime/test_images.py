import base64
import io
import struct
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from model_runtime import images
from model_runtime.images import ImageError, check_image, data_url, decode_image, portable_image
from tests.model_runtime.pictures import as_url, patchwork, png_of, saved

PICTURE = patchwork(44, 26)
PNG = saved(PICTURE)
FRAMES = {"save_all": True, "append_images": [patchwork(44, 26, seed=1)]}
WHITE, RED, BLUE = (255, 255, 255), (255, 0, 0), (0, 0, 255)


def two_pixels(mode, left, right):
    image = Image.new(mode, (2, 1), left)
    image.putpixel((1, 0), right)
    if mode == "P":
        image.putpalette([*RED, *BLUE])
    return image


def oriented(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize(
    ("image", "kind", "options", "expected"),
    [
        (two_pixels("RGBA", (0, 0, 0, 0), (0, 0, 0, 128)), "PNG", {}, [WHITE, (127, 127, 127)]),
        (two_pixels("RGBA", (0, 0, 0, 0), (*RED, 255)), "WEBP", {"lossless": True}, [WHITE, RED]),
        (two_pixels("LA", (0, 0), (9, 255)), "PNG", {}, [WHITE, (9, 9, 9)]),
        (two_pixels("RGB", RED, BLUE), "PNG", {"transparency": RED}, [WHITE, BLUE]),
        (two_pixels("P", 0, 1), "PNG", {}, [RED, BLUE]),
        (two_pixels("P", 0, 1), "PNG", {"transparency": 1}, [RED, WHITE]),
        (two_pixels("P", 0, 1), "PNG", {"transparency": b"\x80\xff"}, [(255, 127, 127), BLUE]),
        (two_pixels("1", 0, 1), "PNG", {}, [(0, 0, 0), WHITE]),
        (two_pixels("I;16", 0x1010, 0x8080), "PNG", {}, [(16, 16, 16), (128, 128, 128)]),
        (two_pixels("I;16", 0x1010, 0x1011), "PNG", {"transparency": 0x1011}, [(16, 16, 16), WHITE]),
        (Image.new("CMYK", (2, 1), (0, 255, 255, 0)), "JPEG", {"quality": 100}, [RED, RED]),
        (Image.new("L", (2, 1), 70), "JPEG", {"progressive": True}, [(70, 70, 70)] * 2),
        (Image.new("RGB", (2, 1), WHITE), "MPO", FRAMES, [WHITE, WHITE]),
        (Image.new("RGB", (2, 1), WHITE), "JPEG", {"exif": b"Exif\0\0damaged"}, [WHITE, WHITE]),
    ],
)
def test_each_kind_of_file_is_read_as_a_browser_shows_it(image, kind, options, expected):
    decoded = decode_image(data_url(saved(image, kind, **options)))
    assert (decoded.mode, [decoded.getpixel((x, 0)) for x in range(2)]) == ("RGB", expected)
    assert decode_image(data_url(decoded)) == decoded


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP"])
def test_exif_turns_an_image_as_pillow_does(kind):
    for orientation in range(10):
        data = saved(PICTURE, kind, exif=oriented(orientation))
        expected = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
        assert np.array_equal(decode_image(data), expected)
        assert decode_image(data, (88, 52)).size == (2 * expected.width, 2 * expected.height)


def test_a_data_url_may_be_written_as_browsers_take_it():
    encoded = base64.b64encode(PNG + bytes(-len(PNG) % 3 + 1)).decode()
    for url in (
        f"DATA:image/jpeg;BASE64,{encoded}",
        f"data:image/png;charset=utf-8;base64,{encoded.rstrip('=')}",
        "data:;base64," + base64.encodebytes(PNG).decode().replace("\n", "\r\n"),
    ):
        assert check_image(url) == ("image/png", 44, 26)
        assert np.array_equal(decode_image(url), PICTURE)


def many_scans():
    jpeg = saved(PICTURE, "JPEG", progressive=True)
    return jpeg[:-2] + jpeg[jpeg.rindex(b"\xff\xda") : -2] * 100 + jpeg[-2:]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("https://example.org/private.png", "addresses are not fetched"),
        (__file__, "paths are not opened"),
        ("data:image/svg+xml,<svg>private</svg>", "not a base64 data URL"),
        ("data:image/png;base64,private!", "base64 is broken"),
        ("data:image/png;base64,privé", "base64 is broken"),
        ("data:image/png;base64,", "is empty"),
        (b"private", "not a PNG, JPEG or WebP"),
        (saved(PICTURE, "GIF"), "not a PNG, JPEG or WebP"),
        (PNG[:8] + b"\0\0\0\0private", "damaged"),
        (saved(PICTURE, **FRAMES), "an animation"),
        (saved(PICTURE, "WEBP", **FRAMES), "an animation"),
        (png_of(7072, 7071), "7,072 x 7,071 pixels is over the limit of 50,000,000"),
        (png_of(1, 65_536), "65,535 on a side"),
        (many_scans(), "over 100 scans"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_image_is_refused_from_its_header_and_not_quoted(source, cause):
    for read in check_image, decode_image:
        with pytest.raises(ImageError, match=cause) as caught:
            read(source)
        assert "priv" not in str(caught.value)


def test_the_limit_on_bytes_is_exact_in_both_forms(monkeypatch):
    monkeypatch.setattr(images, "MAX_IMAGE_BYTES", len(PNG))
    assert check_image(PNG) == check_image(as_url(PNG))
    for source in PNG + b"0", as_url(PNG + b"0"), as_url(PNG * 3):
        with pytest.raises(ImageError, match=f"over the limit of {len(PNG):,} bytes"):
            check_image(source)


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(["PNG", "JPEG", "WEBP"]), st.data())
def test_a_damaged_file_is_read_or_refused_and_half_a_file_is_refused(kind, data):
    file = bytearray(saved(PICTURE, kind, exif=oriented(6)))
    with pytest.raises(ImageError):
        decode_image(bytes(file[: data.draw(st.integers(0, len(file) - 30))]))
    for place in data.draw(st.lists(st.integers(0, len(file) - 1), max_size=4)):
        file[place] = data.draw(st.integers(0, 255))
    try:
        assert decode_image(bytes(file), (8, 8)).mode == "RGB"
    except ImageError as error:
        assert error.__cause__ is None and len(str(error)) < 120


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")
def test_bombs_are_refused_in_little_memory(tmp_path):
    side = 30_000
    frame = b"fcTL" + struct.pack(">5I2H2B", 0, side, side, 0, 0, 1, 1, 1, 0)
    jpeg = saved(PICTURE, "JPEG", progressive=True).replace(struct.pack(">2H", 26, 44), struct.pack(">2H", side, side))
    webp = bytearray(saved(PICTURE, "WEBP", lossless=True))
    webp[21:25] = struct.pack("<I", 16_382 | 16_382 << 14)
    bombs = png_of(side, side), png_of(side, side, b"acTL" + struct.pack(">2I", 2, 0), frame), jpeg, webp
    for number, bomb in enumerate(bombs):
        (tmp_path / str(number)).write_bytes(bomb)
    script = """
import pathlib, sys
from model_runtime.images import ImageError, decode_image
assert not {"PIL", "torch"} & sys.modules.keys()
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        decode_image(path.read_bytes())
    except ImageError as error:
        print(error)
print(pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
"""
    *causes, peak_kib = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).splitlines()
    assert ["over the limit of 50,000,000 pixels" in cause for cause in causes] == [True] * 4
    assert int(peak_kib) < 100_000


def test_threads_share_one_budget_of_pixels(monkeypatch):
    pairs, decoding, most, to_rgb = threading.Barrier(2, timeout=60), [], [], images._to_rgb

    def counted(image):
        decoding.append(None)
        most.append(len(decoding))
        pairs.wait()
        result = to_rgb(image)
        decoding.pop()
        return result

    monkeypatch.setattr(images, "_BUDGET", images._PixelBudget(44 * 26 * 5 // 2))
    with pytest.raises(ImageError):
        decode_image(PNG[:-40])  # It must give its share back.
    monkeypatch.setattr(images, "_to_rgb", counted)
    with ThreadPoolExecutor(6) as threads:
        assert len(list(threads.map(decode_image, [PNG] * 12))) == 12
    assert max(most) == 2


def test_an_image_for_another_reader_is_changed_only_where_readers_differ():
    jpeg = saved(PICTURE, "JPEG")
    assert (portable_image(PNG, PICTURE.size), portable_image(jpeg, PICTURE.size)) == (PNG, jpeg)
    exif = oriented(6)
    exif[0x010E] = "private"
    unusual = [saved(PICTURE, kind, exif=exif) for kind in ("PNG", "JPEG", "WEBP")]
    unusual += [saved(PICTURE.convert("CMYK"), "JPEG"), saved(Image.new("RGBA", PICTURE.size))]
    for data in unusual:
        portable = portable_image(data, PICTURE.size)
        assert np.array_equal(Image.open(io.BytesIO(portable)), decode_image(data))
        assert b"private" not in portable
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (900, 900, 3), np.uint8))
    assert check_image(portable_image(saved(noise, compress_level=0), noise.size)) == ("image/jpeg", 900, 900)
