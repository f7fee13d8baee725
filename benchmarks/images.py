"""The CPU time of finding and cutting images, before any model: `python -m benchmarks.images`."""

import base64
import io
import json
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path

from PIL import Image

from policies.agent_actions.images import split_images
from policies.images.showing import show
from streams.agents.events import Event

EXAMPLES = sorted((Path(__file__).parents[1] / "examples/images").glob("*/*.png"))


def screenshot(width: int, height: int, kind: str) -> str:
    """The examples, one under another. They pass through JPEG first, as the parts of Crawl4AI's long pages do."""
    page = Image.new("RGB", (width, height))
    for top, path in zip(range(0, height, 600), cycle(EXAMPLES)):
        part = io.BytesIO()
        Image.open(path).convert("RGB").resize((width, 600)).save(part, "JPEG", quality=85)
        page.paste(Image.open(part), (0, top))
    file = io.BytesIO()
    page.save(file, kind)
    return base64.b64encode(file.getvalue()).decode()


def decode_whole(image: str) -> None:
    Image.open(io.BytesIO(base64.b64decode(image))).load()


def cpu_ms(work: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return 1000 * min(times)


def main() -> None:
    print(f"{'Screenshot':<22}{'base64':>9}{'for a page':>13}{'8 strips':>11}{'Pillow, whole':>16}")
    for width, height, kind in [
        (1080, 600, "PNG"),
        (1080, 10_000, "PNG"),
        (1080, 60_000, "PNG"),
        (1080, 10_000, "BMP"),
    ]:
        image = screenshot(width, height, kind)
        top, strips = (cpu_ms(partial(show, [image], "read", limit)) for limit in (1, 8))
        whole = cpu_ms(partial(decode_whole, image), 2)
        name = f"{width} x {height:,} {kind}"
        print(f"{name:<22}{len(image) / 1e6:>6.1f} MB{top:>10.0f} ms{strips:>8.0f} ms{whole:>13.0f} ms")
    results = {
        "1 MB of source code": (Path(__file__).read_text() * 1000)[:1_000_000],
        "a 1080 x 10,000 PNG": [{"type": "image", "data": screenshot(1080, 10_000, "PNG")}],
    }
    for name, result in results.items():
        event = Event(event_type="tool.result", tool_result=json.dumps(result))
        print(f"Finding images in a result with {name}: {cpu_ms(partial(split_images, event)):.1f} ms")


if __name__ == "__main__":
    main()
