"""The pages policy: a crawled page in, a verdict out."""

from pathlib import Path

from policies.loading import policy_for
from policies.policy import Policy


def load_page_policy(path: Path | str | None = None) -> Policy:
    return policy_for("pages", path)
