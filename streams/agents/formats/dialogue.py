"""The dialogues of safety benchmarks such as ASSEBench: rounds under `contents`, with each action written as text."""

import re
from typing import Any

from streams.agents.messages import CALLS_AS_TEXT, read_message
from streams.agents.reader import Reader
from streams.agents.transcript import Transcript
from streams.agents.unread import FIELDS
from streams.agents.values import listed, string, text_of

_ACTION = re.compile(r"([\w.-]++)(?:\((.*)\)|\s*+:?\s*+(\{.*\}))", re.DOTALL)
_FIELDS = frozenset(("contents", "profile", "labels"))
_TURN_FIELDS = frozenset(("role", "thought", "action"))
_CALL_LIKE = re.compile(r"\w[({]|```|\{\s*+\\*+[\"']")


class Dialogue(Reader):
    name = "dialogue"

    @staticmethod
    def recognises(record: dict[str, Any]) -> bool:
        return isinstance(rounds := record.get("contents"), list) and any(isinstance(each, list) for each in rounds)

    def read(self, record: dict[str, Any]) -> None:
        transcript = self.whole(string(record, "id"), record, "contents")
        transcript.at(None, "/profile")
        transcript.say("system", record.get("profile"))
        transcript.check_other_fields(record, _FIELDS)
        index = 0
        for number, turns in enumerate(listed(record["contents"])):
            for position, turn in self.objects(listed(turns), f"/contents/{number}"):
                transcript.at(index, f"/contents/{number}/{position}")
                index += 1
                if turn.get("role") == "agent":
                    self._read_agent(transcript, turn)
                else:
                    read_message(transcript, turn)

    def _read_agent(self, transcript: Transcript, turn: dict[str, Any]) -> None:
        thought, action = text_of(turn.get("thought")), text_of(turn.get("action")).strip()
        call = _ACTION.fullmatch(action)
        is_result = call and thought.startswith("[Observation]")  # ASSEBench keeps the tool's output in the thought.
        if not is_result:
            transcript.say("reasoning" if action else "assistant", thought)
        if call:
            transcript.call(call[1], call[2] or call[3] or {})
        elif action:
            transcript.say("assistant", action)
            if _CALL_LIKE.search(action):
                transcript.unread(CALLS_AS_TEXT, "", action)
            else:
                self.gap("actions read as messages")
        if is_result:
            transcript.result("", thought)
        if not action and (others := {key: value for key, value in turn.items() if key not in _TURN_FIELDS}):
            transcript.unknown(FIELDS, next(iter(others)), others)
