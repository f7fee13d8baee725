from policies.kinds import REVIEW, RecordKind

KIND = RecordKind(
    verdict="policies.pages.verdict:Verdict",
    facts={"status": int, "fetch_failed": bool, "has_text": bool, "chars": int, "language": str, "noindex": bool},
    actions=("keep", "drop", "retry", REVIEW),
    clean="keep",
    unchecked="keep_unchecked",
    keys=("locate",),
)
