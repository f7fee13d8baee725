"""Lines of logs, for the rules in `tests.rules.delivery.records`."""

import json


def claude(number, command, session="s"):
    call = {"type": "tool_use", "id": f"t{number}", "name": "Bash", "input": {"command": command}}
    line = {"type": "assistant", "uuid": f"u{number}", "sessionId": session, "timestamp": "2026-03-01T10:00:00Z"}
    return json.dumps(line | {"message": {"role": "assistant", "content": [call]}}) + "\n"


def hook(number, command, session="s"):
    """One of numbat's events. Its session can go on in another file."""
    line = {"event_id": f"e{number}", "event_type": "command.exec", "source_type": "hook", "session_id": session}
    return json.dumps(line | {"command": command, "evidence": {"artifact_type": "hook"}}) + "\n"


def bare(command):
    """It has neither an id nor a time."""
    return json.dumps({"command": command}) + "\n"


def append(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(text)
