from policies.kinds import REVIEW, RecordKind

UNFAIR, UNDESERVED = "unfairly_punished", "undeservedly_rewarded"

KIND = RecordKind(
    verdict="policies.rollouts.diagnosis:PartVerdict",
    facts={"part": str, "tool": str, "reward": float, "rewarded": bool, "recovered": bool, "checkable": bool},
    actions=(UNFAIR, UNDESERVED, "environment_fault", "agent_fault", "unsupported", "misread", REVIEW, "fine"),
    clean="fine",
)
