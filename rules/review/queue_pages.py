"""The list of proposals, and the history of decisions."""

from collections import Counter

from fastapi import APIRouter, Response
from sqlalchemy import select

from rules.review import views
from rules.review.decisions import NotFound
from rules.review.visits import SignedIn
from rules.store.tables import (
    APPROVED,
    NOTED,
    PENDING,
    REFUSED,
    REJECTED,
    ROLLED_BACK,
    SUPERSEDED,
    Audit,
    Label,
    Proposal,
)

HISTORY = 500
TABS = {
    "pending": ("To review", [PENDING]),
    "refused": ("Refused by a gate", [REFUSED]),
    "noted": ("Notes", [NOTED]),
    "approved": ("Approved", [APPROVED]),
    "closed": ("Closed", [REJECTED, ROLLED_BACK, SUPERSEDED]),
}

router = APIRouter()


@router.get("/")
def proposals(visit: SignedIn, tab: str = "pending") -> Response:
    if tab not in TABS:
        raise NotFound
    with visit.queue.reading() as db:
        counts = Counter(db.scalars(select(Proposal.status)))
        audit = db.scalars(select(Audit).where(Audit.report.is_not(None)).order_by(Audit.id.desc()).limit(1)).first()
        tabs = [(key, title, sum(counts[status] for status in statuses)) for key, (title, statuses) in TABS.items()]
        shown = views.briefs(visit.queue, db, views.ranked(db, TABS[tab][1]))
        approved = shown if tab == "approved" else views.briefs(visit.queue, db, views.ranked(db, [APPROVED]))
        newest = db.scalars(select(Label).order_by(Label.id.desc()).limit(1)).first()
    return visit.page(
        "queue.html",
        tab=tab,
        tabs=tabs,
        proposals=shown,
        approved=approved,
        audit=audit,
        labelled_since=audit and newest and newest.reviewer and newest.created_at > audit.started_at,
    )


@router.get("/history")
def history(visit: SignedIn) -> Response:
    with visit.queue.reading() as db:
        return visit.page("history.html", decisions=views.history(db, last=HISTORY), most=HISTORY)
