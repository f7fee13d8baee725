"""Records in, a student's folder out."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from model_runtime.student.encoder import DEFAULT_ENCODER, Encoder
from model_runtime.student.folder import BASE, Contents, Lesson, is_student, read_student, write_student
from model_runtime.student.model import STARTER
from model_runtime.student.screens import read_settings
from policies.pages.cascade import HeldOut
from policies.policy import Policy
from tamis.training.students.card import Prediction, card, judge, outcomes, savings
from tamis.training.students.records import Record
from tamis.training.students.study import MIN_GROUPS, MIN_RECORDS, Leaning, Study, is_enough


def starting_point(folder: Path, policy: Policy, encoder: str | None, from_scratch: bool) -> Contents:
    """What the new heads join: the folder's other policies, its screens, and the starter as their base.

    Raises if a student cannot be written there.
    """
    if is_student(folder):
        contents = _without(read_student(folder)[1], {policy.name, policy.name + BASE})
        if encoder not in (None, contents.encoder):
            raise ValueError(f"the student in {folder} has another encoder, {contents.encoder}: give a new folder")
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ValueError(f"{folder} exists and is not a student: give a new or empty folder")
    else:
        contents = Contents(encoder or DEFAULT_ENCODER, {}, {})
    if from_scratch or contents.encoder != DEFAULT_ENCODER:
        return contents
    if folder.resolve() == STARTER.resolve():
        raise ValueError("the starter cannot build on itself: give another folder, or --from-scratch")
    _, starter = read_student(STARTER)
    contents = contents._replace(screens=contents.screens or starter.screens)
    if policy.records != "pages":
        return contents
    base, lesson = policy.name + BASE, starter.policies["pages"]
    heading = f"## The starter, which `{policy.name}` builds on"
    return contents._replace(
        policies=contents.policies | {base: lesson.model_copy(update={"card": [heading, *lesson.card[1:]]})},
        heads=contents.heads | {(base, name): starter.heads["pages", name] for name in lesson.questions},
        fingerprints={**contents.fingerprints, base: starter.fingerprints["pages"]},
    )


def _without(contents: Contents, policies: set[str]) -> Contents:
    return contents._replace(
        policies={name: lesson for name, lesson in contents.policies.items() if name not in policies},
        heads={key: head for key, head in contents.heads.items() if key[0] not in policies},
        fingerprints={name: hashes for name, hashes in contents.fingerprints.items() if name not in policies},
    )


def teach(
    policy: Policy,
    records: Sequence[Record],
    encoder: Encoder,
    start: Contents,
    folder: Path,
    leaning: Leaning,
    credits_lines: Sequence[str] = (),
) -> Lesson:
    """Adds this policy's heads to `start`. Writes nothing if no question qualifies."""
    study = Study(policy, records, encoder, start)
    questions, heads, predicted, tried, table = {}, dict(start.heads), {}, {}, []
    for name in policy.questions:
        if not is_enough(labelled := study.labelled(name)):
            groups = [record.group for record in labelled if record.real]
            lack = f"needs {MIN_RECORDS} real records in {MIN_GROUPS} groups, and has {len(groups)}"
            answered = "by the starter" if study.has_base(name) else "no"
            screen = start.screens and read_settings(start.screens.weights).screen_for(policy.questions[name])
            if screen and not screen.raises:
                answered = "by a screen"
            table.append(f"| `{name}` | {answered}: {lack if groups else 'no labels'} | | | {len(set(groups))} |")
            continue
        forms, predictions = study.fit(name, leaning)
        judgement = judge(name, predictions)
        table.append(judgement.row)
        if judgement.ships:
            predicted[name], tried[name] = predictions, _by_record(name, records, predictions)
            for key, (fitted, head) in forms.items():
                questions[key], heads[policy.name, key] = fitted, head
            first = heads[policy.name, name]
            heads[policy.name, name] = first._replace(targets=tried[name].targets, held_out=tried[name].predicted)
    effects = outcomes(policy, predicted) + (savings(policy, records, tried) if policy.records == "pages" else [])
    notes = ["", *credits_lines] if credits_lines else []
    lesson = Lesson(questions=questions, card=card(policy, records, table, effects) + notes)
    if questions:
        hashes = np.array(sorted({value for record in records for value in record.viewed.fingerprints}), np.uint64)
        policies = {policy.name: lesson} | start.policies
        fingerprints = {**start.fingerprints, policy.name: hashes}
        write_student(folder, start._replace(policies=policies, heads=heads, fingerprints=fingerprints))
    return lesson


def _by_record(name: str, records: Sequence[Record], predictions: Sequence[Prediction]) -> HeldOut:
    """A row for each real record, so that the questions' rows line up."""
    rows = {id(record): row for row, record in enumerate(record for record in records if record.real)}
    views, options = max(len(record.viewed.views) for record in records), len(predictions[0].probabilities)
    table = HeldOut(*(np.full((len(rows), *shape, options), np.nan, np.float16) for shape in ((), (views,))))
    for record, view, probabilities, _ in predictions:
        table.targets[rows[id(record)]] = record.targets[name]
        table.predicted[rows[id(record)], list(record.viewed.views).index(view)] = probabilities
    return table
