import sys
from pathlib import Path
from typing import Annotated

import typer
from pydantic import Field

from tamis.cli import command
from tamis.pages import PageFormatSettings


class DistillSettings(PageFormatSettings):
    output: Path = Field(description="The student's folder. Heads that it has for other policies are kept.")
    policy: Path | None = Field(None, description="A policy file. Default: the built-in one for pages.")
    labels: list[Path] = Field([], description="A file of labels. Repeatable.")
    verdicts: list[Path] = Field([], description="Verdicts whose probabilities the student learns. Repeatable.")
    label_field: list[str] = Field([], description="QUESTION=FIELD: each record holds that label. Repeatable.")
    label_names: Path | None = Field(None, description="A JSON object of labels and the options that they stand for.")
    group_field: str | None = Field(
        None, description="Records that share this field, up to any @, are held out together. Default: host or session."
    )
    examples: list[Path] = Field([], description="Made-up records with `labels`, never scored. Repeatable.")
    encoder: str | None = Field(None, description="HUB_ID@REVISION or a folder. Default: multilingual MiniLM.")
    balance: float = Field(0, ge=0, le=1, description="Favour rare answers: 0 keeps their shares, 1 levels them.")
    max_records: int = Field(20_000, gt=0, description="Fit on the first so many labelled records.")


@command("distill")
def distill(
    settings: DistillSettings,
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="The records: pages, events or any JSON Lines.")
    ],
) -> int:
    """Fit a student to labels or to stored verdicts, and write its folder and card."""
    from model_runtime.student.encoder import DEFAULT_ENCODER, Encoder
    from policies.distill.labels import Labels
    from policies.distill.records import Collector
    from policies.distill.targets import MAX_LINE_BYTES, read_verdicts
    from policies.distill.teach import check_folder, teach
    from policies.loading import builtin_path, load_policy
    from streams.lines import read_lines
    from streams.pages.readers import read_pages

    policy = load_policy(settings.policy or builtin_path("pages"))
    if not (settings.labels or settings.verdicts or settings.label_field):
        raise ValueError("give the student something to learn: --labels, --label-field or --verdicts")
    in_fields = Labels(policy, settings.label_field, names=settings.label_names)
    in_files = Labels(policy, names=settings.label_names)
    name = settings.encoder or DEFAULT_ENCODER
    name = str(Path(name).resolve()) if Path(name).is_dir() else name
    check_folder(settings.output, name)
    if settings.labels:
        in_files.read(map(str, settings.labels))
    targets = read_verdicts(policy, settings.verdicts)
    collector = Collector(policy, settings.page_format(), targets, in_fields, in_files, settings.group_field)
    if policy.records == "pages":
        items = read_pages(inputs, collector.page_format, collector.skipped)
    else:
        items = (line for path in inputs for line in read_lines(path, MAX_LINE_BYTES))
    encoder = Encoder(name)

    print("Reading the records.", file=sys.stderr)
    records = collector.collect(items, True, settings.max_records)
    for path in settings.examples:
        records += collector.collect(read_lines(path, MAX_LINE_BYTES), False, settings.max_records)
    for reason, count in collector.skipped.most_common():
        print(f"Left out {count:,}: {reason}.", file=sys.stderr)
    for remark in in_files.coverage.remarks():
        print(f"{remark}.", file=sys.stderr)
    print(f"Fitting on {len(records):,} records.", file=sys.stderr)
    lesson = teach(policy, records, encoder, settings.output, settings.balance)
    print("\n".join(lesson.card))
    done = f"Wrote {settings.output}." if lesson.questions else "No question qualified, so nothing was written."
    print(done, file=sys.stderr)
    return 0 if lesson.questions else 1
