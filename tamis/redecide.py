"""Files of verdicts to a file of the same verdicts under another policy."""

import sys
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name

from streams.files.writers import check_outputs, open_output
from streams.messages import DeadLetter
from streams.terminal import printable
from tamis.evaluation.redecide import Rewriter
from tamis.evaluation.sharing import rewrite
from tamis.evaluation.stored import is_parquet, open_verdicts


def run_redecide(
    paths: Sequence[str], policy_path: Path | None, target: Path | None, only_changed: bool, workers: int | None
) -> int:
    check_outputs([target], [*paths, *filter(None, [policy_path])])
    policy, messages = open_verdicts(paths, policy_path)
    rewriter = Rewriter(policy, only_changed)
    parquet = target is not None and target.suffix.lower() == ".parquet"
    if target and parquet and all(map(is_parquet, paths)):
        from tamis.evaluation.columns import rewrite_parquet  # pyarrow is slow to import.

        rewrite_parquet(paths, rewriter, target)
    else:
        with open_output(target, None, [resolve_name(policy.kind.verdict), DeadLetter] if parquet else ()) as output:
            output.file.writelines(rewrite(messages, rewriter, workers))
            output.file.flush()
    print("\n".join(map(printable, rewriter.changes.summary(policy))), file=sys.stderr)
    return 1 if rewriter.changes.actions["error"] else 0
