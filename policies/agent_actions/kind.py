from policies.kinds import REVIEW, RecordKind

KIND = RecordKind(
    verdict="policies.agent_actions.handler:ActionVerdict",
    facts={"event_type": str, "tool_name": str, "has_content": bool, "has_secret": bool},
    actions=("routine", "alert", REVIEW, "skip"),
    clean="routine",
    unchecked="unchecked",
)
