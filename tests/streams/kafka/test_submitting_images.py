import json
import random

from PIL import Image

from tests.broker import create_topic, read_topic
from tests.model_runtime.pictures import saved
from tests.policies.images.seeing import RED, encoded, opened
from tests.streams.agents.logs import answering, calling, write
from tests.streams.kafka.rig import tamis


def test_an_image_that_does_not_fit_the_topic_costs_only_itself(brokers, tmp_path):
    def submitted(kind, *records):
        topic, path = create_topic(brokers, max_bytes=400_000), write(tmp_path / "in.jsonl", *records)
        done = tamis("submit", kind, path, "--brokers", brokers, "--topic", topic)
        assert done.returncode == 0, done.stderr
        return [json.loads(record.value()) for record in read_topic(brokers, topic)]

    tall, wide = (
        encoded(saved(Image.frombytes("L", size, random.Random(0).randbytes(size[0] * size[1]))))
        for size in [(60, 9000), (900, 600)]
    )
    small, cropped, dropped = submitted("pages", *({"html": "<p>A", "screenshot": shot} for shot in (RED, tall, wide)))
    assert (small["screenshot"], dropped["screenshot"]) == (RED, "")
    assert cropped["screenshot_cropped"] and opened(cropped["screenshot"]).size == (60, 960)

    results = [answering([{"type": "image", "data": shot}]) for shot in (RED, wide)]
    *_, whole, marked = submitted("agent-logs", {"messages": [calling("screenshot", {}), *results]})
    assert RED in whole["tool_result"] and json.loads(marked["tool_result"])[0]["data"] == "[IMAGE_DATA]"
