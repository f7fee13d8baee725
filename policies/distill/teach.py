"""Records in, a student's folder out."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from model_runtime.student.encoder import Encoder
from model_runtime.student.features import Reader
from model_runtime.student.folder import Fitted, Heads, Lesson, is_student, read_student, write_student
from policies.distill.card import Prediction, card, judge, outcomes, savings
from policies.distill.fit import Rows, fit_head
from policies.distill.records import SUBJECTS, Record
from policies.pages.cascade import HeldOut
from policies.policy import Policy

MIN_RECORDS, MIN_GROUPS = 30, 3


def check_folder(folder: Path, encoder: str) -> tuple[dict[str, Lesson], Heads]:
    """What the folder already holds. Raises if a student cannot be written there."""
    if not is_student(folder):
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise ValueError(f"{folder} exists and is not a student: give a new or empty folder")
        return {}, {}
    manifest, heads = read_student(folder)
    if manifest.encoder != encoder:
        raise ValueError(f"the student in {folder} has another encoder, {manifest.encoder}: give a new folder")
    return manifest.policies, heads


def teach(policy: Policy, records: Sequence[Record], encoder: Encoder, folder: Path, balance: float = 0) -> Lesson:
    """Replaces the folder's heads for this policy and keeps the others. Writes nothing if no question qualifies."""
    policies, heads = check_folder(folder, encoder.name)
    heads = {key: head for key, head in heads.items() if key[0] != policy.name}
    questions, predicted, tried, table = {}, {}, {}, []
    for name, question in policy.questions.items():
        safety = name in policy.safety
        labelled = [record for record in records if name in record.targets and (record.viewed.whole or not safety)]
        groups = [record.group for record in labelled if record.real]
        if len(groups) < MIN_RECORDS or len(set(groups)) < MIN_GROUPS:
            lack = f"needs {MIN_RECORDS} real records in {MIN_GROUPS} groups, and has {len(groups)}"
            table.append(f"| `{name}` | no: {lack if groups else 'no labels'} | | | {len(set(groups))} |")
            continue
        reader = _reader(policy, records, safety)
        rows, origins = to_rows(name, labelled, reader, encoder)
        head, held_out = fit_head(rows, balance)
        real = [origin for origin in origins if origin[0].real]
        predictions = [Prediction(*origin, each) for origin, each in zip(real, held_out, strict=True)]
        judgement = judge(name, predictions)
        table.append(judgement.row)
        if judgement.ships:
            questions[name], predicted[name] = Fitted(question=question, reader=reader), predictions
            tried[name] = _by_record(name, records, predictions)
            heads[policy.name, name] = head._replace(targets=tried[name].targets, held_out=tried[name].predicted)
    effects = outcomes(policy, predicted) + (savings(policy, records, tried) if policy.records == "pages" else [])
    lesson = Lesson(questions=questions, card=card(policy, records, table, effects))
    if questions:
        write_student(folder, encoder.name, policies | {policy.name: lesson}, heads)
    return lesson


def _by_record(name: str, records: Sequence[Record], predictions: Sequence[Prediction]) -> HeldOut:
    """A row for each real record, so that the questions' rows line up."""
    rows = {id(record): row for row, record in enumerate(record for record in records if record.real)}
    views, options = max(len(record.viewed.views) for record in records), len(predictions[0].probabilities)
    table = HeldOut(*(np.full((len(rows), *shape, options), np.nan, np.float16) for shape in ((), (views,))))
    for record, view, probabilities in predictions:
        table.targets[rows[id(record)]] = record.targets[name]
        table.predicted[rows[id(record)], list(record.viewed.views).index(view)] = probabilities
    return table


def _reader(policy: Policy, records: Sequence[Record], safety: bool) -> Reader:
    subject = SUBJECTS[policy.records]
    states = [state for record in records for state in record.viewed.views.values()]
    if safety:
        return Reader.learn(states, subject.ignored, (), whole=True)
    return Reader.learn(states, subject.ignored + subject.safety_only, subject.shape_only, whole=False)


def to_rows(
    name: str, records: Sequence[Record], reader: Reader, encoder: Encoder
) -> tuple[Rows, list[tuple[Record, str]]]:
    rows, origins = [], []
    for record in records:
        for view, state in record.viewed.views.items():
            if features := reader.read(state, encoder):
                rows.append((*features, record.targets[name], record.real, record.group, record.family))
                origins.append((record, view))
    if len({record.group for record, _ in origins if record.real}) < MIN_GROUPS:
        raise ValueError("the records share too few fields to be read as one kind")
    return Rows(*map(np.array, zip(*rows, strict=True))), origins
