"""Reads each view of each record once, and hands a question's rows to the fit."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from model_runtime.answers import answer, option_keys
from model_runtime.student.encoder import Encoder, Granite
from model_runtime.student.features import Features, Measures, Reader
from model_runtime.student.folder import BASE, Contents, Fitted
from model_runtime.student.model import HeadIndex
from model_runtime.student.network import NetworkHead
from policies.policy import Policy
from tamis.training.students.card import Prediction
from tamis.training.students.descent import Schedule
from tamis.training.students.fit import Recipe, Rows, fit_head
from tamis.training.students.records import SUBJECTS, TEXT_ONLY, Record

MIN_RECORDS, MIN_GROUPS = 30, 3
SURE_TO_PASS, SURE_TO_ACT = 0.5, 0.9
"""A quick answer stands above these probabilities: the second for an option that a rule acts on."""
PAGE_RECIPE = Recipe(word_scale=0.15, shape_scale=0.3, schedule=Schedule(min_steps=200), fits_bias=False)
"""A page's words and shapes tell its site as readily as its label, so its layout counts for more.

One group often holds most pages of a kind. A bias would make up for their absence, which the final fit does not share.
"""
DECIDING_PAGE_RECIPE = PAGE_RECIPE._replace(word_scale=0.25, schedule=Schedule(epochs=12, min_steps=200, members=3))
"""For a question that decides a page's action, where one seed's luck would cost useful pages."""


class Leaning(NamedTuple):
    """How far answers are moved from what the records show."""

    balance: float = 0
    """Toward rare options. At 1, as if all were equally common."""
    lenience: float = 0
    """Away from the options that a rule acts on, in logits."""


class Form(NamedTuple):
    """One head of a question. A state goes to the first head that can read it."""

    key: str
    views: frozenset[str]
    reader: Reader


class Seen(NamedTuple):
    """One view of a record, for one head."""

    record: Record
    view: str
    features: Features
    base: np.ndarray | None


class Taught(NamedTuple):
    heads: dict[str, tuple[Fitted, NetworkHead]]
    predictions: list[Prediction]
    """For each view of each real record, by a fit without its group."""


def is_enough(records: Sequence[Record]) -> bool:
    groups = [record.group for record in records if record.real]
    return len(groups) >= MIN_RECORDS and len(set(groups)) >= MIN_GROUPS


class Study:
    def __init__(self, policy: Policy, records: Sequence[Record], encoder: Encoder, start: Contents) -> None:
        self._policy, self._records, self._encoder = policy, records, encoder
        self._gist = cache(encoder.gist)
        self._reader = cache(self._learn_reader)
        self._heads = HeadIndex(start)
        self._base = policy.name + BASE
        self._forms = {name: self._forms_of(name) for name in policy.questions if is_enough(self.labelled(name))}
        self._seen = self._read()

    def labelled(self, name: str) -> list[Record]:
        return [record for record in self._records if self._teaches(record, name)]

    def has_base(self, name: str) -> bool:
        return any(entry.policy == self._base for entry in self._heads.find(self._policy.questions[name]))

    def fit(self, name: str, leaning: Leaning) -> Taught:
        is_acted_on = self._is_acted_on(name)
        sure_above = np.where(is_acted_on, SURE_TO_ACT, SURE_TO_PASS)
        records = sum(record.targets[name] for record in self.labelled(name) if record.real)
        bias = -leaning.balance * np.log(records + 1) - leaning.lenience * is_acted_on
        taught = Taught({}, [])
        for key, _, reader in self._forms[name]:
            real = [row for row in self._seen[key] if row.record.real]
            if len({row.record.group for row in real}) < MIN_GROUPS:
                raise ValueError("the records share too few fields to be read as one kind")
            head, held_out = fit_head(self._rows(name, self._seen[key], reader), sure_above, bias)
            question, corrects = self._policy.questions[name], self.has_base(name)
            taught.heads[key] = Fitted(question=question, reader=reader, head="network", corrects=corrects), head
            for row, probabilities in zip(real, held_out, strict=True):
                taught.predictions.append(Prediction(row.record, row.view, probabilities, row.base))
        return taught

    def _teaches(self, record: Record, name: str) -> bool:
        return name in record.targets and (record.viewed.whole or name not in self._policy.safety)

    def _forms_of(self, name: str) -> list[Form]:
        """Plain text has no layout, so where an action depends on the answer, it gets a head of its own."""
        records, safety = self.labelled(name), name in self._policy.safety
        views = frozenset(view for record in records for view in record.viewed.views)
        by_key = {name: views}
        decides = self._policy.rules_needing(name) or safety
        if decides and TEXT_ONLY in views and is_enough([record for record in records if len(record.viewed.views) > 1]):
            by_key = {name: views - {TEXT_ONLY}, f"{name}.text": frozenset([TEXT_ONLY])}
        return [Form(key, views, self._reader(views, safety)) for key, views in by_key.items()]

    def _learn_reader(self, views: frozenset[str], safety: bool) -> Reader:
        subject = SUBJECTS[self._policy.records]
        states = [state for record in self._records for view, state in record.viewed.views.items() if view in views]
        if safety:
            return Reader.learn(states, subject.ignored, (), whole=True)
        ignored = subject.ignored + subject.safety_only
        return Reader.learn(states, ignored, subject.shape_only, whole=False, prose_only=subject.prose_only)

    def _read(self) -> dict[str, list[Seen]]:
        seen: dict[str, list[Seen]] = defaultdict(list)
        for record in self._records:
            for view, state in record.viewed.views.items():
                measures = Measures(self._encoder, state)
                for name, forms in self._forms.items():
                    if not self._teaches(record, name):
                        continue
                    form = next(form for form in forms if view in form.views)
                    features = measures.read(form.reader)
                    base = self._heads.answer(self._policy.questions[name], measures, self._base)
                    if features and (base is not None or not self.has_base(name)):
                        seen[form.key].append(Seen(record, view, features, base))
        return seen

    def _rows(self, name: str, seen: Sequence[Seen], reader: Reader) -> Rows:
        views = Counter(id(row.record) for row in seen)
        rows = Rows(
            words=np.array([row.features.words for row in seen]),
            counts=np.array([row.features.counts for row in seen]),
            shape_width=reader.shape_width,
            recipe=self._recipe(name),
            targets=np.array([row.record.targets[name] for row in seen]),
            real=np.array([row.record.real for row in seen]),
            group=np.array([row.record.group for row in seen]),
            views=np.array([views[id(row.record)] for row in seen]),
            has_passage=np.array([bool(row.features.passage) for row in seen]),
        )
        if self.has_base(name):  # It has run the layers wherever they help.
            return rows._replace(base=np.array([row.base for row in seen]))
        if isinstance(self._encoder, Granite) and self._policy.checks_on(name):
            return rows._replace(gists=np.array([self._gist(row.features.passage) for row in seen]))
        return rows

    def _recipe(self, name: str) -> Recipe:
        if self._policy.records != "pages":
            return Recipe()
        return DECIDING_PAGE_RECIPE if self._policy.rules_needing(name) and not self.has_base(name) else PAGE_RECIPE

    def _is_acted_on(self, name: str) -> np.ndarray:
        """For each option, whether it meets a condition of a rule."""
        question = self._policy.questions[name]
        certain = (vars(answer(question, row)) for row in np.eye(len(option_keys(question))).tolist())
        checks = self._policy.checks_on(name)
        return np.array([any(check.excess(stored) >= 0 for check in checks) for stored in certain])
