"""The pages policy: a crawled page in, a verdict out."""

from pathlib import Path

from policies.loading import builtin_path, load_policy
from policies.policy import Policy


def load_page_policy(path: Path | str | None = None) -> Policy:
    """A user's policy for pages, or the built-in one."""
    return load_policy(Path(path) if path else builtin_path("pages"), records="pages")
