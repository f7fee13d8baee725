"""Pages of realistic lengths, and the requests that the pages policy makes of them."""

import json
import math
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import NormalDist

from PIL import Image, ImageDraw

from model_runtime.images import data_url
from model_runtime.protocol import Request
from policies.pages.prepare import Preparer
from streams.pages.fields import PageFormat
from streams.pages.readers import read_pages
from streams.pool import ProcessPool

MEDIAN_TOKENS, P90_TOKENS = 800, 3_600


def write_pages(path, count, scale=1.0):
    """Made-up words of one token each, at evenly spaced quantiles of a log-normal length."""
    chance = random.Random(0)
    words = ["".join(chance.choices("aeioubdklmnprst", k=chance.randint(2, 6))) for _ in range(2000)]
    lengths = NormalDist(math.log(MEDIAN_TOKENS), math.log(P90_TOKENS / MEDIAN_TOKENS) / NormalDist().inv_cdf(0.9))
    sizes = [max(8, round(scale * math.exp(lengths.inv_cdf((n + 0.5) / count)))) for n in range(count)]
    chance.shuffle(sizes)
    with path.open("w") as file:
        for n, size in enumerate(sizes):
            paragraphs = [" ".join(chance.choices(words, k=min(120, size - at))) for at in range(0, size, 120)]
            html = f"<html><title>Page {n}</title><body><article><p>{'</p><p>'.join(paragraphs)}</p></article></html>"
            print(json.dumps({"url": f"https://example.org/{n}", "status": 200, "html": html}), file=file)
    return path


def page_requests(path, policy):
    """For each page that needs the model, the requests of its windows."""
    with ProcessPool(Preparer(policy, PageFormat(), "trafilatura", later_windows=True)) as pool:
        prepared = pool.map(list(read_pages([path], PageFormat(), Counter())))
    safety = {name: policy.questions[name] for name in policy.safety}
    return [
        [Request(state=state, questions=safety if n else policy.questions) for n, state in enumerate(page.states)]
        for page in prepared
        if page.states
    ]


def screenshot_requests(count, size, questions):
    """Each has its own PNG of a page: a banner, a photograph's worth of noise, and lines of text."""
    chance, (width, height), requests = random.Random(0), size, []
    for number in range(count):
        image = Image.new("RGB", size, "white")
        photograph = Image.frombytes("RGB", (width // 8, height // 8), chance.randbytes(width // 8 * (height // 8) * 3))
        image.paste(photograph.resize((width // 3, height // 3)), (width // 2, height // 4))
        draw = ImageDraw.Draw(image)
        draw.rectangle((0, 0, width, height // 10), fill=tuple(chance.randbytes(3)))
        for top in range(height // 8, height, 24):
            draw.text((40, top), "".join(chance.choices("aeioubdklmnprst   ", k=70)), fill="black", font_size=15)
        state = {"url": f"https://example.org/{number}", "title": f"Page {number}"}
        requests.append(Request(state=state, questions=questions, images=[data_url(image)]))
    return requests


def throughput(model, requests):
    """Tokens and seconds, from requests to responses, with two calls of 64 in flight as the pipeline keeps them."""
    start = time.perf_counter()
    with ThreadPoolExecutor(2) as threads:
        replies = list(threads.map(model.decide, [requests[at : at + 64] for at in range(0, len(requests), 64)]))
    return sum(reply.usage.input_tokens for each in replies for reply in each), time.perf_counter() - start


def flat(pages):
    return [request for page in pages for request in page]


def spread(pages, count):
    """A subset with the same distribution of lengths."""
    ordered = sorted(pages, key=lambda page: sum(len(str(request.state)) for request in page))
    return [ordered[int((n + 0.5) * len(ordered) / count)] for n in range(count)]


def corpus(policy, pages):
    """Text on which to train the stand-in tokenizer, so that a word costs about what it does with the real one."""
    questions = [json.dumps(question.model_dump()) for question in policy.questions.values()]
    return [*questions * 50, *(json.dumps(request.state, ensure_ascii=False) for request in flat(pages))]
