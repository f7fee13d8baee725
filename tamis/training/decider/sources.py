"""Gathers a run's examples from all of its sources, and splits them."""

from collections.abc import Sequence
from typing import NamedTuple

from policies.loading import builtin_path, load_policy
from tamis.notices import Say
from tamis.training.decider.examples import Example, Splits, read_examples
from tamis.training.decider.hygiene import hold_out, overlapping
from tamis.training.decider.settings import TrainSettings

PLACES_SHOWN = 3


class Gathered(NamedTuple):
    splits: Splits
    removed: int
    """Examples that overlapped held-out ones."""


def gather(inputs: Sequence[str], settings: TrainSettings, say: Say) -> Gathered:
    """Raises ValueError if an example is bad, or if there are too few."""
    development, evaluation, other_tasks = (
        _read_held_out(flag, paths, settings)
        for flag, paths in [
            ("--development", settings.development),
            ("--evaluation", settings.evaluation),
            ("--other-tasks", settings.other_tasks),
        ]
    )
    training = _read_sources(inputs, settings, say)
    if lacking := [split for split in (evaluation, development) if not split]:
        training, *held_out = hold_out(training, settings.held_out, len(lacking))
        for split, examples in zip(lacking, held_out, strict=True):
            split.extend(examples)

    development += other_tasks
    kept = Splits(
        _without_overlap(training, development + evaluation, "training", say),
        _without_overlap(development, evaluation, "development", say),
        evaluation,
    )
    return Gathered(kept, len(training) + len(development) - len(kept.training) - len(kept.development))


def _read_held_out(flag: str, paths: Sequence[str], settings: TrainSettings) -> list[Example]:
    examples = read_examples(paths, unlabelled=bool(settings.teacher), group_field=_group_field(settings))
    if paths and not examples:
        raise ValueError(f"{flag} holds no example")
    return examples


def _group_field(settings: TrainSettings) -> str | None:
    """With records, the flag names a field of theirs."""
    return None if settings.reads_records else settings.group_field


def _read_sources(inputs: Sequence[str], settings: TrainSettings, say: Say) -> list[Example]:
    if settings.reads_records and not inputs:
        raise ValueError("--policy, --labels and --verdicts need the records too: name their files")
    if not (inputs or settings.db):
        raise ValueError("give files of examples, records with --policy, or --db")
    if settings.reads_records:
        from tamis.training.decider.records import read_record_examples

        examples = read_record_examples(inputs, load_policy(settings.policy or builtin_path("pages")), settings, say)
    else:
        examples = read_examples(inputs, settings.group_field, unlabelled=bool(settings.teacher))
    if inputs and not examples:
        advice = ": give --labels, --label-field, --verdicts or --teacher" if settings.reads_records else ""
        raise ValueError(f"found no example in {', '.join(inputs[:PLACES_SHOWN])}{advice}")
    if settings.db:
        from tamis.training.decider.review_labels import read_review_examples

        examples += read_review_examples(settings.db, say)
    return examples


def _without_overlap(examples: list[Example], held_out: list[Example], split: str, say: Say) -> list[Example]:
    overlap = overlapping(examples, held_out)
    if len(overlap) == len(examples):
        raise ValueError(
            f"every {split} example shares its group or its state with a held-out one: "
            "hold out other examples, or give the copies of a state one `group`"
        )
    if overlap:
        places = [example.place for example in examples if example in overlap][:PLACES_SHOWN]
        more = " and others" if len(overlap) > len(places) else ""
        say(f"Left out {len(overlap):,}: the {split} example overlaps a held-out one. At {'; '.join(places)}{more}.")
    return [example for example in examples if example not in overlap]
