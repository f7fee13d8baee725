"""Records in, a student's folder out."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from model_runtime.student.encoder import Encoder
from model_runtime.student.features import Measures, Reader
from model_runtime.student.folder import Contents, Fitted, Lesson, is_student, read_student, write_student
from model_runtime.student.head import Head
from policies.pages.cascade import HeldOut
from policies.policy import Policy
from tamis.training.students.card import Prediction, card, judge, outcomes, savings
from tamis.training.students.fit import Rows, fit_head
from tamis.training.students.records import SUBJECTS, TEXT_ONLY, Record

MIN_RECORDS, MIN_GROUPS = 30, 3


def check_folder(folder: Path, encoder: str) -> Contents:
    """What the folder already holds. Raises if a student cannot be written there."""
    if not is_student(folder):
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise ValueError(f"{folder} exists and is not a student: give a new or empty folder")
        return Contents(encoder, {}, {})
    manifest, contents = read_student(folder)
    if manifest.encoder != encoder:
        raise ValueError(f"the student in {folder} has another encoder, {manifest.encoder}: give a new folder")
    return contents


def teach(policy: Policy, records: Sequence[Record], encoder: Encoder, folder: Path, balance: float = 0) -> Lesson:
    """Replaces the folder's heads for this policy and keeps the others. Writes nothing if no question qualifies."""
    contents = check_folder(folder, encoder.name)
    heads = {key: head for key, head in contents.heads.items() if key[0] != policy.name}
    questions, predicted, tried, table = {}, {}, {}, []
    for name, question in policy.questions.items():
        safety = name in policy.safety
        labelled = [record for record in records if name in record.targets and (record.viewed.whole or not safety)]
        if not _enough(labelled):
            groups = [record.group for record in labelled if record.real]
            lack = f"needs {MIN_RECORDS} real records in {MIN_GROUPS} groups, and has {len(groups)}"
            table.append(f"| `{name}` | no: {lack if groups else 'no labels'} | | | {len(set(groups))} |")
            continue
        fitted, predictions = {}, []
        for key, views in _forms(policy, name, labelled).items():
            reader = _reader(policy, records, views, safety)
            head, held_out = fit_question(name, labelled, views, reader, encoder, balance)
            fitted[key] = Fitted(question=question, reader=reader), head
            predictions += held_out
        judgement = judge(name, predictions)
        table.append(judgement.row)
        if judgement.ships:
            predicted[name], tried[name] = predictions, _by_record(name, records, predictions)
            for key, (about, head) in fitted.items():
                questions[key], heads[policy.name, key] = about, head
            first = heads[policy.name, name]
            heads[policy.name, name] = first._replace(targets=tried[name].targets, held_out=tried[name].predicted)
    effects = outcomes(policy, predicted) + (savings(policy, records, tried) if policy.records == "pages" else [])
    lesson = Lesson(questions=questions, card=card(policy, records, table, effects))
    if questions:
        write_student(folder, contents._replace(policies=contents.policies | {policy.name: lesson}, heads=heads))
    return lesson


def _enough(records: Sequence[Record]) -> bool:
    groups = [record.group for record in records if record.real]
    return len(groups) >= MIN_RECORDS and len(set(groups)) >= MIN_GROUPS


def _forms(policy: Policy, name: str, records: Sequence[Record]) -> dict[str, set[str]]:
    """For each head of a question, the views that it learns. A state goes to the first head that can read it.

    Plain text has no layout, so where an action depends on the answer, a head of its own learns what else to go by.
    """
    views = {view for record in records for view in record.viewed.views}
    decides = policy.rules_needing(name) or name in policy.safety
    if decides and _enough([record for record in records if len(record.viewed.views) > 1]):
        return {name: views - {TEXT_ONLY}, f"{name}.text": {TEXT_ONLY}}
    return {name: views}


def _by_record(name: str, records: Sequence[Record], predictions: Sequence[Prediction]) -> HeldOut:
    """A row for each real record, so that the questions' rows line up."""
    rows = {id(record): row for row, record in enumerate(record for record in records if record.real)}
    views, options = max(len(record.viewed.views) for record in records), len(predictions[0].probabilities)
    table = HeldOut(*(np.full((len(rows), *shape, options), np.nan, np.float16) for shape in ((), (views,))))
    for record, view, probabilities in predictions:
        table.targets[rows[id(record)]] = record.targets[name]
        table.predicted[rows[id(record)], list(record.viewed.views).index(view)] = probabilities
    return table


def _reader(policy: Policy, records: Sequence[Record], views: Collection[str], safety: bool) -> Reader:
    subject = SUBJECTS[policy.records]
    states = [state for record in records for view, state in record.viewed.views.items() if view in views]
    if safety:
        return Reader.learn(states, subject.ignored, (), whole=True)
    return Reader.learn(states, subject.ignored + subject.safety_only, subject.shape_only, whole=False)


def fit_question(
    name: str, records: Sequence[Record], views: Collection[str], reader: Reader, encoder: Encoder, balance: float = 0
) -> tuple[Head, list[Prediction]]:
    """A head for these views of the records, and what is predicted for each real one without its group."""
    rows, real = [], []
    for record in records:
        for view, state in record.viewed.views.items():
            if view in views and (features := reader.read(state, Measures(encoder))):
                rows.append((*features, record.targets[name], record.real, record.group, record.family))
                real += [(record, view)] * record.real
    if len({record.group for record, _ in real}) < MIN_GROUPS:
        raise ValueError("the records share too few fields to be read as one kind")
    head, held_out = fit_head(Rows(*map(np.array, zip(*rows, strict=True))), balance)
    return head, [Prediction(*origin, each) for origin, each in zip(real, held_out, strict=True)]
