"""The labelling page: one group of the sample at a time, undo, and the button that proposes fixes."""

from collections import Counter
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from rules.audit.measuring.grouping import MAX_MEMBERS
from rules.audit.measuring.sampling import UNFLAGGED
from rules.review import labelling
from rules.review.decisions import NotFound, find
from rules.review.label_views import Choice, rows_of
from rules.review.silenced import fixes_silencing
from rules.review.visits import SignedIn, Visit
from rules.store.tables import PENDING, FiredRule, Proposal, StoredEvent

_LABELS = {"needs-review": True, "routine": False}

router = APIRouter()


@router.get("/labelling")
def show_group(
    request: Request, visit: SignedIn, rule: str = "", group: int = 0, start: int = 0, spared: int = 0
) -> Response:
    """Without `group`, the next from `start` on that has an action with no label."""
    with visit.queue.reading() as db:
        if not (sample := labelling.load_sample(db)):
            return visit.page("no_sample.html")
        if not (numbers := sample.numbers(rule)):  # A later audit has no alert of this rule.
            return RedirectResponse("/labelling", 303)
        number = group if group in numbers else sample.next_to_label(rule, start)
        actions = sample.groups[number] if number else []
        precision, misses = sample.estimates()
        last = labelling.last_labels(db, visit.reviewer)
        return visit.page(
            "labelling.html",
            rule=rule,
            unflagged=UNFLAGGED,
            number=number,
            previous=max((other for other in numbers if not number or other < number), default=None),
            groups=len(sample.groups),
            groups_done=sum(map(sample.is_done, sample.groups)),
            sampled=Counter(name for action in sample.actions for name in action.strata),
            labels=Counter(action.opinion.label for action in sample.actions),
            fired=[db.get_one(FiredRule, name) for name in actions[0].rules] if actions else [],
            actions=actions,
            rows=rows_of(db, actions),
            choice=Choice.of(actions),
            spared=spared,
            last=last,
            silencing=fixes_silencing(visit.queue, db, [label.event for label in last if label.event]),
            precision=precision,
            misses=misses,
            **_job_values(request, db),
        )


@router.post("/labelling/label")
def label_actions(visit: SignedIn) -> Response:
    events = [_number(text) for text in visit.form.get("events", "").split()]
    if not 0 < len(events) <= MAX_MEMBERS:
        raise HTTPException(400, f"A label is for 1 to {MAX_MEMBERS} events.")
    with visit.queue.reading() as db:
        spared = labelling.add_labels(db, events, _label(visit), visit.reviewer, replace="replace" in visit.form)
        group = labelling.group_of(db, events[0])
    return _back(visit, group=group, spared=len(spared)) if spared else _back(visit, start=group)


@router.post("/events/{number}/label")
def label_event(visit: SignedIn, number: int) -> Response:
    with visit.queue.reading() as db:
        labelling.add_labels(db, [find(db, StoredEvent, number).id], _label(visit), visit.reviewer, replace=True)
    return RedirectResponse(f"/events/{number}#this", 303)


@router.post("/labelling/undo")
def undo(visit: SignedIn) -> Response:
    batch = visit.form.get("batch", "")
    if not batch.isalnum():
        raise NotFound
    with visit.queue.reading() as db:
        events = labelling.undo(db, batch, visit.reviewer)
        return _back(visit, group=labelling.group_of(db, events[0]) if events else None)


@router.post("/labelling/propose")
def propose(request: Request, visit: SignedIn) -> Response:
    with visit.queue.reading() as db:
        if not (sample := labelling.load_sample(db)):
            raise NotFound
        try:
            folders = visit.queue.folders(sample.audit)
        except ValueError as error:
            raise HTTPException(409, f"No fix can be proposed: {error}.") from None
        request.app.state.proposing.start(db.get_bind().engine.url, sample.audit.id, folders)
    return _back(visit, group=visit.form.get("group"))


@router.get("/labelling/proposing")
def proposing_status(request: Request, visit: SignedIn) -> Response:
    """The part of the page that its script keeps up to date."""
    with visit.queue.reading() as db:
        return visit.page("proposing.html", **_job_values(request, db))


def _job_values(request: Request, db: Session) -> dict[str, Any]:
    job = request.app.state.proposing
    status = job.status  # Read first, so that the count includes what a finished job added.
    pending = db.scalar(select(func.count()).select_from(Proposal).filter_by(status=PENDING))
    return {"job": status, "seconds": job.seconds, "pending": pending}


def _back(visit: Visit, **place: int | str | None) -> Response:
    query = {name: value for name, value in (place | {"rule": visit.form.get("rule")}).items() if value}
    return RedirectResponse(f"/labelling?{urlencode(query)}", 303)


def _label(visit: Visit) -> bool:
    if (label := visit.form.get("label")) not in _LABELS:
        raise HTTPException(400, "A label is routine or needs-review.")
    return _LABELS[label]


def _number(text: str) -> int:
    if not (text.isdecimal() and len(text) <= 10 and int(text) < 2**31):
        raise HTTPException(400, "An event is named by its number.")
    return int(text)
