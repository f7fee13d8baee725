"""ATIF, the Agent Trajectory Interchange Format that Harbor writes."""

import re
from pathlib import Path
from typing import Any

from streams.agents.log_state import Reference
from streams.agents.messages import CALLS_AS_TEXT, ROLES, is_call_as_text
from streams.agents.opt_outs import ids_in
from streams.agents.reader import Reader
from streams.agents.transcript import Transcript
from streams.agents.values import listed, mapping, string, text_of

_XML_KEYSTROKES = re.compile(r"<keystrokes[^<>]*+>((?:(?!</?keystrokes).)*+)</keystrokes>", re.DOTALL)
_FIELDS = frozenset(("agent", "steps", "subagent_trajectories", "labels"))
_STEP_FIELDS = frozenset(("message", "reasoning_content", "tool_calls", "observation"))


class Atif(Reader):
    name = "atif"

    @staticmethod
    def recognises(record: dict[str, Any]) -> bool:
        return string(record, "schema_version").startswith("ATIF") or ("steps" in record and "agent" in record)

    def read(self, record: dict[str, Any], pointer: str = "", origin: Reference | None = None) -> None:
        session_id = string(record, "session_id", "trajectory_id")
        transcript = self.whole(session_id, record, "steps", "subagent_trajectories")
        session, origin = transcript.session, origin or self.log.origin
        parent = origin.session.id if origin and origin.is_sub_agent and origin.session.id != session.id else ""
        transcript.known_as(Path(self.log.coverage.path), origin.session.id if origin else "")
        agent = mapping(record.get("agent"))
        name = string(agent, "name")
        known = name if name in ("claude-code", "codex", "openhands", "gemini-cli") else ""
        transcript.know(source_agent=known, model=string(agent, "model_name"), cli_version=string(agent, "version"))
        transcript.know(parent_session_id=parent, sub_agent=name if parent or pointer else "")
        if "tool_definitions" in agent:
            session.fields.setdefault("tools", agent["tool_definitions"])
        transcript.check_other_fields(record, _FIELDS)
        if not (steps := listed(record.get("steps"))):
            self.gap("trajectories without steps")
        for index, step in self.objects(steps, f"{pointer}/steps"):
            if step.get("is_copied_context") is True:
                self.gap("steps copied from an earlier trajectory, skipped")
                continue
            transcript.at(index, f"{pointer}/steps/{index}", step.get("timestamp"))
            self._read_step(transcript, step, name.startswith("terminus"))
        self._follow(Reference(string(record, "continued_trajectory_ref"), session, False))
        children = listed(record.get("subagent_trajectories"))
        for index, child in self.objects(children, f"{pointer}/subagent_trajectories"):
            self.read(child, f"{pointer}/subagent_trajectories/{index}", Reference("", session, True))

    def _read_step(self, transcript: Transcript, step: dict[str, Any], is_terminus: bool) -> None:
        role = ROLES.get(string(step, "source"), "assistant")
        transcript.know(model=string(step, "model_name"))
        transcript.say("reasoning", step.get("reasoning_content"))
        transcript.say("system" if role == "tool" else role, step.get("message"))
        calls = listed(step.get("tool_calls"))
        if is_terminus and role == "assistant" and not calls:
            typed = _keystrokes(text_of(step.get("message")))
            calls = [{"function_name": "bash_command", "arguments": arguments} for arguments in typed]
        if not calls:  # Beside its calls, a step's `extra` often repeats them.
            transcript.check_other_fields(step, _STEP_FIELDS)
            if role == "assistant" and is_call_as_text(text := string(step, "message")):
                transcript.unread(CALLS_AS_TEXT, "", text)
        for _, call in self.objects(calls, "tool_calls"):
            transcript.call(string(call, "function_name"), call.get("arguments"), string(call, "tool_call_id"))
        for _, result in self.objects(listed(mapping(step.get("observation")).get("results")), "results"):
            for child in map(mapping, listed(result.get("subagent_trajectory_ref"))):
                self._follow(Reference(string(child, "trajectory_path"), transcript.session, True))
                for name in ids_in(child):
                    self.log.exclusions.tie(transcript.session.id, name)
            if result.get("content") is None:
                continue
            if calls or role == "assistant":
                transcript.result(string(result, "source_call_id"), result["content"])
            else:
                transcript.say("system", result["content"])

    def _follow(self, reference: Reference) -> None:
        if reference.path and "\0" not in reference.path:
            self.log.references.append(reference)


def _keystrokes(message: str) -> list[Any]:
    """Terminus can log a model's raw reply, with the commands still inside its JSON or XML."""
    reply = mapping(message[message.find("{") : message.rfind("}") + 1])
    return listed(reply.get("commands")) or [{"keystrokes": keys} for keys in _XML_KEYSTROKES.findall(message)]
