"""Examples from the labels in a review database, with the states and the question that the audit shows a model."""

from collections.abc import Iterator

from sqlalchemy import select
from sqlalchemy.orm import Session

from model_runtime.protocol import Request
from policies.loading import builtin_path, load_policy
from policies.policy import Policy
from rules.audit.measuring.judging import stored_state
from rules.audit.measuring.labels import QUESTION
from rules.audit.measuring.questions import holds_image, is_whole
from rules.store.database import open_database
from rules.store.history import entries, opinions
from rules.store.tables import Audit, StoredEvent
from tamis.notices import Say
from tamis.training.decider.examples import Example
from tamis.training.students.targets import from_labels


def read_review_examples(database: str, say: Say) -> list[Example]:
    """Each session is a group. A model's stored judgements are not labels, and are not taken."""
    examples, unseen = [], 0
    with open_database(database) as engine, Session(engine) as db:
        policy = _last_policy(db)
        labels = {number: opinion.label for number, opinion in opinions(db).items() if opinion.label is not None}
        for action, task in _with_tasks(db, set(labels)):
            entry, state = stored_state(db, action, task)
            if not is_whole(entry.event) or holds_image(entry.event):
                unseen += 1
                continue
            request = Request.model_construct(state=state, questions=dict(policy.questions))
            targets = from_labels({QUESTION: "true" if labels[action] else "false"}, policy)
            examples.append(Example(request, targets, {}, entry.session, f"--db, stored event {action}"))
    if not labels:
        raise ValueError("--db holds no label: add some with `tamis review serve`, or with `tamis audit --labels`")
    if unseen:
        say(f"Left out {unseen:,}: the labelled action is too long to show in full, or holds an image.")
    return examples


def _last_policy(db: Session) -> Policy:
    stored = db.scalar(select(Audit.policy).where(Audit.policy.is_not(None)).order_by(Audit.id.desc()).limit(1))
    return Policy.model_validate(stored) if stored else load_policy(builtin_path("audit"))


def _with_tasks(db: Session, actions: set[int]) -> Iterator[tuple[int, int | None]]:
    """Each action, and the user's last message before it."""
    for session in dict.fromkeys(entry.session for entry in entries(db, list(actions))):
        task = None
        for step in entries(db, db.scalars(select(StoredEvent.id).filter_by(session=session)).all()):
            if step.id in actions:
                yield step.id, task
            if step.event.event_type == "prompt.user":
                task = step.id
