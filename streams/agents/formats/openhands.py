"""OpenHands trajectories: a list of events, alone or under `events` or `history`, in the classic or the SDK's shape."""

from typing import Any

from streams.agents.log_state import LogFile
from streams.agents.messages import read_message
from streams.agents.reader import Reader
from streams.agents.transcript import Transcript
from streams.agents.unread import RECORDS
from streams.agents.values import decoded, flag, integer, listed, mapping, pick, string

_KEYS = frozenset(("action", "observation", "kind", "events", "history"))
_BOOKKEEPING = ("null", "recall", "change_agent_state", "agent_state_changed", "condensation", "condensation_request")
_SDK_BOOKKEEPING = ("ConversationStateUpdateEvent", "Condensation", "CondensationRequest", "PauseEvent", "TokenEvent")
_FIELDS = frozenset(("action", "observation", "labels", "metadata"))


class OpenHands(Reader):
    name = agent = "openhands"

    def __init__(self, log: LogFile) -> None:
        super().__init__(log)
        self.index = 0

    @staticmethod
    def recognises(record: dict[str, Any]) -> bool:
        if _KEYS.isdisjoint(record):
            return False
        return _is_event(record) or any(_is_event(mapping(event)) for event in _events(record)[1])

    def read(self, record: dict[str, Any]) -> None:
        if _is_event(record):
            if record.get("id") == 0 and self.transcripts:  # The next trajectory of several that were joined.
                self.transcripts.popitem()[1].session.complete = True
                self.index = 0
            transcript = self.resume("", record)
            transcript.at(self.index, "", record.get("timestamp"))
            self.index += 1
            self._read_event(transcript, record)
            return
        key, events = _events(record)
        session_id = string(record, "session_id", "id", "instance_id")
        transcript = self.whole(session_id, record, key, "action", "observation")
        transcript.know(model=string(record, "model"))
        transcript.check_other_fields(record, _FIELDS | {key})
        for index, event in self.objects(events, f"/{key}"):
            transcript.at(index, f"/{key}/{index}" if key else "", event.get("timestamp"))
            self._read_event(transcript, event)

    def _read_event(self, transcript: Transcript, event: dict[str, Any]) -> None:
        action, observation = string(event, "action"), string(event, "observation")
        if action in _BOOKKEEPING or observation in (*_BOOKKEEPING, "think"):
            return
        if action:
            _read_action(transcript, action, event)
        elif observation:
            extras = mapping(event.get("extras"))
            code = integer(pick(event | extras | mapping(extras.get("metadata")), "exit_code"))
            failed = observation in ("error", "user_rejected") or extras.get("error") is True or None
            shown = _screenshot(extras, "set_of_marks", "screenshot")
            transcript.result(string(event, "cause"), event.get("content"), failed=failed, exit_code=code, images=shown)
        else:
            self._read_sdk_event(transcript, event)

    def _read_sdk_event(self, transcript: Transcript, event: dict[str, Any]) -> None:
        kind, call_id = string(event, "kind"), string(event, "tool_call_id")
        if kind == "MessageEvent":
            read_message(transcript, mapping(event.get("llm_message")))
        elif kind == "SystemPromptEvent":
            transcript.say("system", listed(event.get("system_prompt")))
        elif kind == "ActionEvent":
            transcript.say("reasoning", event.get("reasoning_content"))
            transcript.say("reasoning", event.get("thought"))
            arguments = event.get("action") or mapping(event.get("tool_call")).get("arguments")
            transcript.call(string(event, "tool_name"), arguments, call_id)
        elif kind == "ObservationEvent":
            seen = mapping(event.get("observation"))
            output, code = pick(seen, "content", "output") or seen, integer(seen.get("exit_code"))
            shown = () if output is seen else _screenshot(seen, "screenshot_data")
            transcript.result(call_id, output, failed=flag(seen.get("is_error")), exit_code=code, images=shown)
        elif kind in ("AgentErrorEvent", "UserRejectObservation"):
            transcript.result(call_id, pick(event, "error", "rejection_reason"), failed=True)
        elif kind not in _SDK_BOOKKEEPING:
            transcript.unknown(RECORDS, kind, event)


def _screenshot(observation: dict[str, Any], *keys: str) -> tuple[str, ...]:
    return (screenshot,) if (screenshot := string(observation, *keys)) else ()


def _read_action(transcript: Transcript, action: str, event: dict[str, Any]) -> None:
    arguments = dict(mapping(event.get("args")))
    transcript.say("reasoning", arguments.pop("thought", None))
    if action in ("message", "system"):
        speaker = "system" if action == "system" else "user" if event.get("source") == "user" else "assistant"
        transcript.say(speaker, arguments.get("content") or event.get("message"))
    elif action == "finish":
        transcript.say("assistant", arguments.get("final_thought") or event.get("message"))
    elif action == "call_tool_mcp":
        transcript.call(string(arguments, "name"), arguments.get("arguments"), string(event, "id"))
    elif action != "think":
        poll = {"command": ""} if arguments.get("is_input") else {}
        transcript.call(
            action, poll | arguments if isinstance(decoded(event.get("args")), dict) else None, string(event, "id")
        )


def _is_event(record: dict[str, Any]) -> bool:
    if string(record, "kind").endswith(("Event", "Observation")):
        return "source" in record
    is_action = string(record, "action") and "args" in record
    return bool(is_action or (string(record, "observation") and ("content" in record or "cause" in record)))


def _events(record: dict[str, Any]) -> tuple[str, list[Any]]:
    """The key and the events of a whole trajectory, or of one action with its observation."""
    for key in ("events", "history"):
        if key in record:
            pairs = (event if isinstance(event, list) else [event] for event in listed(record[key]))
            return key, [event for pair in pairs for event in pair]
    return "", [record[key] for key in ("action", "observation") if isinstance(record.get(key), dict)]
