"""The findings by rule and session, and a session's timeline around an event."""

from collections import Counter
from datetime import datetime
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, HTTPException, Query, Response

from rules.review import findings, labelling
from rules.review.decisions import find
from rules.review.silenced import fixes_silencing
from rules.review.visits import SignedIn
from rules.store.history import entries
from rules.store.tables import StoredEvent, utc_time

router = APIRouter()


@router.get("/findings")
def list_findings(
    visit: SignedIn,
    severity: str = "",
    rule: str = "",
    since: str = "",
    until: str = "",
    session: Annotated[str, Query(pattern="^[0-9a-f]*$")] = "",
    page: Annotated[int, Query(ge=1, le=10**6)] = 1,
) -> Response:
    """Without `rule`, the most severe one is opened."""
    period = findings.Period(_time(since), _time(until))
    filters: dict[str, Any] = {"severity": severity, "rule": rule, "since": since, "until": until}

    def link(**changes: str | int) -> str:
        return "/findings?" + urlencode({name: value for name, value in (filters | changes).items() if value})

    with visit.queue.reading() as db:
        counts = findings.by_rule(db, period)
        rules = [(fired, count) for fired, count in counts if severity in ("", fired.severity)]
        opened, total = next(((fired, count) for fired, count in rules if rule in ("", fired.id)), (None, 0))
        if not opened:
            sessions, has_more = list[findings.SessionFindings](), False
        elif session:
            sessions, has_more = findings.in_session(db, opened.id, session, period, page)
        else:
            sessions, has_more = findings.by_session(db, opened.id, period, page)
    by_severity = Counter[str]()
    for fired, count in counts:
        by_severity[fired.severity] += count
    return visit.page(
        "findings.html",
        **filters,
        link=link,
        period=period,
        severities=[(name, by_severity[name]) for name in findings.SEVERITIES if by_severity[name] or name == severity],
        rules=rules,
        opened=opened,
        total=total,
        session=session,
        sessions=sessions,
        page=page,
        has_more=has_more,
    )


@router.get("/events/{number}")
def show_timeline(visit: SignedIn, number: int) -> Response:
    with visit.queue.reading() as db:
        [entry] = entries(db, [find(db, StoredEvent, number).id])
        return visit.page(
            "timeline.html",
            entry=entry,
            timeline=findings.timeline(db, entry),
            group=labelling.group_of(db, number),
            labeller=labelling.labellers(db, [number]).get(number),
            silencing=fixes_silencing(visit.queue, db, [number]),
        )


def _time(text: str) -> datetime | None:
    moment = utc_time(text)
    if text and not moment:
        raise HTTPException(400, "A time is written as 2027-01-31 or 2027-01-31T08:00, in UTC.")
    return moment
