from policies.masking.events import SAFE, mask_event
from streams.agents.events import Event, Evidence
from streams.agents.transcript import preview
from streams.agents.values import encoded

TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


def test_no_text_field_keeps_a_secret():
    texts = {name: f"x/{TOKEN}" for name, field in Event.model_fields.items() if field.annotation is str}
    others = {"tags": [TOKEN], "content_omitted": [TOKEN], "endpoint": {"hostname": TOKEN}}
    event = Event(event_type="tool.call", evidence=Evidence(local_path=TOKEN, line=3), **texts, **others)
    masked = mask_event(event)
    assert TOKEN.encode() not in masked.to_json()
    assert (masked.git_branch, masked.evidence.line) == ("x/[SECRET]", 3)


def test_a_preview_keeps_no_secret_that_only_its_lines_announced():
    listing = "1\tkind: Secret\n2\tdata:\n3\t  db: Quince4Grove8z"
    event = Event(event_type="tool.result", tool_result=encoded(listing), content_preview=preview(listing)[0])
    assert mask_event(event).content_preview == "1 kind: Secret 2 data: 3 db: [SECRET]"


def test_no_safe_field_takes_free_text():
    assert not [name for name in SAFE if Event.model_fields[name].annotation is str]


def test_masked_ids_stay_distinct_and_a_clean_event_is_unchanged():
    first, second = (mask_event(Event(event_type="tool.call", session_id=TOKEN + end)) for end in "ab")
    assert first.session_id != second.session_id
    clean = Event(event_type="tool.call", event_id="e1", tags=["a"], endpoint={"os": "linux"}, git_branch="fix/token-2")
    assert mask_event(clean) == clean
