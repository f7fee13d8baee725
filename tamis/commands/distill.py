import sys
from pathlib import Path
from typing import Annotated

import typer
from pydantic import Field

from tamis.cli import command
from tamis.evaluation.settings import LabelSettings
from tamis.pages import PageFormatSettings


class DistillSettings(LabelSettings, PageFormatSettings):
    output: Path = Field(description="The student's folder. Heads that it has for other policies are kept.")
    policy: Path | None = Field(None, description="A policy file. Default: the built-in one for pages.")
    verdicts: list[str] = Field([], description="Files or folders of verdicts, for the student to learn. Repeatable.")
    examples: list[Path] = Field([], description="Made-up records with `labels`, never scored. Repeatable.")
    encoder: str | None = Field(None, description="HUB_ID@REVISION or a folder. Default: the starter's.")
    from_scratch: bool = Field(False, description="Start from nothing, instead of building on the starter.")
    credits: Path | None = Field(None, description="Markdown for the card, such as the data's sources and licences.")
    balance: float = Field(0, ge=0, le=1, description="Favour rare answers: 0 keeps their shares, 1 levels them.")
    lenience: float = Field(0, ge=0, le=5, description="Lower the answers that a rule acts on by so many logits.")
    max_records: int = Field(20_000, gt=0, description="Fit on the first so many labelled records.")


@command("distill")
def distill(
    settings: DistillSettings,
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT", help="The records: pages, events or any JSON Lines.")],
) -> int:
    """Fit a student to labels or to stored verdicts, and write its folder and card."""
    from model_runtime.student.encoder import open_encoder
    from policies.json.records import MAX_RECORD_BYTES
    from policies.loading import builtin_path, load_policy
    from streams.files.lines import read_lines
    from tamis.training.students.records import Collector
    from tamis.training.students.study import Leaning
    from tamis.training.students.teach import starting_point, teach

    policy = load_policy(settings.policy or builtin_path("pages"))
    name = settings.encoder
    if name and Path(name).is_dir():
        name = str(Path(name).resolve())
    start = starting_point(settings.output, policy, name, settings.from_scratch)
    credits_lines = settings.credits.read_text("utf-8").splitlines() if settings.credits else []
    collector = Collector.of(policy, settings, settings.page_format(), settings.verdicts)
    items = collector.read(inputs)
    encoder = open_encoder(start.encoder)

    print("Reading the records.", file=sys.stderr)
    records = collector.collect(items, True, settings.max_records)
    collector.book.check_fields()
    for path in settings.examples:
        records += collector.collect(read_lines(path, MAX_RECORD_BYTES), False, settings.max_records)
    for line in collector.left_out():
        print(line, file=sys.stderr)
    if not any(record.real for record in records):
        raise ValueError("give the student something to learn: --labels, --label-field or --verdicts")
    print(f"Fitting on {len(records):,} records.", file=sys.stderr)
    leaning = Leaning(settings.balance, settings.lenience)
    lesson = teach(policy, records, encoder, start, settings.output, leaning, credits_lines)
    print("\n".join(lesson.card))
    done = f"Wrote {settings.output}." if lesson.questions else "No question qualified, so nothing was written."
    print(done, file=sys.stderr)
    return 0 if lesson.questions else 1
