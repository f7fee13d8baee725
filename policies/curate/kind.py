from policies.kinds import REVIEW, RecordKind

STAGES = {
    "privacy": ("select", "exclude"),
    "difficulty": ("hard_enough", "too_easy"),
    "outcome": ("success", "failure"),
    "feedback": ("no_complaint", "complaint"),
    "fault": ("not_at_fault", "at_fault"),
    "hint": ("keep_hint", "drop_hint"),
    "retry": ("avoided", "repeated"),
}

KIND = RecordKind(
    verdict="policies.curate.panel:StageVerdict",
    facts={"stage": str, "read_in_full": bool},
    actions=(*(action for actions in STAGES.values() for action in actions), REVIEW),
    clean="select",
)
