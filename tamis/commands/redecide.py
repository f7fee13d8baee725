import sys
from pathlib import Path
from typing import Annotated

import typer
from pydantic import BaseModel, Field

from tamis.cli import command
from tamis.settings import Location, Settings


class RedecideSettings(Settings):
    policy: Path | None = Field(None, description="The changed policy. Default: the built-in one of the verdicts.")
    output: Location | None = Field(None, description="Write here: .jsonl, .jsonl.gz, .jsonl.zst or .parquet.")
    workers: int | None = Field(None, gt=0, description="Processes for a large input. Default: one a core, up to 4.")
    only_changed: bool = Field(False, description="Write only the verdicts whose action changed.")


@command("redecide")
def redecide(
    settings: RedecideSettings,
    verdicts: Annotated[
        list[str], typer.Argument(metavar="VERDICTS", help="JSON Lines, Parquet, folders of them, or - for stdin.")
    ],
) -> int:
    """Apply a changed policy to stored verdicts, with no model, and show what changed."""
    from streams.files.locations import suffix
    from streams.files.shards import list_result_files, take_inventory
    from streams.files.writers import check_outputs, open_output
    from streams.messages import DeadLetter
    from streams.terminal import printable
    from tamis.evaluation.redecide import Rewriter
    from tamis.evaluation.sharing import rewrite
    from tamis.evaluation.stored import open_verdicts

    target = settings.output
    verdicts, inventory = list_result_files(verdicts), take_inventory(verdicts)
    check_outputs([target], [*verdicts, *filter(None, [settings.policy])])
    policy, messages = open_verdicts(verdicts, settings.policy)
    rewriter = Rewriter(policy, settings.only_changed)
    to_parquet = target is not None and suffix(target) == ".parquet"
    schema = None
    if to_parquet:
        from tamis.evaluation.redecide_parquet import common_schema, rewrite_parquet  # pyarrow is slow to import.

        schema = common_schema(verdicts)
    if target and schema is not None:
        rewrite_parquet(verdicts, schema, rewriter, target)
    else:
        with open_output(target, None, [verdict_classes()[policy.records], DeadLetter] if to_parquet else ()) as output:
            output.file.writelines(rewrite(messages, rewriter, settings.workers))
            output.file.flush()
    print("\n".join(map(printable, [*rewriter.changes.summary(policy), *inventory.remarks()])), file=sys.stderr)
    return 1 if rewriter.changes.actions["error"] or inventory.missing else 0


def verdict_classes() -> dict[str, type[BaseModel]]:
    """For each kind of record, the class that gives its verdicts their columns in Parquet."""
    from policies.agent_actions.handler import ActionVerdict
    from policies.json.records import JsonVerdict
    from policies.pages.verdict import Verdict
    from tamis.sessions.curate.panel import StageVerdict
    from tamis.sessions.rollouts.diagnosis import PartVerdict

    return {
        "agent-actions": ActionVerdict,
        "curate": StageVerdict,
        "json": JsonVerdict,
        "pages": Verdict,
        "rollouts": PartVerdict,
    }
