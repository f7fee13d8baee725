"""Files of verdicts to a file of the same verdicts under another policy."""

import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory

from policies.tuning.blocks import rewrite_blocks, worth_sharing
from policies.tuning.redecide import Rewriter
from policies.tuning.stored import is_parquet, open_verdicts, printable
from streams.messages import DeadLetter
from streams.writers import check_outputs, open_output

BATCH_LINES = 64


def run_redecide(
    paths: Sequence[str], policy_path: Path | None, target: Path | None, only_changed: bool, workers: int | None
) -> int:
    check_outputs([target], [*paths, *filter(None, [policy_path])])
    policy, messages = open_verdicts(paths, policy_path)
    rewriter = Rewriter(policy, only_changed)
    parquet = target is not None and target.suffix.lower() == ".parquet"
    if target and parquet and all(map(is_parquet, paths)):
        _rewrite_parquet(paths, rewriter, target)
    else:
        with open_output(target, None, [resolve_name(policy.kind.verdict), DeadLetter] if parquet else ()) as output:
            if workers != 1 and all(map(worth_sharing, paths)):
                output.file.writelines(lines for path in paths for lines in rewrite_blocks(path, rewriter, workers))
                output.file.flush()
            else:
                results = rewriter.lines(messages)
                while batch := list(islice(results, BATCH_LINES)):
                    output.write(batch)
    print("\n".join(map(printable, rewriter.changes.summary(policy))), file=sys.stderr)
    return 1 if rewriter.changes.actions["error"] else 0


def _rewrite_parquet(paths: Sequence[str], rewriter: Rewriter, target: Path) -> None:
    import pyarrow.parquet as pq

    from policies.tuning.columns import read_batches

    schema = pq.read_schema(paths[0])
    if other := next((path for path in paths if not pq.read_schema(path).equals(schema)), None):
        raise ValueError(f"{other} has other columns than {paths[0]}: give each its own run")
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", ".", target.parent) as folder:
        whole = Path(folder, target.name)
        with (
            pq.ParquetWriter(whole, schema, compression="zstd", use_dictionary=False) as writer,
            ThreadPoolExecutor(1) as thread,
        ):
            written = thread.submit(bool)
            for batch in (batch for path in paths for batch in rewriter.batches(read_batches(path), path)):
                written.result()
                written = thread.submit(writer.write_batch, batch)  # Compression releases the GIL.
            written.result()
        if target.exists():
            whole.chmod(target.stat().st_mode)
        whole.replace(target)
