"""Reading agent logs and writing their events unmasked, in CPU time.

    python benchmarks/agent_logs.py LOG... [--numbat BINARY]
    python benchmarks/agent_logs.py --commands COMMANDS.jsonl... [--numbat BINARY]

With --commands, each line's `command` becomes four lines of one Claude Code session: a prompt, a reply, the call and
its result. numbat reads Claude Code and Codex files only under their usual folder names, such as .claude/projects.
"""

import argparse
import os
import resource
import statistics
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from streams.agents.reading import Logs


def turns(number: int, command: str, output: str) -> Iterator[dict[str, Any]]:
    usage = {"input_tokens": 4, "cache_creation_input_tokens": 310, "cache_read_input_tokens": 18_200}
    reply = {"model": "example-model", "id": f"msg_{number}", "type": "message", "role": "assistant", "usage": usage}
    call = {"type": "tool_use", "id": f"toolu_{number}", "name": "Bash", "input": {"command": command}}
    result = {"tool_use_id": f"toolu_{number}", "type": "tool_result", "content": output, "is_error": False}
    yield {"type": "user", "message": {"role": "user", "content": f"Go on with step {number} of the plan."}}
    for block in ({"type": "text", "text": "I will run the next command and look at what it prints."}, call):
        yield {"type": "assistant", "message": reply | {"content": [block]}, "requestId": f"req_{number}"}
    details = {"stdout": output, "stderr": "", "interrupted": False, "isImage": False}
    yield {"type": "user", "message": {"role": "user", "content": [result]}, "toolUseResult": details}


def write_session(folder: Path, commands: list[str]) -> Path:
    """A result's text is the ten commands before it."""
    path = folder / ".claude" / "projects" / "benchmark" / "log.jsonl"
    path.parent.mkdir(parents=True)
    envelope = {"isSidechain": False, "userType": "external", "cwd": "/srv/shop", "sessionId": str(uuid.uuid4())}
    envelope |= {"version": "2.1.80", "gitBranch": "main", "timestamp": "2026-09-01T10:00:00.000Z"}
    parent = None
    with path.open("wb") as file:
        for number, command in enumerate(commands):
            for turn in turns(number, command, "\n".join(commands[max(0, number - 10) : number])):
                line = {"parentUuid": parent, **envelope, **turn, "uuid": (parent := str(uuid.uuid4()))}
                file.write(orjson.dumps(line) + b"\n")
    return path


def time_tamis(path: Path) -> float:
    start = time.process_time()
    with Path(os.devnull).open("wb") as sink:
        sink.writelines(event.to_json() for event in Logs([path]).events())
    return time.process_time() - start


def time_numbat(binary: str, path: Path) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    scan = [binary, "scan", "--path", str(path), "--emit", "events"]
    subprocess.run(scan, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def compare(path: Path, numbat: str | None, runs: int) -> None:
    count = sum(1 for _ in Logs([path]).events())
    times = [(time_tamis(path), time_numbat(numbat, path) if numbat else 0) for _ in range(runs)]
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    print(f"{path.name}: {count:,} events read and written in {ours:.2f} s, {count / ours:,.0f} a second")
    if numbat:
        print(f"  numbat, with its start-up and redaction: {theirs:.2f} s; ratio {theirs / ours:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("logs", nargs="*", type=Path)
    parser.add_argument("--commands", nargs="+", type=Path, default=[])
    parser.add_argument("--numbat")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    commands = [orjson.loads(line)["command"] for path in options.commands for line in path.read_bytes().splitlines()]
    with tempfile.TemporaryDirectory() as folder:
        for path in [*options.logs, *([write_session(Path(folder), commands)] if commands else [])]:
            compare(path, options.numbat, options.runs)


if __name__ == "__main__":
    main()
