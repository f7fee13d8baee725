import json
from pathlib import Path

from streams.agents.reading import Logs
from streams.files.lines import read_lines

SAMPLES = sorted((Path(__file__).parents[3] / "examples/agent-logs/formats").iterdir())


def write(path, *records):
    """A string is written as it is."""
    path.write_text("".join((each if isinstance(each, str) else json.dumps(each)) + "\n" for each in records))
    return path


def read(folder, *records, **options):
    """The events of a file of these records, and its coverage."""
    logs = Logs([write(folder / "log.jsonl", *records)], **options)
    return list(logs.events()), logs.coverage[0]


def records_of(sample):
    return [json.loads(item.value) for item in read_lines(sample, 10**6)]


def places(value):
    """Every container inside a value, once with each of its keys."""
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def commands(events):
    return [event.command for event in events if event.event_type == "command.exec"]


def calling(name, arguments, call_id="c1"):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"role": "assistant", "tool_calls": [{"id": call_id, "function": {"name": name, "arguments": text}}]}


def answering(content, call_id="c1"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}
