"""A proposal's page, and the forms on it."""

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import RedirectResponse

from rules.review import views
from rules.review.decisions import Lapsed
from rules.review.visits import SignedIn, Visit
from rules.store.tables import PENDING

EXAMPLES = 5

router = APIRouter()


@router.get("/proposals/{number}")
def proposal(visit: SignedIn, number: int, whole: bool = False) -> Response:
    return _proposal_page(visit, number, whole)


@router.get("/proposals/{number}/export")
def export(visit: SignedIn, number: int) -> Response:
    try:
        source = visit.queue.export(number)
    except (ValueError, OSError) as error:
        return _proposal_page(visit, number, error=error)
    download = {"Content-Disposition": f'attachment; filename="proposal-{number}.yaml"'}
    return Response(source, headers=download, media_type="application/yaml")


@router.post("/proposals/{number}/{action}")
def decide(visit: SignedIn, number: int, action: str) -> Response:
    queue, by, form = visit.queue, visit.reviewer, visit.form
    seen, reason, whole, place = form.get("replay", ""), form.get("reason", ""), "whole" in form, ""
    try:
        match action, form.get("label"):
            case "approve", _:
                queue.approve(number, by, seen)
            case "reject", _:
                queue.reject(number, by, reason)
            case "rollback", _:
                queue.roll_back(number, by, reason)
            case "replay", _:
                queue.replay(number, by)
            case "edit", _:
                queue.edit(number, by, form.get("text", ""), seen)
            case "relabel", ("needs-review" | "routine") as label:
                event = int(form.get("event", ""))
                queue.relabel(number, by, event, label == "needs-review")
                place = f"#{form['list']}-{event}" if form.get("list") in ("lost", "gained", "evidence") else ""
            case _:
                raise HTTPException(404, "There is no such action.")
    except (ValueError, OSError) as error:
        return _proposal_page(visit, number, whole, error)
    return RedirectResponse(f"/proposals/{number}{'?whole=1' * whole}{place}", 303)


def _proposal_page(visit: Visit, number: int, whole: bool = False, error: Exception | None = None) -> Response:
    with visit.queue.reading() as db:
        view = views.detail(db, number, views.LISTED if whole else EXAMPLES)
        waiting = [each["id"] for each in views.listing(db, [PENDING])]
    at = waiting.index(number) if number in waiting else -1
    following = next((each for each in waiting[at + 1 :] + waiting if each != number), None)
    values = {"error": str(error or ""), "lapsed": isinstance(error, Lapsed), "draft": visit.form.get("text")}
    return visit.page("proposal.html", 409 if error else 200, p=view, whole=whole, following=following, **values)
