import pytest

from streams.agents.opt_outs import Exclusions
from streams.agents.reading import Logs
from tests.streams.agents.logs import write

YES, NO = {"opt_out": True}, {"opt_out": "false"}
SAID = {"role": "user", "content": "Hello"}
LINE = {"type": "user", "sessionId": "s", "message": SAID}
EVENT = {"event_type": "prompt.user", "session_id": "s"}
STEP = {"source": "agent", "message": "Done."}
ATIF = {"schema_version": "ATIF-v1.6", "session_id": "a", "steps": [STEP]}
SPAN = {"spanId": "1", "attributes": {"gen_ai.tool.name": "ls"}}


def spans(span, shared):
    return {"resourceSpans": [{"resource": {"attributes": shared}, "scopeSpans": [{"spans": [span]}]}]}


def staying(path):
    """The ids of the sessions that did not opt out."""
    exclusions = Exclusions()
    sessions = list(Logs([path]).sessions(exclusions))
    assert sessions
    return [session.id for session in sessions if not exclusions.reason(session.id)]


def converted(path):
    return write(path.with_name("events"), *(event.record() for event in Logs([path]).events()))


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
        [spans(SPAN, {}) | YES],
        [LINE, {"type": "summary", "sessionId": "s"} | YES],
        [{"id": "S", "messages": [SAID]}, {"id": "s", "messages": []} | YES],
        [{"session_id": "s", "id": "request", "messages": [SAID]}, {"id": "request"} | YES],
        [EVENT | {"session_id": "kid", "parent_session_id": "s"}, {"session_id": "s"} | YES],
        [ATIF | {"subagent_trajectories": [ATIF | {"session_id": "kid"}]}, {"session_id": "a"} | YES],
        [YES, SAID],
        [LINE, YES],
    ],
)
def test_an_opt_out_holds_wherever_it_is_said_and_outlives_conversion(tmp_path, records):
    log = write(tmp_path / "a", *records)
    assert staying(log) == staying(converted(log)) == []


def test_an_opt_out_on_a_broken_line_outlives_conversion_and_spares_the_others(tmp_path):
    log = write(tmp_path / "a", *({"id": name, "messages": [SAID]} for name in "ab"), {"messages": [SAID]} | YES)
    log.write_text(log.read_text() + '{"id": "a", "opt_out": true, "messa')
    assert staying(log) == staying(converted(log)) == ["b"]


def test_what_a_tool_handles_is_no_opt_out(tmp_path):
    call = {"role": "assistant", "content": [{"type": "tool_use", "name": "crm", "input": YES}]}
    assert staying(write(tmp_path / "a", {"messages": [call]} | NO))


def test_a_sub_agent_in_its_own_file_names_its_parent(tmp_path):
    step = STEP | {"observation": {"results": [{"subagent_trajectory_ref": [{"trajectory_path": "kid"}]}]}}
    write(tmp_path / "kid", ATIF | {"session_id": "kid"})
    events = Logs([write(tmp_path / "a", ATIF | {"steps": [step]})]).events()
    assert [(event.session_id, event.parent_session_id) for event in events] == [("a", ""), ("kid", "a")]
