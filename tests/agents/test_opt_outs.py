import pytest

from streams.agents.reading import Logs
from tests.agents.logs import write

YES, NO = {"opt_out": True}, {"opt_out": "false"}
SAID = {"role": "user", "content": "Hello"}
LINE = {"type": "user", "sessionId": "s", "message": SAID}
EVENT = {"event_type": "prompt.user", "session_id": "s"}
STEP = {"source": "agent", "message": "Done."}
ATIF = {"schema_version": "ATIF-v1.6", "session_id": "a", "steps": [STEP]}
SPAN = {"spanId": "1", "attributes": {"gen_ai.tool.name": "ls"}}


def spans(span, shared):
    return {"resourceSpans": [{"resource": {"attributes": shared}, "scopeSpans": [{"spans": [span]}]}]}


@pytest.mark.parametrize(
    "records",
    [
        [LINE | NO, LINE | YES, LINE | NO],
        [EVENT | NO, EVENT | YES, EVENT | NO],
        [SAID | NO, SAID | YES],
        [LINE | {"message": SAID | YES}],
        [{"messages": [SAID | {"metadata": '{"optOut": true}'}]}],
        [ATIF | {"steps": [STEP | YES]}],
        [ATIF | NO | {"steps": [], "subagent_trajectories": [ATIF | YES]}],
        [{"history": [{"action": "message", "args": {"content": "Hello"}} | YES]}],
        [spans(SPAN, {"user.opt_out": True})],
        [spans(SPAN | {"attributes": SPAN["attributes"] | YES}, {})],
    ],
)
def test_an_opt_out_holds_wherever_it_is_said_and_outlives_conversion(tmp_path, records):
    [session] = Logs([write(tmp_path / "a", *records)]).sessions()
    [again] = Logs([write(tmp_path / "b", *(event.record() for event in session.events))]).sessions()
    assert session.opted_out and again.opted_out


def test_what_a_tool_handles_is_no_opt_out(tmp_path):
    call = {"role": "assistant", "content": [{"type": "tool_use", "name": "crm", "input": YES}]}
    [session] = Logs([write(tmp_path / "a", {"messages": [call]} | NO)]).sessions()
    assert not session.opted_out


def test_a_sub_agent_in_its_own_file_names_its_parent(tmp_path):
    step = STEP | {"observation": {"results": [{"subagent_trajectory_ref": [{"trajectory_path": "kid"}]}]}}
    write(tmp_path / "kid", ATIF | {"session_id": "kid"})
    events = Logs([write(tmp_path / "a", ATIF | {"steps": [step]})]).events()
    assert [(event.session_id, event.parent_session_id) for event in events] == [("a", ""), ("kid", "a")]
