"""A proposal's page, and the forms on it."""

from math import ceil
from typing import Annotated, Literal, NamedTuple
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import select
from sqlalchemy.orm import Session

from rules.review import views
from rules.review.decisions import Lapsed
from rules.review.mistakes import Mistake
from rules.review.visits import SignedIn, Visit
from rules.store.tables import PENDING, Proposal

FIRST_EXAMPLES = 6
EXAMPLES_PER_PAGE = 50

router = APIRouter()


class Shown(NamedTuple):
    """What a proposal's address says of its page. Its forms keep it."""

    show: Literal["", "lost", "gained", "evidence"] = ""
    """The one list of examples that is shown in full, a page at a time."""
    page: Annotated[int, Query(ge=1, lt=2**31)] = 1
    start: Literal["", "rule"] = ""
    """A note's editor starts from an exception, or from the whole rule."""

    @property
    def query(self) -> dict[str, str | int]:
        return {name: value for name, value in self._asdict().items() if value != self._field_defaults[name]}

    def window(self, name: str) -> slice:
        if name != self.show:
            return slice(0, FIRST_EXAMPLES)
        return slice((self.page - 1) * EXAMPLES_PER_PAGE, self.page * EXAMPLES_PER_PAGE)


Asked = Annotated[Shown, Depends(Shown)]


@router.get("/proposals/{number}")
def proposal(visit: SignedIn, number: int, shown: Asked, done: str = "") -> Response:
    return _proposal_page(visit, number, shown, done=done)


@router.get("/proposals/{number}/export")
def export(visit: SignedIn, number: int) -> Response:
    try:
        source = visit.queue.export(number)
    except (ValueError, OSError) as error:
        return _proposal_page(visit, number, Shown(), error=error)
    download = {"Content-Disposition": f'attachment; filename="proposal-{number}.yaml"'}
    return Response(source, headers=download, media_type="application/yaml")


@router.get("/proposals/{number}/{action}")
def revisit(visit: SignedIn, number: int, shown: Asked) -> Response:
    """A refusal is shown at its form's address. Opening that address again decides nothing."""
    return RedirectResponse(_address(number, **shown.query), 303)


@router.post("/proposals/{number}/{action}")
def decide(visit: SignedIn, number: int, action: str, shown: Asked) -> Response:
    queue, by, form = visit.queue, visit.reviewer, visit.form
    seen, reason, place = form.get("replay", ""), form.get("reason", ""), ""
    try:
        match action, form.get("label"):
            case "approve", _:
                queue.approve(number, by, seen)
            case "reject", _:
                queue.reject(number, by, reason)
            case "rollback", _:
                queue.roll_back(number, by, reason)
            case "reopen", _:
                queue.reopen(number, by)
            case "replay", _:
                queue.replay(number, by)
            case "edit", _:
                queue.edit(number, by, form.get("text", ""), seen)
            case "overrule", _:
                names = [field.removeprefix("example-") for field in form if field.startswith("example-")]
                queue.overrule(number, by, names, reason, seen)
            case "relabel", ("needs-review" | "routine") as label:
                event = int(form.get("event", ""))
                queue.relabel(number, by, event, label == "needs-review")
                place = f"#{form['list']}-{event}" if form.get("list") in views.LISTS else ""
            case _:
                raise HTTPException(404, "There is no such action.")
    except (ValueError, OSError) as error:
        return _proposal_page(visit, number, shown, error=error)
    return RedirectResponse(_address(number, **shown.query, done=action) + place, 303)


def _proposal_page(
    visit: Visit, number: int, shown: Shown, *, done: str = "", error: Exception | None = None
) -> Response:
    with visit.queue.reading() as db:
        view = views.detail(visit.queue, db, number, {name: shown.window(name) for name in views.LISTS})
        following = _following(visit, db, number)
    return visit.page(
        "proposal.html",
        409 if error else 200,
        p=view,
        address=_address(number, **shown.query),
        shown=shown,
        draft_key=f"{number} {view['created_at']}",  # Another database may be served at this address later.
        pages=ceil(view["sizes"][shown.show]["events"] / EXAMPLES_PER_PAGE) if shown.show else 1,
        following=following,
        done=done,
        error=str(error or ""),
        mistake=error if isinstance(error, Mistake) else None,
        lapsed=isinstance(error, Lapsed),
        sent=visit.form,
    )


def _following(visit: Visit, db: Session, number: int) -> views.View | None:
    """The next proposal to review. After the last comes the first."""
    waiting = list(db.scalars(select(Proposal.id).filter_by(status=PENDING).order_by(*views.BY_IMPACT)))
    if number in waiting:
        at = waiting.index(number)
        waiting = waiting[at + 1 :] + waiting[:at]
    return views.briefs(visit.queue, db, [db.get_one(Proposal, waiting[0])])[0] if waiting else None


def _address(number: int, **query: str | int) -> str:
    return f"/proposals/{number}?{urlencode(query)}".removesuffix("?")
